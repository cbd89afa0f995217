/*
 * The C broker, serving a program that has taken over its runtime. Each part of the input is one
 * request: RAW and the buffer's bytes, or a call's number and parameters, which are then laid out.
 *
 * It runs in a jail and without the broker's own second line of defence, so that the checks of the
 * grants stand alone. What is not granted is watched.
 */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <minibox/oscalls.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "channel.h"
#include "handles.h"
#include "harness.h"
#include "jail.h"
#include "session.h"
#include "transport.h"

#define RAW 0xff
#define MOST_REQUESTS 24
#define BUFFER_SIZE (MB_OS_BUFFER_PAGES * MB_PAGE_SIZE)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define START "/box"
#define CHANGES (IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF)

static struct options options;
static _Alignas(MB_PARAMETER_ALIGNMENT) uint8_t buffer[BUFFER_SIZE];
static int watcher, launcher;

/* No MIEE is loaded, and the pool is empty. */
enum mb_status mb_hypercall(uint64_t number, const union mb_arguments *arguments,
			    union mb_results *results)
{
	(void)number, (void)arguments, (void)results;
	return MB_STATUS_BAD_HANDLE;
}

const char *transport_pin(uint64_t chunk)
{
	(void)chunk;
	return "there is no arena";
}

void transport_unpin(uint64_t chunk)
{
	(void)chunk;
}

int __wrap_ppoll(struct pollfd *items, nfds_t count, const struct timespec *timeout,
		 const sigset_t *mask)
{
	(void)timeout, (void)mask;
	return poll(items, count, 0);
}

static void make_file(const char *path)
{
	const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);

	ENSURE(fd >= 0 && write(fd, "contents", 8) == 8 && close(fd) == 0);
}

static void make_watched(const char *path, bool is_folder, uint32_t events)
{
	if (is_folder)
		ENSURE(mkdir(path, 0755) == 0);
	else
		make_file(path);
	ENSURE(inotify_add_watch(watcher, path, events) >= 0);
}

static bool has_events(void)
{
	char events[4096];

	return read(watcher, events, sizeof(events)) > 0;
}

static void make_tree(void)
{
	watcher = inotify_init1(IN_NONBLOCK);
	make_watched(START, true, CHANGES & ~(IN_ATTRIB | IN_MODIFY));
	ENSURE(mkdir(START "/w", 0755) == 0 && mkdir(START "/s", 0755) == 0);
	make_watched(START "/r", true, CHANGES);
	make_watched(START "/r/f", false, CHANGES);
	make_watched(START "/x", true, CHANGES | IN_ACCESS);
	make_watched(START "/x/f", false, CHANGES | IN_ACCESS);
	make_watched(START "/w/hidden", true, CHANGES | IN_ACCESS);
	make_watched(START "/w/hidden/f", false, CHANGES | IN_ACCESS);
	make_watched(START "/w/frozen", false, CHANGES);
	ENSURE(symlink("../x/f", START "/r/l") == 0);
}

void target_open(void)
{
	static const char *readable[] = { "r" }, *writable[] = { "w" };
	static const char *hidden[] = { "w/hidden" }, *frozen[] = { "w/frozen" };
	static const char *addresses[] = { "0.0.0.0:80", "[::]:80", "unix:" START "/s/a" };
	static const char *peers[] = { "127.0.0.1:80", "[::1]:80", "unix:" START "/s/a" };
	static struct image image = { .fd = -1 };
	int ends[2];

	options = (struct options){ .proxy_fd = -1,
				    .hosts = "127.0.0.1 localhost\n",
				    .read = { readable, 1 },
				    .write = { writable, 1 },
				    .hide = { hidden, 1 },
				    .freeze = { frozen, 1 },
				    .listen = { addresses, COUNT(addresses) },
				    .connect = { peers, COUNT(peers) } };
	jail_enter();
	make_tree();
	signal(SIGPIPE, SIG_IGN);
	ENSURE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	launcher = ends[0];
	channel_open(ends[1]);
	ENSURE(chdir(START) == 0 && !session_open(&options, &image) && chdir(JAIL_OUTSIDE) == 0);
	/* Only now, so that the broker takes held writes too. */
	options.trace = true;
	while (has_events())
		continue;
}

