/*
 * wander SEED STEPS
 *
 * Makes random calls on a few large, sparse files, at the offsets that are hard for a protected
 * folder, and prints each result. It carries on from the files of an earlier run.
 */
#include "chance.h"
#include "show.h"
#include <dirent.h>
#include <sys/file.h>
#include <sys/stat.h>

#define FILES 6
#define LARGEST 70000

static int files[FILES];

/* No path, and no link's target, leads above the first directory. */
static const char *any_path(void)
{
	static const char *const paths[] = { "a",   "b",   "c",	    "d",     "a/a", "a/b",
					     "b/a", "d/c", "a/a/a", "a/./b", "./c", "a//a" };

	return PICK(paths);
}

/* Often just beside a place where the tree of blocks gains a node or a level. */
static long any_offset(void)
{
	static const long edges[] = { 0, 0, 0, 4096, 8192, 128 * 4096, 256 * 4096, 16384L * 4096 };
	const long edge = PICK(edges), offset = edge + below(9000) - 4500;

	return below(4) == 0 || offset < 0 ? edge : offset;
}

static long checksum(const unsigned char *bytes, long size)
{
	unsigned int sum = size;

	for (long i = 0; i < size; i += 7)
		sum = sum * 31 + bytes[i];
	return size < 0 ? size : (long)sum;
}

static long describe(int result, const struct stat *status)
{
	if (result)
		return result;
	return (S_ISDIR(status->st_mode) ? 0 : status->st_size * 100 + (long)status->st_nlink) *
		       65536 +
	       status->st_mode;
}

static long list(const char *path)
{
	DIR *folder = opendir(path);
	long sum = 0;

	if (!folder)
		return -1;
	for (struct dirent *entry; (entry = readdir(folder));)
		sum += entry->d_name[0] * 16 + entry->d_type;
	closedir(folder);
	return sum;
}

static void use_file(int fd)
{
	static unsigned char bytes[LARGEST];
	const long offset = any_offset(), size = below(below(3) ? 5000 : LARGEST);
	struct flock lock = { .l_type = (short)below(3), .l_start = below(9), .l_len = below(4) };
	struct stat status;

	memset(bytes, (int)below(256), size);
	switch (below(10)) {
	case 0:
	case 1:
		SHOW(pwrite(fd, bytes, size, offset));
		break;
	case 2:
		SHOW(write(fd, bytes, size));
		break;
	case 3:
	case 4:
		SHOW(checksum(bytes, pread(fd, bytes, size, offset)));
		break;
	case 5:
		SHOW(ftruncate(fd, offset));
		break;
	case 6:
		SHOW(describe(fstat(fd, &status), &status));
		break;
	case 7:
		SHOW(fcntl(fd, below(2) ? F_SETLK : F_OFD_SETLK, &lock));
		break;
	case 8:
		SHOW(flock(fd, LOCK_NB | (below(2) ? LOCK_UN : LOCK_EX)));
		break;
	default:
		SHOW(below(8) ? 0 : fsync(fd));
	}
}

static void use_names(int *fd)
{
	static const int flags[] = { O_RDWR | O_CREAT,		O_RDWR | O_CREAT,
				     O_RDWR | O_CREAT | O_EXCL, O_RDWR | O_APPEND,
				     O_WRONLY | O_TRUNC,	O_RDONLY | O_NOFOLLOW };
	const char *path = any_path(), *other = any_path();
	struct stat status;

	printf("%s %s: ", path, other);
	switch (below(13)) {
	case 0:
	case 1:
	case 2:
	case 3:
		close(*fd);
		*fd = (int)SHOW(open(path, PICK(flags), 0640));
		break;
	case 4:
		SHOW(mkdir(path, 0750));
		break;
	case 5:
		SHOW(rmdir(path));
		break;
	case 6:
		SHOW(unlink(path));
		break;
	case 7:
		SHOW(renameat2(AT_FDCWD, path, AT_FDCWD, other, below(3)));
		break;
	case 8:
		SHOW(link(path, other));
		break;
	case 9:
		SHOW(below(3) ? chmod(path, 0700 + below(64)) : symlink(other, path));
		break;
	case 10:
		SHOW(list(path));
		break;
	default:
		SHOW(describe((below(2) ? stat : lstat)(path, &status), &status));
	}
}

int main(int argc, char **argv)
{
	chance = atoi(argv[argc - 2]);
	memset(files, -1, sizeof(files));
	for (int left = atoi(argv[argc - 1]); left > 0; left--) {
		int *fd = &files[below(FILES)];

		if (*fd >= 0 && below(3))
			use_file(*fd);
		else
			use_names(fd);
	}
	return 0;
}
