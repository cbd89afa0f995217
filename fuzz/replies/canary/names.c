/* Calls on paths. */
#include "canary.h"

#include <sys/stat.h>
#include <sys/statfs.h>

#define SECOND 1000000000L

const char *some_name(void)
{
	static const char *const names[] = { "plain/a", "plain/a", "plain/b",  "plain/c",
					     "plain/d", "plain/e", "plain/d/f" };

	return open_text(names[below(COUNT_OF(names))]);
}

static bool is_time(struct timespec time)
{
	return time.tv_nsec >= 0 && time.tv_nsec < SECOND;
}

static void do_stat(void)
{
	struct stat *status = guarded(sizeof(*status));
	const long result = below(2) ? SYS(fstat, INT(some_file()), status)
				     : SYS(newfstatat, INT(AT_FDCWD), some_name(), status,
					   INT(ONE_OF(0, AT_SYMLINK_NOFOLLOW)));

	CHECK(result <= 0);
	if (result)
		return;
	allow(status, sizeof(*status));
	CHECK(status->st_size >= 0 && status->st_blocks >= 0 && status->st_blksize >= 0);
	CHECK(is_time(status->st_atim) && is_time(status->st_mtim) && is_time(status->st_ctim));
	/* The runtime's padding would be stale bytes too. */
	CHECK(!memmem(status, sizeof(*status), "~~~~", 4));
}

static void do_statfs(void)
{
	struct statfs *status = guarded(sizeof(*status));
	const long result = SYS(statfs, some_name(), status);

	CHECK(result <= 0);
	allow(status, result ? 0 : sizeof(*status));
	CHECK(result || (status->f_bsize <= 1 << 30 && status->f_namelen < PAGE));
}

static void do_readlink(void)
{
	const long size = ONE_OF(1, 2, 30, 4095, 5000);
	char *target = guarded(size);
	const long count = SYS(readlink, some_name(), target, INT(size));

	CHECK(count != 0 && count <= size);
	CHECK(count < 0 || !memchr(target, 0, count));
	allow(target, count);
}

static void do_getcwd(void)
{
	const long size = ONE_OF(1, 2, 30, 300, 4096);
	char *path = guarded(size);
	const long count = SYS(getcwd, path, size);

	CHECK(count != 0 && count <= size);
	CHECK(count < 0 || (path[0] == '/' && memchr(path, 0, count) == path + count - 1));
	allow(path, count);
}

static void do_make(void)
{
	const char *name = some_name();
	const long kind = below(4);

	CHECK((kind == 0   ? SYS(mkdir, name, INT(0700))
	       : kind == 1 ? SYS(mknod, name, INT(S_IFIFO | 0600))
	       : kind == 2 ? SYS(symlink, open_text("a"), name)
			   : SYS(link, some_name(), name)) <= 0);
}

static void do_remove(void)
{
	const char *name = some_name();
	const long kind = below(4);

	CHECK((kind == 0   ? SYS(rmdir, name)
	       : kind == 1 ? SYS(rename, some_name(), name)
			   : SYS(unlink, name)) <= 0);
}

static void do_attributes(void)
{
	struct timespec *times = allowed(2 * sizeof(*times));
	const char *name = some_name();

	times[0] = (struct timespec){ 5, 6 };
	times[1].tv_nsec = ONE_OF(UTIME_NOW, UTIME_OMIT);
	CHECK(SYS(access, name, INT(below(8))) <= 0);
	CHECK(SYS(chmod, name, INT(0700)) <= 0);
	CHECK(SYS(chown, name, INT(-1), INT(-1)) <= 0);
	CHECK(SYS(utimensat, INT(AT_FDCWD), name, times, INT(0)) <= 0);
	CHECK(SYS(truncate, name, below(20000)) <= 0);
}

const struct action name_actions[] = {
	{ do_stat, 3 }, { do_statfs, 1 }, { do_readlink, 2 },	{ do_getcwd, 1 },
	{ do_make, 4 }, { do_remove, 5 }, { do_attributes, 1 }, { NULL, 0 },
};
