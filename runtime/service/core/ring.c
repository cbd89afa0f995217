/*
 * The OS can change any byte of the ring at any moment, and reads all of it. So:
 *
 * - No offset, size or sequence number is taken from the ring.
 * - The result and the bytes that come in are read once, and os.c checks the copies.
 * - Nothing goes in but what `call_out` would have shown.
 */
#include "core/ring.h"

#include <minibox/ring.h>

#define HEAD ((const struct mb_ring_head *)MB_RING_ADDRESS)
#define SLOT ((char *)MB_RING_ADDRESS + PAGE)
#define SLOT_SIZE ((MB_RING_PAGES - 1) * PAGE)

/* Looking so often takes about as long as two switches, which is what giving up costs. */
#define LOOKS 2048

static uint64_t sequence;
/* The record as it was last posted. */
static struct mb_parameter posted[MB_PARAMETERS];

bool ring_begin(void)
{
	return mb_map_shared(MB_RING_ADDRESS, MB_RING_PAGES) == MB_STATUS_OK;
}

static bool has_bytes(const struct mb_parameter *parameter)
{
	return parameter->kind > MB_KIND_INTEGER;
}

static void post(const struct mb_descriptor *call)
{
	struct mb_call_record *record = (struct mb_call_record *)SLOT;
	uint64_t end = sizeof(*record);

	for (size_t i = 0; i < MB_PARAMETERS; i++) {
		const struct mb_parameter *parameter = &call->parameters[i];

		posted[i] = *parameter;
		if (!has_bytes(parameter))
			continue;
		require(parameter->size <= SLOT_SIZE - end);
		if (parameter->kind != MB_KIND_IN)
			memcpy(SLOT + end, (const void *)parameter->value, parameter->size);
		posted[i].value = end;
		end += (parameter->size + MB_PARAMETER_ALIGNMENT - 1) & -MB_PARAMETER_ALIGNMENT;
	}
	memcpy(record->parameters, posted, sizeof(posted));
	record->number = call->number;
	__atomic_store_n(&record->sequence, ++sequence, __ATOMIC_RELEASE);
}

static bool is_answered(void)
{
	return __atomic_load_n(&HEAD->answered, __ATOMIC_ACQUIRE) == sequence;
}

static bool is_answered_soon(void)
{
	for (unsigned int looks = 0; looks < LOOKS; looks++) {
		if (is_answered())
			return true;
		if (!__atomic_load_n(&HEAD->listening, __ATOMIC_RELAXED))
			break;
		__builtin_ia32_pause();
	}
	return false;
}

uint64_t ring_call(const struct mb_descriptor *call)
{
	static const struct mb_descriptor bell = { .number = MB_RING_BELL };
	uint64_t unused;

	post(call);
	if (!is_answered_soon()) {
		must(mb_call_out((uintptr_t)&bell, &unused));
		if (!is_answered())
			end_box(MB_ENDING_BAD_RESULT, call->number);
	}
	return __atomic_load_n(&HEAD->result, __ATOMIC_RELAXED);
}

void ring_take_reply(const struct mb_descriptor *call)
{
	for (size_t i = 0; i < MB_PARAMETERS && call->parameters[i].kind; i++) {
		const struct mb_parameter *parameter = &call->parameters[i];

		if (has_bytes(parameter) && parameter->kind != MB_KIND_OUT)
			memcpy((void *)parameter->value, SLOT + posted[i].value, parameter->size);
	}
}
