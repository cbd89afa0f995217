/*
 * The MIEE runs while its call is served, and may rewrite the ring throughout. So the call is
 * copied to a buffer that it cannot reach, and no handler ever sees the ring.
 */
#include "ring.h"

#include "session.h"

#include <errno.h>
#include <minibox/oscalls.h>
#include <minibox/ring.h>
#include <string.h>
#include <sys/param.h>

#define SLOT_SIZE ((MB_RING_PAGES - 1) * MB_PAGE_SIZE)

static struct mb_ring_head *head;
static uint8_t *slot;
/* Never read back from the ring. */
static uint64_t answered;

static union {
	struct mb_call_record record;
	uint8_t bytes[SLOT_SIZE];
} copy;

void ring_open(uint8_t *pages)
{
	head = (struct mb_ring_head *)pages;
	slot = pages + MB_PAGE_SIZE;
}

static uint64_t posted(void)
{
	return __atomic_load_n(&((struct mb_call_record *)slot)->sequence, __ATOMIC_ACQUIRE);
}

bool ring_has_call(void)
{
	return posted() != __atomic_load_n(&answered, __ATOMIC_RELAXED);
}

/* A store would take the line from the other CPU's cache, so there is none without need. */
void ring_set_listening(bool listening)
{
	if (__atomic_load_n(&head->listening, __ATOMIC_RELAXED) != listening)
		__atomic_store_n(&head->listening, listening, __ATOMIC_RELAXED);
}

/* A parameter whose bytes are anywhere else is not copied, and session_serve refuses its call. */
static bool has_bytes_in_slot(const struct mb_parameter *parameter)
{
	return parameter->kind > MB_KIND_INTEGER &&
	       parameter->value >= sizeof(struct mb_call_record) && parameter->value <= SLOT_SIZE &&
	       parameter->size <= SLOT_SIZE - parameter->value;
}

static void copy_call(const struct mb_call_record *record)
{
	copy.record = *record;
	for (size_t at = 0; at < MB_PARAMETERS; at++) {
		const struct mb_parameter *parameter = &record->parameters[at];

		if (has_bytes_in_slot(parameter) && parameter->kind != MB_KIND_IN)
			memcpy(copy.bytes + parameter->value, slot + parameter->value,
			       parameter->size);
	}
}

/* A count is of the first parameter that has bytes, and nothing past it is worth copying. */
static void copy_reply(const struct mb_call_record *record, uint64_t result)
{
	uint64_t most =
		mb_os_contracts[record->number].returns == MB_RETURNS_COUNT ? result : SLOT_SIZE;

	for (size_t at = 0; at < MB_PARAMETERS; at++) {
		const struct mb_parameter *parameter = &record->parameters[at];

		if (has_bytes_in_slot(parameter) && parameter->kind != MB_KIND_OUT)
			memcpy(slot + parameter->value, copy.bytes + parameter->value,
			       MIN(parameter->size, most));
		if (parameter->kind > MB_KIND_INTEGER)
			most = SLOT_SIZE;
	}
}

bool ring_serve(const struct options *options)
{
	const uint64_t sequence = posted();
	struct mb_call_record record;
	int64_t result = -ENOSYS;

	if (sequence == answered)
		return false;
	memcpy(&record, slot, sizeof(record));
	/* The compiler must not read the ring again in place of the copy. */
	__asm__ volatile("" : "+m"(record));
	/* The other calls make hypercalls, which are for the thread that runs the MIEE. */
	if (record.number < MB_OS_CALLS && mb_os_contracts[record.number].seen_by_policy) {
		copy_call(&record);
		session_serve(options, copy.bytes, sizeof(copy.bytes));
		result = (int64_t)copy.record.result;
	}
	if (result >= 0)
		copy_reply(&record, (uint64_t)result);
	head->result = (uint64_t)result;
	__atomic_store_n(&head->answered, sequence, __ATOMIC_RELEASE);
	__atomic_store_n(&answered, sequence, __ATOMIC_RELAXED);
	return true;
}
