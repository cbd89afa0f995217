/*
 * host MODULE BACKEND ROUNDS COUNT prints, for each round, the nanoseconds of an empty SuperCall,
 * an empty call of an entry point and, on `native`, the hypercall `info`.
 */
#include "empty_host.h"
#include "guest/monitor.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int nothing(void *context)
{
	(void)context;
	return 0;
}

/* Prints the CPU time since it was last called. */
static void lap(uint32_t count)
{
	static struct timespec last;
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	if (count)
		printf("%ld ",
		       ((now.tv_sec - last.tv_sec) * 1000000000 + now.tv_nsec - last.tv_nsec) /
			       count);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &last);
}

static void repeat(struct minibox_module *module, uint32_t count)
{
	if (!module || empty_repeat(module, count))
		errx(EXIT_FAILURE, "%s", minibox_error());
}

int main(int word_count, char **words)
{
	if (word_count != 5)
		errx(EXIT_FAILURE, "usage: host MODULE BACKEND ROUNDS COUNT");
	const uint32_t count = strtoul(words[4], NULL, 10);
	const bool native = strcmp(words[2], "native") == 0 && !monitor_find();
	struct minibox_module *module =
		minibox_load_empty(words[1], &(struct empty_functions){ nothing }, NULL,
				   &(struct minibox_options){ .backend = words[2] });
	union mb_results results;

	repeat(module, 1);
	for (unsigned long rounds = strtoul(words[3], NULL, 10); rounds; rounds--) {
		lap(0);
		repeat(module, count);
		lap(count);
		for (uint32_t left = count; left; left--)
			repeat(module, 0);
		lap(count);
		for (uint32_t left = count; native && left; left--)
			monitor_call(MB_HYPERCALL_INFO, &(union mb_arguments){ { 0 } }, &results);
		lap(count);
		puts("");
	}
	return minibox_close(module);
}
