/* A transport that hands each hypercall to a test. relay.py has its twin, and the protocol. */
#include "transport.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	LINK_FD = 4,
	ARENA_FD = 5
};
enum {
	OPENED = 1,
	UNPINNED,
	PROBED,
	PROBE = 1 << 16
};
enum {
	WORDS = 1 + MB_ARGUMENT_WORDS
};

/* What the sanitizers need to run and to report. */
const int transport_system_calls[] = {
	SYS_futex,	    SYS_getpid,	     SYS_gettid, SYS_madvise, SYS_mprotect,
	SYS_rt_sigprocmask, SYS_sigaltstack, SYS_pipe2,	 SYS_ioctl,   -1,
};

static void exchange(uint64_t words[WORDS])
{
	const ssize_t size = WORDS * sizeof(words[0]);

	for (;;) {
		long result;

		if (write(LINK_FD, words, size) != size || read(LINK_FD, words, size) != size)
			_exit(EXIT_FAILURE);
		if (words[0] < PROBE)
			return;
		result = syscall((long)words[0] - PROBE, words[1], words[2], words[3], words[4]);
		words[0] = PROBED;
		words[1] = result < 0 ? (uint64_t)errno : 0;
	}
}

enum mb_status mb_hypercall(uint64_t number, const union mb_arguments *arguments,
			    union mb_results *results)
{
	uint64_t words[WORDS] = { number };

	memcpy(&words[1], arguments->words, sizeof(arguments->words));
	exchange(words);
	memcpy(results->words, &words[1], sizeof(results->words));
	return (enum mb_status)words[0];
}

const char *transport_open(const struct transport_request *request, struct transport *transport)
{
	void *arena = mmap(NULL, request->arena_pages * MB_PAGE_SIZE, PROT_READ | PROT_WRITE,
			   MAP_SHARED, ARENA_FD, 0);
	uint64_t words[WORDS] = { OPENED, (uintptr_t)arena, request->arena_pages };

	if (arena == MAP_FAILED)
		return "the relay has no arena";
	exchange(words);
	*transport = (struct transport){ arena, { words[1], words[2] }, .tag = words[3] };
	return NULL;
}

const char *transport_pin(uint64_t chunk)
{
	(void)chunk;
	return NULL;
}

void transport_unpin(uint64_t chunk)
{
	uint64_t words[WORDS] = { UNPINNED, chunk };

	exchange(words);
}

void transport_close(void)
{
}
