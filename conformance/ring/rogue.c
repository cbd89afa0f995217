/*
 * A program that has taken over its runtime, and uses the ring itself.
 *
 *   race N   rewrites each call while it is served, until N were served with no switch
 *   spin     leaves a wait without end on the ring, and never makes another call
 */
#include <fcntl.h>
#include <minibox/hypercalls.h>
#include <minibox/oscalls.h>
#include <minibox/ring.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOOKS 2000
#define LEAST_CALLS 1000
/* The test makes the first of these one byte long, and grants only that. */
#define GRANTED "rw/notes"
#define SECRET "no/notes"
#define PATH_AT sizeof(struct mb_call_record)
#define ANSWER_AT (PATH_AT + sizeof(GRANTED) - 1)

static volatile struct mb_ring_head *const head = (void *)MB_RING_ADDRESS;
static volatile uint8_t *const slot = (void *)(MB_RING_ADDRESS + MB_PAGE_SIZE);
static volatile struct mb_call_record *const record = (void *)(MB_RING_ADDRESS + MB_PAGE_SIZE);
/* Far from the runtime's own. */
static uint64_t sequence = 1UL << 63;
static const struct mb_descriptor bell = { .number = MB_RING_BELL };

static void hypercall(uint64_t number, uint64_t argument)
{
	__asm__ volatile("lea 1f(%%rip), %%rcx; jmp *%2; 1:"
			 : "+a"(number), "+D"(argument)
			 : "r"(MB_GATE_ADDRESS)
			 : "rcx", "memory");
}

static void post(struct mb_call_record call)
{
	call.sequence = sequence++;
	*record = call;
	record->sequence = sequence;
}

static void put_path(const char *path)
{
	for (size_t at = 0; path[at]; at++)
		slot[PATH_AT + at] = (uint8_t)path[at];
}

/* Whatever the parameters become, it is still a `stat`, which can neither block nor change much. */
static void meddle(bool wildly)
{
	put_path(random() % 2 ? SECRET : GRANTED);
	if (wildly)
		((volatile uint8_t *)record->parameters)[random() % sizeof(record->parameters)] =
			(uint8_t)random();
}

/* Returns whether it was served with no switch. */
static bool race_once(bool wildly)
{
	bool unswitched;

	put_path(random() % 2 ? SECRET : GRANTED);
	post((struct mb_call_record){
		.number = MB_OS_STAT,
		.parameters = { { MB_KIND_INTEGER, 0, MB_START_DIRECTORY },
				{ MB_KIND_OUT, strlen(GRANTED), PATH_AT },
				{ MB_KIND_INTEGER, 0, 0 },
				{ MB_KIND_IN, sizeof(struct mb_stat), ANSWER_AT } } });
	for (int looks = 0; looks < LOOKS && head->listening && head->answered != sequence; looks++)
		meddle(wildly);
	unswitched = head->answered == sequence;
	if (!unswitched)
		hypercall(MB_HYPERCALL_CALL_OUT, (uintptr_t)&bell);
	return unswitched;
}

static int race(long wanted)
{
	const volatile struct mb_stat *answer = (const volatile void *)(slot + ANSWER_AT);

	for (long calls = 0; wanted > 0 || calls < LEAST_CALLS; calls++) {
		wanted -= race_once(calls % 2);
		if (head->answered != sequence)
			return puts("a call got no answer");
		if (calls % 2 == 0 && head->result == 0 && answer->size != 1)
			return puts("a file outside the grant was seen");
	}
	return puts("held");
}

int main(int count, char **words)
{
	puts("taking over");
	fflush(stdout);
	/* At a tick the runtime would use the ring itself. */
	hypercall(MB_HYPERCALL_SET_ALARM, 0);
	if (count == 3)
		return race(strtol(words[2], NULL, 10)) < 0;
	for (;;) {
		post((struct mb_call_record){
			.number = MB_OS_WAIT,
			.parameters = { [MB_AT_WAIT_ITEMS] = { MB_KIND_OUT_IN, 0, 0 },
					[MB_AT_WAIT_NANOSECONDS] = { MB_KIND_INTEGER, 0,
								     MB_NO_TIMEOUT } } });
		while (head->answered != sequence)
			__builtin_ia32_pause();
	}
}
