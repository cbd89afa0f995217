/* Prints the least nanoseconds that a batch of lookups took: of a path, then of an address. */
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define BATCHES 200
#define CALLS 500

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static long least_time(int (*look_up)(void))
{
	long least = -1;

	for (int batch = 0; batch < BATCHES; batch++) {
		const long start = now();

		for (int call = 0; call < CALLS; call++)
			if (look_up())
				_exit(1);

		const long taken = now() - start;

		least = least < 0 || taken < least ? taken : least;
	}
	return least;
}

static int fd;

static int path(void)
{
	return access("/srv/routes/folder-0", F_OK);
}

static int address(void)
{
	const struct sockaddr_in peer = { .sin_family = AF_INET,
					  .sin_port = htons(1000),
					  .sin_addr = { htonl(INADDR_LOOPBACK) } };

	return connect(fd, (const void *)&peer, sizeof(peer));
}

int main(void)
{
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	printf("%ld %ld\n", least_time(path), least_time(address));
	return 0;
}
