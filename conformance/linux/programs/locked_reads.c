/* Reads here and there in a file that it has locked, and changes it in every way meanwhile. */
#include "show.h"

#include <sys/mman.h>

#define SIZE 400000
#define LONGEST 9000

static unsigned char bytes[LONGEST];
static unsigned long digest;

static long below(long limit)
{
	static unsigned long state = 1;

	state = state * 6364136223846793005UL + 1442695040888963407UL;
	return (long)(state >> 33) % limit;
}

static void read_somewhere(int fd)
{
	const long offset = below(SIZE + LONGEST);
	const long count = pread(fd, bytes, below(LONGEST), offset);

	digest = digest * 31 + count;
	for (long i = 0; i < count; i += 61)
		digest = digest * 31 + bytes[i];
}

static void write_somewhere(int fd)
{
	const long offset = below(SIZE);

	memset(bytes, (int)below(256), sizeof(bytes));
	digest += pwrite(fd, bytes, below(LONGEST), offset);
}

static void read_a_while(const char *after, int fd, int writer)
{
	for (int turn = 0; turn < 100; turn++) {
		read_somewhere(fd);
		if (turn % 8 == 0)
			write_somewhere(writer);
	}
	printf("after %s: %lx\n", after, digest);
}

int main(void)
{
	static char output[BUFSIZ];
	const int fd = open("rows", O_RDWR | O_CREAT, 0600), again = open("rows", O_RDWR);
	const int appender = open("rows", O_WRONLY | O_APPEND), other = creat("other", 0600);

	setvbuf(stdout, output, _IOFBF, sizeof(output));
	SHOW(ftruncate(fd, SIZE));
	SHOW(lockf(fd, F_LOCK, 0));
	read_a_while("the lock", fd, fd);
	read_a_while("writes to another file", fd, other);
	read_a_while("writes through another descriptor", fd, again);
	read_a_while("appends", fd, appender);
	SHOW(ftruncate(again, SIZE / 3));
	read_a_while("a cut", fd, other);
	read_a_while("writes past the end", fd, fd);
	SHOW(truncate("rows", 0) || truncate("rows", SIZE));
	read_a_while("a cut by name", fd, fd);

	char *const mapped = mmap(NULL, SIZE, PROT_WRITE, MAP_SHARED, fd, 0);

	read_a_while("mapping", fd, fd);
	memset(mapped + SIZE / 4, 'm', SIZE / 2);
	read_a_while("stores", fd, other);
	return 0;
}
