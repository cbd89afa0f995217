/*
 * roam SEED STEPS FOLDER...
 *
 * Makes random file calls in each folder, on so few names that they collide, and prints what a
 * program could learn. The same seed on the same files must print the same everywhere. It goes
 * for every kind of name and attribute, with small files; wander.c goes for large ones.
 */
#include "chance.h"
#include "show.h"
#include <dirent.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define SLOTS 5
/* The times that are set are before this, and the present is after it. */
#define LONG_AGO 1000000

static int top, slots[SLOTS];
static ino_t inodes[SLOTS];

static const char *any_path(char *path)
{
	static const int depths[] = { 1, 1, 1, 2, 2, 3 };
	char *end = path;

	for (int left = PICK(depths); left > 0; left--)
		end += sprintf(end, "%c%s", "aabbcd"[below(6)], left > 1 || !below(30) ? "/" : "");
	return path;
}

static void describe(const struct stat *status)
{
	printf(" mode %o, %lu links, owner %d:%d", status->st_mode, status->st_nlink,
	       (int)status->st_uid, (int)status->st_gid);
	if (!S_ISDIR(status->st_mode))
		printf(", %ld bytes", status->st_size);
	if (status->st_mtime < LONG_AGO)
		printf(", from %ld.%ld", status->st_mtime, status->st_mtim.tv_nsec);
	for (int slot = 0; slot < SLOTS; slot++) {
		if (slots[slot] >= 0 && inodes[slot] == status->st_ino)
			printf(", open as %d", slot);
	}
	puts("");
}

static void list(int folder)
{
	struct dirent **entries;
	const int count = SHOW(scandirat(folder, ".", &entries, NULL, alphasort));
	struct stat status;

	for (int at = 0; at < count; at++) {
		const struct dirent *entry = entries[at];
		const bool found = entry->d_name[0] != '.' &&
				   !fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW);

		printf(" %s, of type %d%s\n", entry->d_name, entry->d_type,
		       found && status.st_ino != entry->d_ino ? ", with another inode" : "");
	}
}

static void open_in(int slot, int folder, const char *path)
{
	static const int ways[] = {
		O_RDONLY,
		O_RDWR,
		O_RDWR,
		O_WRONLY | O_APPEND,
		O_RDWR | O_CREAT,
		O_RDWR | O_CREAT,
		O_RDWR | O_CREAT | O_EXCL,
		O_WRONLY | O_CREAT | O_TRUNC,
		O_RDONLY | O_DIRECTORY,
		O_RDWR | O_NOFOLLOW,
		O_PATH | O_NOFOLLOW,
	};
	const int fd = openat(folder, path, PICK(ways) | O_NONBLOCK, below(8) ? 0644 : 0400);
	struct stat status;

	printf("open -> %d\n", fd < 0 ? errno : 0);
	if (fd < 0)
		return;
	close(slots[slot]);
	fstat(fd, &status);
	slots[slot] = fd;
	inodes[slot] = status.st_ino;
}

static void on_names(int folder, const char *path)
{
	static const unsigned ways[] = { 0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE };
	char other[16];
	struct stat status;

	puts(any_path(other));
	/* If both paths of a rename are wrong, Linux and the brokers may each report another. */
	if (!fstat(folder, &status) && status.st_nlink == 0)
		other[1] = '\0';
	switch (below(12)) {
	case 0 ... 2:
		SHOW(mkdirat(folder, path, 0755));
		break;
	case 3 ... 6:
		SHOW(syscall(SYS_renameat2, folder, path, top, other, PICK(ways)));
		break;
	case 7:
		SHOW(unlinkat(folder, path, 0));
		break;
	case 8:
		SHOW(unlinkat(folder, path, AT_REMOVEDIR));
		break;
	case 9 ... 10:
		SHOW(linkat(folder, path, top, other, 0));
		break;
	default:
		SHOW(symlinkat(other, folder, path));
	}
}

static void on_attributes(int folder, const char *path)
{
	/* What cannot be read before a transaction cannot be read in it, so these all can. */
	static const mode_t modes[] = { 0755, 0755, 0700, 0555, 0500, 01777, 0775 };
	const struct timespec times[] = { { 0, UTIME_OMIT }, { below(LONG_AGO), below(1000) } };
	const unsigned size = below(9000);
	struct stat status;

	switch (below(8)) {
	case 0 ... 1:
		SHOW(fchmodat(folder, path, PICK(modes), 0));
		break;
	case 2:
		SHOW(utimensat(folder, path, times, AT_SYMLINK_NOFOLLOW));
		break;
	case 3:
		SHOW(fchownat(folder, path, -1, below(2) || geteuid() ? getegid() : 7,
			      AT_SYMLINK_NOFOLLOW));
		break;
	case 4:
		SHOW(truncate(path, size));
		break;
	case 5:
		SHOW(faccessat(folder, path, below(8), 0));
		break;
	default:
		if (SHOW(fstatat(folder, path, &status, below(2) * AT_SYMLINK_NOFOLLOW)) == 0)
			describe(&status);
	}
}

static void on_locks(int fd)
{
	static const int whole[] = { LOCK_SH, LOCK_EX, LOCK_UN };
	const short type = below(3), whence = below(3);
	struct flock lock = { type, whence, below(20), 10 };

	if (below(2))
		SHOW(flock(fd, PICK(whole) | LOCK_NB));
	else
		SHOW(fcntl(fd, F_OFD_SETLK, &lock));
}

static void on_file(int fd)
{
	unsigned char bytes[600];
	const unsigned size = below(sizeof(bytes)), offset = below(9000);
	unsigned long sum = 0;
	struct stat status;

	memset(bytes, 1 + below(255), sizeof(bytes));
	if (SHOW(fstat(fd, &status)))
		return;
	describe(&status);
	if (S_ISDIR(status.st_mode))
		list(fd);
	if (!S_ISREG(status.st_mode))
		return;
	switch (below(9)) {
	case 0 ... 1:
		SHOW(write(fd, bytes, size));
		break;
	case 2:
		SHOW(pwrite(fd, bytes, size, offset));
		break;
	case 3:
		SHOW(ftruncate(fd, offset));
		break;
	case 4:
		SHOW(lseek(fd, size, below(3)));
		break;
	case 5:
		on_locks(fd);
		break;
	default:
		for (long at = SHOW(read(fd, bytes, size)); at > 0; at--)
			sum = 31 * sum + bytes[at - 1];
		printf(" %lx\n", sum);
	}
}

static void step(void)
{
	const int slot = below(SLOTS), other = slots[below(SLOTS)];
	const int folder = other >= 0 && !below(5) ? other : top;
	char path[16];

	printf("%s from %s, slot %d: ", any_path(path), folder == top ? "top" : "a slot", slot);
	switch (below(10)) {
	case 0 ... 1:
		open_in(slot, folder, path);
		break;
	case 2 ... 4:
		on_names(folder, path);
		break;
	case 5:
		on_attributes(folder, path);
		break;
	default:
		on_file(slots[slot]);
	}
}

int main(int count, char **words)
{
	chance = strtoul(words[1], NULL, 10);
	for (int at = 3; at < count; at++) {
		top = open(words[at], O_RDONLY | O_DIRECTORY);
		if (fchdir(top))
			return 1;
		memset(slots, -1, sizeof(slots));
		for (int left = atoi(words[2]); left > 0; left--)
			step();
		list(top);
		for (int slot = 0; slot < SLOTS; slot++)
			close(slots[slot]);
		close(top);
	}
	return 0;
}