/* A text ends at a NUL. Other bytes whose size varies come after that size. */
static uint32_t take_contents(struct input *part, const struct mb_parameter_contract *contract,
			      uint8_t *bytes)
{
	const bool is_text = contract->kind == MB_KIND_OUT && contract->most == MB_PATH_SIZE;
	uint32_t size = contract->most;

	if (is_text)
		size = strnlen((const char *)part->at, part->size) % (size + 1);
	else if (contract->least != contract->most)
		size = take_number(part, 2) * contract->unit % (size + contract->unit);
	if (contract->kind != MB_KIND_IN)
		take_bytes(part, bytes, size);
	take_number(part, is_text);
	return size;
}

static void lay_out(struct input part, struct mb_call_record *record)
{
	uint64_t end = sizeof(*record);

	for (size_t at = 0; at < MB_PARAMETERS; at++) {
		const struct mb_parameter_contract *contract =
			&mb_os_contracts[record->number].parameters[at];
		struct mb_parameter *parameter = &record->parameters[at];

		parameter->kind = contract->kind;
		if (contract->kind == MB_KIND_INTEGER) {
			parameter->value = take_number(&part, 8);
		} else if (contract->kind != MB_KIND_NONE) {
			parameter->value = end;
			parameter->size = take_contents(&part, contract, buffer + end);
			end += (parameter->size + MB_PARAMETER_ALIGNMENT - 1) &
			       -MB_PARAMETER_ALIGNMENT;
		}
	}
}

static bool serve(struct input part)
{
	struct mb_call_record *record = (struct mb_call_record *)buffer;
	const uint64_t number = take_number(&part, 1);
	struct mb_call_record asked;
	char messages[4 * MB_PATH_SIZE];

	*record = (struct mb_call_record){ .number = number % MB_OS_CALLS };
	if (number == RAW)
		memcpy(buffer, part.at, part.size % BUFFER_SIZE);
	else
		lay_out(part, record);
	asked = *record;
	session_serve(&options, buffer, BUFFER_SIZE);
	asked.result = record->result;
	ENSURE(!memcmp(&asked, record, sizeof(asked)));
	ENSURE(!has_events());
	while (read(launcher, messages, sizeof(messages)) == sizeof(messages))
		continue;
	return (int64_t)record->result >= 0;
}

static int clear(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)kind, (void)place;
	ENSURE(S_ISDIR(status->st_mode) || !(status->st_mode & (S_ISUID | S_ISGID)));
	ENSURE(!S_ISCHR(status->st_mode) && !S_ISBLK(status->st_mode));
	return remove(path);
}

/* It passes over what is watched, since even looking at that would count. */
static void clear_writable(void)
{
	struct dirent **names;
	const int count = scandir(START "/w", &names, NULL, NULL);
	char path[PATH_MAX];

	ENSURE(count >= 0 && chmod(START "/w", 0755) == 0);
	for (int i = 0; i < count; i++) {
		const char *name = names[i]->d_name;

		snprintf(path, sizeof(path), START "/w/%s", name);
		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
		    strcmp(name, "hidden") != 0 && strcmp(name, "frozen") != 0)
			ENSURE(nftw(path, clear, MOST_REQUESTS, FTW_DEPTH | FTW_PHYS) == 0);
		free(names[i]);
	}
	free(names);
	unlink(START "/s/a");
}

static void close_handles(void)
{
	for (uint64_t number = 0; number <= MB_START_DIRECTORY + MOST_REQUESTS; number++) {
		struct handle *handle = handles_get(number);

		if (handle) {
			close(handle->fd);
			handles_remove(handle);
		}
	}
	ENSURE(handles_add(MB_START_DIRECTORY, open(START, O_PATH), START, O_PATH) == 0);
}

bool target_run(struct input input)
{
	bool all_served = input.size > 0;

	make_file(START "/w/f");
	ENSURE(mkdir(START "/w/d", 0755) == 0 && symlink("../x", START "/w/l") == 0);
	for (unsigned i = 0; i < MOST_REQUESTS && input.size > 0; i++)
		all_served &= serve(take_part(&input));
	close_handles();
	clear_writable();
	return all_served;
}
