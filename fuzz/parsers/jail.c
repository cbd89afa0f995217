#include "jail.h"

#include <err.h>
#include <fcntl.h>
#include <sanitizer/common_interface_defs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#define ROOT "jail"

static void need(int result, const char *step)
{
	if (result < 0)
		err(EX_UNAVAILABLE, "cannot confine the broker: %s", step);
}

static void map_id(const char *path, const char *format, unsigned id)
{
	const int fd = open(path, O_WRONLY | O_CLOEXEC);

	need(fd, path);
	need(dprintf(fd, format, id), path);
	close(fd);
}

static void show(const char *source, const char *target, unsigned long flags)
{
	need(mkdir(target, 0700), target);
	need(mount(source, target, NULL, MS_BIND | flags, NULL), target);
}

void jail_enter(void)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
	const unsigned uid = geteuid(), gid = getegid();
	char name[256];

	/* This starts the symbolizer, if one is wanted, while it can still be found. */
	__sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name, sizeof(name));
	need(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET), "unshare");
	map_id("/proc/self/setgroups", "deny", 0);
	map_id("/proc/self/uid_map", "0 %u 1", uid);
	map_id("/proc/self/gid_map", "0 %u 1", gid);
	need(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "/");
	mkdir(ROOT, 0700);
	need(mount("jail", ROOT, "tmpfs", MS_NODEV | MS_NOSUID, "size=16m"), ROOT);
	show(".", ROOT JAIL_OUTSIDE, 0);
	show("/proc", ROOT "/proc", MS_REC);
	need(mount_setattr(AT_FDCWD, ROOT "/proc", AT_RECURSIVE, &read_only, sizeof(read_only)),
	     "/proc");
	need(chroot(ROOT), "chroot");
	need(chdir(JAIL_OUTSIDE), JAIL_OUTSIDE);
}
