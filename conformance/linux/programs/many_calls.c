/* Makes so many calls that no box can serve inside, and prints the nanoseconds that one took. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NANOSECONDS 1e9

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * NANOSECONDS + (double)time.tv_nsec;
}

int main(int count, char **words)
{
	const long calls = count == 3 ? atol(words[2]) : 0;
	const int fd = calls > 0 ? open(words[1], O_WRONLY) : -1;
	const double start = now();

	for (long call = 0; call < calls; call++) {
		if (lseek(fd, 0, SEEK_END) < 0)
			return 1;
	}
	printf("%.0f\n", (now() - start) / (double)calls);
	return fd < 0;
}
