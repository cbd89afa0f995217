/* Boots the guest, then serves the link. The kernel's command line sets `minibox_link`. */
#include "init.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <minibox/measured_boot.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MODULE_FOLDER "/modules"

int must(long result, const char *what)
{
	if (result < 0)
		err(EXIT_FAILURE, "%s", what);
	return (int)result;
}

static void mount_new(const char *type, const char *folder)
{
	mkdir(folder, 0755);
	must(mount(type, folder, type, MS_NOSUID, NULL), folder);
}

static int is_module(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

/* Their names sort in the order in which they can be loaded. */
static void load_modules(void)
{
	struct dirent **entries = NULL;
	const int folder = open(MODULE_FOLDER, O_RDONLY | O_DIRECTORY);
	const int count = scandir(MODULE_FOLDER, &entries, is_module, alphasort);

	for (int at = 0; at < count; at++) {
		const char *name = entries[at]->d_name;
		const int file = must(openat(folder, name, O_RDONLY), name);

		must(syscall(SYS_finit_module, file, "", 0), name);
		close(file);
		free(entries[at]);
	}
	free(entries);
	close(folder);
}

static void start_other_cpus(void)
{
	glob_t found = { 0 };

	glob("/sys/devices/system/cpu/cpu*/online", 0, NULL, &found);
	for (size_t at = 0; at < found.gl_pathc; at++) {
		const int file = must(open(found.gl_pathv[at], O_WRONLY), found.gl_pathv[at]);

		must(write(file, "1", 1), found.gl_pathv[at]);
		close(file);
	}
	globfree(&found);
}

static void set_clock(const struct mb_guest_clock *clock)
{
	const struct timespec now = { clock->seconds, clock->nanoseconds };

	must(clock_settime(CLOCK_REALTIME, &now), "clock");
}

/* Returns its size. Only the hypervisor leaves one. */
static size_t read_boot_proof(uint8_t *bytes)
{
	const int file = open(MB_BOOT_PROOF_PATH, O_RDONLY);
	size_t size = 0;

	if (file < 0)
		return 0;
	for (ssize_t count = 1; count > 0; size += count)
		count = must(read(file, bytes + size, MB_GUEST_FRAME_SIZE - size), "boot proof");
	close(file);
	return size;
}

static void receive(void)
{
	struct mb_guest_frame frame;
	const void *bytes = link_receive(&frame);

	if (frame.kind == MB_GUEST_KIND_CLOCK)
		set_clock(bytes);
	else if (frame.kind == MB_GUEST_KIND_START)
		jobs_start(frame.job, bytes, frame.size);
	else if (frame.kind == MB_GUEST_KIND_KILL)
		flows_kill(frame.job);
	else
		flows_receive(&frame, bytes);
}

int main(void)
{
	static struct pollfd watched[1 + MOST_FLOWS];
	const struct rlimit files = { 2UL * MOST_FLOWS, 2UL * MOST_FLOWS };
	const char *device = getenv("minibox_link");

	if (getpid() != 1 || !device)
		errx(EXIT_FAILURE,
		     "this is a guest's first process, and needs minibox_link=DEVICE");
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	must(setrlimit(RLIMIT_NOFILE, &files), "setrlimit");
	mount_new("devtmpfs", "/dev");
	mount_new("devpts", "/dev/pts");
	mount_new("proc", "/proc");
	mount_new("sysfs", "/sys");
	mount_new("tmpfs", "/tmp");
	mkdir("/run", 0755);
	mkdir(HOST_ROOT, 0755);
	load_modules();
	start_other_cpus();

	watched[0] = (struct pollfd){ .fd = link_open(device), .events = POLLIN };
	link_send(MB_GUEST_KIND_READY, 0, 0, read_boot_proof(link_payload()));
	for (;;) {
		const size_t count = flows_watch(watched + 1);

		must(TEMP_FAILURE_RETRY(poll(watched, 1 + count, -1)), "poll");
		flows_serve(watched + 1, count);
		if (watched[0].revents)
			receive();
	}
}
