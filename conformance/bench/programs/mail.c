/* After PostMark: a pool of small files, of which some are read or appended to and some replaced.
 */
#include <fcntl.h>

#include "bench.h"

#define POOL 500
#define SMALLEST 500
#define LARGEST 10000

static char bytes[1 << 20];

static void append(int number)
{
	const int fd = open(name_of(number), O_WRONLY | O_CREAT | O_APPEND, 0600);

	MUST(write(fd, bytes, SMALLEST + rand() % (LARGEST - SMALLEST)) > 0 && close(fd) == 0);
}

static long read_whole(int number)
{
	const int fd = open(name_of(number), O_RDONLY);
	const long size = read(fd, bytes, sizeof(bytes));

	MUST(size > 0 && close(fd) == 0);
	return size;
}

static long work(long operations)
{
	long total = 0;

	for (int number = 0; number < POOL; number++)
		append(number);
	while (operations--) {
		const int used = rand() % POOL, replaced = rand() % POOL;

		if (rand() % 2)
			total += read_whole(used);
		else
			append(used);
		MUST(unlink(name_of(replaced)) == 0);
		append(replaced);
	}
	for (int number = 0; number < POOL; number++)
		MUST(unlink(name_of(number)) == 0);
	return total;
}

int main(int count, char **words)
{
	const long operations = size_of_work(count, words);

	TIMED("PostMark-like load", 1, printf("%ld\n", work(operations)));
	return 0;
}
