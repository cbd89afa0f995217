/*
 * A benchmark writes what it has computed to standard output, to be compared between sandboxes, and
 * a line of a title and nanoseconds to standard error for each part that it has timed.
 */
#ifndef BENCH_H
#define BENCH_H

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s", #condition))

static inline double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Runs the statement so many times, with `turn` counting, and reports the mean. */
#define TIMED(title, count, statement) \
	do { \
		const double start = now_ns(); \
		for (long turn = 0; turn < (count); turn++) { \
			statement; \
		} \
		fprintf(stderr, "%s: %.1f\n", title, (now_ns() - start) / (double)(count)); \
	} while (0)

/* The last argument says how much work to do. */
static inline long size_of_work(int count, char **words)
{
	MUST(count > 1);
	return atol(words[count - 1]);
}

/* The path of a numbered file. It lasts until the next call. */
static inline const char *name_of(long number)
{
	static char name[32];

	snprintf(name, sizeof(name), "data/%ld", number);
	return name;
}

#endif
