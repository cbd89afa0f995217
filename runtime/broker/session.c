#include "session.h"

#include "errors.h"
#include "grants.h"
#include "handles.h"
#include "network.h"
#include "proxy.h"

#include <minibox/oscalls.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

static struct mb_start start;
static const struct image *running;
static bool has_debugger;

void session_take_streams(const struct options *options)
{
	for (int fd = 0; fd < (int)MB_STREAMS; fd++) {
		if (fd != options->channel_fd && fd != options->image_fd &&
		    fd != options->root_fd && fd != options->anchors_fd && fd != options->proxy_fd)
			handles_add_stream(fd);
		if (handles_get((uint64_t)fd))
			start.streams[fd] = handles_get((uint64_t)fd)->opened;
	}
	handles_plug_streams();
	/* The program is told of these by errno, and a closed channel must not kill the broker. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* A terminal sends these to the launcher too, which passes them on. */
	for (int number = 1; options->channel_fd >= 0 && number < SIGRTMIN; number++) {
		if (MB_OUTSIDE_SIGNALS >> (number - 1) & 1)
			signal(number, SIG_IGN);
	}
}

static bool note_groups(void)
{
	const int count = getgroups(0, NULL);
	gid_t *groups = count > 0 ? calloc((size_t)count, sizeof(*groups)) : NULL;

	if (groups && getgroups(count, groups) == count) {
		start.group_count = MIN((uint32_t)count, MB_GROUPS);
		memcpy(start.groups, groups, start.group_count * sizeof(*groups));
	}
	free(groups);
	return count == 0 || start.group_count;
}

const char *session_open(const struct options *options, const struct image *image)
{
	const uint64_t host_memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * MB_PAGE_SIZE;
	struct rlimit files, size;

	if (getrlimit(RLIMIT_NOFILE, &files) || getrlimit(RLIMIT_FSIZE, &size))
		return cannot_start(errno);
	files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, 2 * MB_HANDLES));
	if (setrlimit(RLIMIT_NOFILE, &files) || !note_groups())
		return cannot_start(errno);
	running = image;
	has_debugger = options->debugger && options->channel_fd >= 0;
	start.uid = getuid();
	start.euid = geteuid();
	start.gid = getgid();
	start.egid = getegid();
	start.umask = umask(0);
	start.nonce_size = options->nonce_size;
	memcpy(start.nonce, options->nonce, sizeof(start.nonce));
	start.memory_limit = options->memory;
	start.reserve_limit = MAX(options->memory, host_memory);
	start.takes_held_writes =
		!(options->ask || options->trace || options->debugger || options->single_writes);
	start.limits_file_size = size.rlim_cur != RLIM_INFINITY;
	proxy_open(options->proxy_fd, options->proxy_all);
	return grants_open(options) ?: network_open(options);
}

const struct image *session_image(void)
{
	return running;
}

bool session_has_debugger(void)
{
	return has_debugger;
}

const struct mb_start *session_start(void)
{
	return &start;
}
