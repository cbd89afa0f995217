/*
 * Reads a file, a link and a folder for so many rounds, and holds each answer to what Linux could
 * say. The marker fills all that the OS may neither see nor change.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BETRAYED 77
#define MARKER '~'
#define ASKED 160
#define LAST_ERRNO 133
/* Of struct linux_dirent64. */
#define ENTRY_LENGTH 16
#define ENTRY_NAME 19

static _Alignas(uint64_t) char space[3 * ASKED];
static char *const buffer = space + ASKED;

static void check(bool holds)
{
	if (!holds)
		_exit(BETRAYED);
}

/* Returns how many bytes came. All others must be as they were. */
static long counted(long count)
{
	check(count >= 0 ? count <= ASKED : errno <= LAST_ERRNO && errno != EFAULT);
	count = count < 0 ? 0 : count;
	for (const char *at = space; at < space + sizeof(space); at++)
		check(*at == MARKER || (at >= buffer && at < buffer + count));
	return count;
}

static char *marked(void)
{
	memset(space, MARKER, sizeof(space));
	return buffer;
}

static void check_entries(long size)
{
	uint16_t length;

	for (long at = 0; at < size; at += length) {
		const char *name = buffer + at + ENTRY_NAME;

		memcpy(&length, buffer + at + ENTRY_LENGTH, sizeof(length));
		check(length > ENTRY_NAME && length <= size - at);
		check(memchr(name, 0, length - ENTRY_NAME) && name[0] && !strchr(name, '/'));
	}
}

static void take_round(void)
{
	const int file = open("rw/notes", O_RDWR), folder = open("rw", O_RDONLY | O_DIRECTORY);
	struct stat status;

	check(file < 0 || file != folder);
	if (file >= 0) {
		counted(read(file, marked(), ASKED));
		check(pwrite(file, memcpy(marked(), "seen", 4), 4, 0) <= 4);
		check(fstat(file, &status) < 0 || status.st_mtim.tv_nsec < 1000000000);
		close(file);
	}
	if (folder >= 0) {
		check_entries(counted(syscall(SYS_getdents64, folder, marked(), ASKED)));
		close(folder);
	}
	check(!memchr(buffer, 0, (size_t)counted(readlink("rw/link", marked(), ASKED))));
}

int main(int count, char **words)
{
	for (long left = count > 1 ? strtol(words[1], NULL, 10) : 0; left > 0; left--)
		take_round();
	return 0;
}
