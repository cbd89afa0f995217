/* Writes in bursts, in every way and to several files, and looks at the outcome in every way. */
#include "chance.h"
#include "show.h"

#include <sys/mman.h>

#define SIZE 200000
#define LONGEST 40000
#define WRITERS 6

static unsigned char bytes[SIZE];
static unsigned long digest;

static void note(long value)
{
	digest = digest * 31 + value;
}

static void write_a_burst(const int writers[WRITERS])
{
	const long longest = below(4) ? 60 : LONGEST, spread = 1 + below(WRITERS);
	const long first = below(WRITERS);

	for (long left = below(120); left > 0; left--) {
		const int fd = writers[(first + below(spread)) % WRITERS];
		const long size = below(longest);

		memset(bytes, (int)below(256), size);
		if (below(8) == 0)
			note(lseek(fd, below(SIZE), SEEK_SET));
		note(below(4) ? write(fd, bytes, size) : pwrite(fd, bytes, size, below(SIZE)));
	}
}

static void note_contents(int fd)
{
	const long count = pread(fd, bytes, below(SIZE), below(SIZE));

	note(count);
	for (long i = 0; i < count; i++)
		note(bytes[i]);
}

int main(void)
{
	static char output[BUFSIZ];
	const int one = open("one", O_RDWR | O_CREAT, 0600),
		  two = open("two", O_RDWR | O_CREAT, 0600);
	int writers[WRITERS] = { one,
				 dup(one),
				 open("one", O_WRONLY),
				 two,
				 open("two", O_WRONLY | O_APPEND),
				 open("one", O_WRONLY | O_APPEND) };
	struct stat status;

	setvbuf(stdout, output, _IOFBF, sizeof(output));
	SHOW(lockf(two, F_LOCK, 0));
	for (int turn = 1; turn <= 120; turn++) {
		write_a_burst(writers);
		if (turn % 6 == 0)
			note(stat("two", &status) ?: status.st_size);
		else if (turn % 6 == 1)
			note(lseek(writers[below(WRITERS)], 0, below(2) ? SEEK_CUR : SEEK_END));
		else if (turn % 6 == 2)
			note(ftruncate(below(2) ? one : two, below(SIZE)));
		else if (turn % 6 == 3)
			note(close(writers[2]) + (writers[2] = open("one", O_WRONLY)));
		note_contents(below(2) ? one : two);
		if (turn % 10 == 0)
			printf("%lx\n", digest);
	}

	const volatile char *const mapped = mmap(NULL, 1, PROT_READ, MAP_SHARED, one, 0);

	for (int letter = 0; letter < 100; letter++)
		printf("%d ", pwrite(one, &letter, 1, 0) == 1 ? *mapped : -1);
	return 0;
}
