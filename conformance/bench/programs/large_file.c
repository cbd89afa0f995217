/* Writes a file of so many MiB in `data`, syncs it now and then, and reads it back. */
#include <fcntl.h>

#include "bench.h"

#define PIECES_PER_MIB 16
#define PIECES_PER_SYNC 64

static long piece[(1 << 20) / PIECES_PER_MIB / sizeof(long)];

int main(int count, char **words)
{
	const long pieces = size_of_work(count, words) * PIECES_PER_MIB;
	const int fd = open("data/large", O_RDWR | O_CREAT | O_EXCL, 0600);

	MUST(fd >= 0);
	for (long number = 1; number <= pieces; number++) {
		piece[0] = number;
		MUST(write(fd, piece, sizeof(piece)) == sizeof(piece));
		MUST(number % PIECES_PER_SYNC || fsync(fd) == 0);
	}
	MUST(lseek(fd, 0, SEEK_SET) == 0);
	for (long number = 1; number <= pieces; number++)
		MUST(read(fd, piece, sizeof(piece)) == sizeof(piece) && piece[0] == number);
	return close(fd);
}
