#include "harness.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#define SEPARATOR "\xfe::\xfe"
#define SEPARATOR_SIZE (sizeof(SEPARATOR) - 1)
/* Released bytes count too, so these also bound the work that one input can ask for. */
#define MOST_BYTES (8UL << 20)
#define MOST_ALLOCATIONS 4096

/* From fresh.ld. */
extern uint8_t fresh_start[], fresh_end[];
static uint8_t *first_state;

static struct {
	void *each[MOST_ALLOCATIONS];
	size_t count, bytes;
} held;

static jmp_buf way_out;
static unsigned long accepted;

size_t take_bytes(struct input *input, void *bytes, size_t size)
{
	const size_t taken = MIN(size, input->size);

	if (taken) {
		memcpy(bytes, input->at, taken);
		*input = (struct input){ input->at + taken, input->size - taken };
	}
	memset((uint8_t *)bytes + taken, 0, size - taken);
	return taken;
}

uint64_t take_number(struct input *input, size_t size)
{
	uint64_t number = 0;

	take_bytes(input, &number, size);
	return number;
}

struct input take_part(struct input *input)
{
	const uint8_t *end = memmem(input->at, input->size, SEPARATOR, SEPARATOR_SIZE);
	const struct input part = { input->at, end ? (size_t)(end - input->at) : input->size };
	const size_t taken = part.size + (end ? SEPARATOR_SIZE : 0);

	*input = (struct input){ input->at + taken, input->size - taken };
	return part;
}

void *allocate(size_t size)
{
	void *memory;

	if (size > MOST_BYTES - held.bytes || held.count == MOST_ALLOCATIONS)
		give_up();
	memory = malloc(size); // NOLINT(clang-analyzer-optin.portability.UnixAPI): ASan allows 0
	ENSURE(memory);
	held.bytes += size;
	held.each[held.count++] = memory;
	return memset(memory, 0, size);
}

void release(void *memory)
{
	size_t place = held.count;

	while (place > 0 && held.each[place - 1] != memory)
		place--;
	ENSURE(place > 0);
	held.each[place - 1] = NULL;
	free(memory);
}

void *exact_copy(struct input input)
{
	return memcpy(allocate(input.size), input.at, input.size);
}

void *reserve_at(uint64_t address, size_t size)
{
	void *memory =
		mmap((void *)address, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);

	ENSURE(memory == (void *)address);
	return memory;
}

void give_up(void)
{
	longjmp(way_out, 1);
}

void report_finding(const char *text, const char *file, int line)
{
	fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, text);
	abort();
}

/* The sanitizer's memcpy would refuse the red zones between the variables. */
// NOLINTNEXTLINE(readability-non-const-parameter): the instruction writes there
static void copy_state(uint8_t *target, const uint8_t *source)
{
	size_t size = (size_t)(fresh_end - fresh_start);

	__asm__ volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(size) : : "memory");
}

/* A campaign's length is a limit on CPU time. SIGUSR1 has libFuzzer finish in good order. */
static void finish(int number)
{
	(void)number;
	raise(SIGUSR1);
}

static void report_accepted(void)
{
	fprintf(stderr, "stat::accepted: %lu\n", accepted);
}

__attribute__((weak)) void target_open(void)
{
}

int LLVMFuzzerInitialize(const int *count, char ***words)
{
	(void)count, (void)words;
	target_open();
	first_state = malloc((size_t)(fresh_end - fresh_start) + 1);
	copy_state(first_state, fresh_start);
	signal(SIGXCPU, finish);
	return atexit(report_accepted);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	copy_state(fresh_start, first_state);
	if (!setjmp(way_out))
		accepted += target_run((struct input){ bytes, size });
	while (held.count > 0)
		free(held.each[--held.count]);
	held.bytes = 0;
	return 0;
}
