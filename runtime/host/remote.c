/* A link to `minibox module serve`, for the backends that need Python or an emulator. */
#include "link.h"
#include "stream.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SERVER_DESCRIPTOR 3

struct remote {
	struct link link;
	int socket;
	pid_t server;
	_Alignas(uint64_t) uint8_t buffer[];
};

/* The server has a process group of its own, so that a terminal's signals are the host's alone. */
static bool spawn(struct remote *remote, int far_end, const struct link_settings *settings)
{
	const char *command = secure_getenv("MINIBOX") ?: "minibox";
	const char *words[] = {
		command,	   "module",
		"serve",	   "--backend",
		settings->backend, settings->state ? "--state" : NULL,
		settings->state,   NULL,
	};
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, far_end, SERVER_DESCRIPTOR);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
	posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
	const int error = posix_spawnp(&remote->server, command, &actions, &attributes,
				       (char **)words, environ);

	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (error) {
		remote->server = 0;
		failure("the %s backend needs the command %s: %s; put it in PATH, or name it in "
			"MINIBOX",
			settings->backend, command, strerror(error));
	}
	return !error;
}

/* The answer may come from a guest, which is not trusted. */
static bool exchange(struct remote *remote, const struct mb_link_request *request,
		     const void *bytes, struct mb_link_answer *answer)
{
	char line[MB_LINK_LINE_SIZE + 1] = "the process that served the module has ended";

	/* A server that has failed may still have said why. */
	stream_write(remote->socket, request, sizeof(*request), bytes, request->size);
	if (stream_read(remote->socket, answer, sizeof(*answer))) {
		if (answer->status != MB_LINK_FAILED && answer->size <= remote->link.buffer_size &&
		    stream_read(remote->socket, remote->buffer, answer->size))
			return true;
		if (answer->status == MB_LINK_FAILED && answer->size < sizeof(line) &&
		    stream_read(remote->socket, line, answer->size))
			line[answer->size] = 0;
	}
	failure("%s", line);
	return false;
}

static bool load(struct remote *remote, const struct link_settings *settings)
{
	struct mb_link_request request = { MB_LINK_ACTION_LOAD, settings->buffer_pages,
					   settings->memory, 0 };
	struct mb_link_answer answer;
	struct stat status;
	void *image = MAP_FAILED;

	if (!fstat(settings->image_fd, &status)) {
		request.size = (uint64_t)status.st_size;
		image = mmap(NULL, request.size, PROT_READ, MAP_PRIVATE, settings->image_fd, 0);
	}
	if (image == MAP_FAILED) {
		cannot_start(errno);
		return false;
	}
	const bool loaded = exchange(remote, &request, image, &answer);

	munmap(image, request.size);
	memcpy(remote->link.identity, remote->buffer, sizeof(remote->link.identity));
	return loaded;
}

static bool enter(struct link *link)
{
	(void)link;
	return true;
}

static void leave(struct link *link)
{
	(void)link;
}

static bool ask(struct link *link, const struct mb_link_request *request,
		struct mb_link_answer *answer)
{
	return exchange((struct remote *)link, request, link->buffer, answer);
}

static void close_remote(struct link *link)
{
	struct remote *remote = (struct remote *)link;

	/* A child of the host's may have a copy of the socket. */
	shutdown(remote->socket, SHUT_RDWR);
	close(remote->socket);
	if (remote->server)
		TEMP_FAILURE_RETRY(waitpid(remote->server, NULL, 0));
	free(remote);
}

struct link *link_open_remote(const struct link_settings *settings)
{
	const size_t buffer_size = settings->buffer_pages * MB_PAGE_SIZE;
	struct remote *remote = calloc(1, sizeof(*remote) + buffer_size);
	int ends[2];

	if (!remote || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
		cannot_start(errno);
		free(remote);
		return NULL;
	}
	remote->link = (struct link){ enter,
				      leave,
				      ask,
				      close_remote,
				      .buffer = remote->buffer,
				      .buffer_size = buffer_size };
	remote->socket = ends[0];
	const bool started = spawn(remote, ends[1], settings);

	close(ends[1]);
	if (started && load(remote, settings))
		return &remote->link;
	close_remote(&remote->link);
	return NULL;
}
