/* Single system calls. The clock is read by its system call, and not through the vDSO. */
#include <fcntl.h>
#include <sys/syscall.h>

#include "bench.h"

#define RECORD 32

int main(int count, char **words)
{
	const long calls = size_of_work(count, words);
	const int fd = open("text", O_RDONLY);
	struct timespec time;
	char record[RECORD];
	long sum = 0;

	MUST(fd >= 0);
	TIMED("getpid", calls, getpid());
	TIMED("clock", calls, syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time));
	TIMED("cached 32-byte read", calls, sum += read(fd, record, RECORD) + record[0]);
	printf("%ld\n", sum);
	return 0;
}
