/*
 * Runs a command, and ends its standard error with a line of its seconds, its CPU seconds and the
 * peak MiB of its largest process. Python cannot measure the last: a child's peak starts at its
 * parent's.
 */
#include <sys/resource.h>
#include <sys/wait.h>

#include "programs/bench.h"

static double seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int count, char **words)
{
	const double start = now_ns();
	const pid_t child = count > 1 ? fork() : -1;
	struct rusage usage;
	int status;

	if (child == 0) {
		execvp(words[1], words + 1);
		err(EXIT_FAILURE, "%s", words[1]);
	}
	MUST(child > 0 && wait4(child, &status, 0, &usage) == child);
	/* gVisor writes to a file and leaves its position alone. */
	lseek(STDERR_FILENO, 0, SEEK_END);
	fprintf(stderr, "\n%f %f %f\n", (now_ns() - start) / 1e9,
		seconds(usage.ru_utime) + seconds(usage.ru_stime), (double)usage.ru_maxrss / 1024);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
