/* Writes a file in `data` 32 bytes at a time, syncs it, and reads it back likewise. */
#include <fcntl.h>

#include "bench.h"

int main(int count, char **words)
{
	const long records = size_of_work(count, words);
	const int fd = open("data/records", O_RDWR | O_CREAT | O_TRUNC, 0600);
	long record[4] = { 0 }, sum = 0;

	MUST(fd >= 0);
	TIMED("32-byte write", records, record[0] = turn;
	      MUST(write(fd, record, sizeof(record)) == sizeof(record)));
	MUST(fsync(fd) == 0 && lseek(fd, 0, SEEK_SET) == 0);
	TIMED("32-byte read", records, MUST(read(fd, record, sizeof(record)) == sizeof(record));
	      sum += record[0]);
	printf("%ld\n", sum);
	return unlink("data/records");
}
