/* The hypercalls that say who may have an MIEE, and that make and unmake one. */
#include "hypercall.h"
#include "platform.h"
#include "re_memory.h"

/* In constant time, as tokens and handles are secrets. */
static bool same_secret(const uint64_t *one, const uint64_t *other)
{
	return ((one[0] ^ other[0]) | (one[1] ^ other[1])) == 0;
}

enum mb_status hypercall_check_token(const uint64_t *token)
{
	if (!core_state.token_taken || !same_secret(token, core_state.token))
		return MB_STATUS_BAD_TOKEN;
	return MB_STATUS_OK;
}

static enum mb_status find(struct hypercall *call, const uint64_t *handle)
{
	for (unsigned slot = 0; slot < MB_SLOTS; slot++) {
		struct miee *miee = &core_state.slots[slot];

		if (miee->state == MIEE_FREE || !same_secret(handle, miee->handle))
			continue;
		if (miee->creator.value != re_root(call->caller).value)
			return MB_STATUS_WRONG_PROCESS;
		call->miee = miee;
		return MB_STATUS_OK;
	}
	return MB_STATUS_BAD_HANDLE;
}

enum mb_status hypercall_find_living(struct hypercall *call, const uint64_t *handle)
{
	REQUIRE(find(call, handle));
	return call->miee->state == MIEE_ENDED ? MB_STATUS_ENDED : MB_STATUS_OK;
}

enum mb_status hypercall_info(struct hypercall *call)
{
	call->results.info.version = MB_ABI_VERSION;
	call->results.info.features = core_state.features;
	return MB_STATUS_OK;
}

enum mb_status hypercall_claim_token(struct hypercall *call)
{
	if (core_state.token_taken)
		return MB_STATUS_TOKEN_TAKEN;

	crypto_random(core_state.token, sizeof(core_state.token));
	core_state.token_taken = true;
	call->results.claim_token.token[0] = core_state.token[0];
	call->results.claim_token.token[1] = core_state.token[1];
	return MB_STATUS_OK;
}

enum mb_status hypercall_create(struct hypercall *call)
{
	const __auto_type given = &call->arguments.create;
	unsigned slot = 0;
	struct miee *miee;

	REQUIRE(hypercall_check_token(given->token));
	if (given->priority < 1 || given->priority > MB_PRIORITY_MAX)
		return MB_STATUS_BAD_PRIORITY;
	while (slot < MB_SLOTS && core_state.slots[slot].state != MIEE_FREE)
		slot++;
	if (slot == MB_SLOTS || !platform_miee_create(slot))
		return MB_STATUS_NO_SLOT;

	/* A free slot holds zeros. */
	miee = &core_state.slots[slot];
	miee->state = MIEE_BUILDING;
	miee->tag = given->tag;
	miee->creator = re_root(call->caller);
	miee->slice_ns = given->priority * MB_SLICE_UNIT_NS;
	miee->holding.slot = slot;
	miee->space.holding = &miee->holding;
	crypto_hash_begin(&miee->measurement);
	crypto_random(miee->handle, sizeof(miee->handle));
	call->results.create.handle[0] = miee->handle[0];
	call->results.create.handle[1] = miee->handle[1];
	return MB_STATUS_OK;
}

static enum mb_status dismantle(struct miee *miee, uint64_t *remaining)
{
	if (miee->state == MIEE_RUNNING)
		return MB_STATUS_BUSY;
	*remaining = state_dismantle(miee);
	return MB_STATUS_OK;
}

enum mb_status hypercall_destroy(struct hypercall *call)
{
	REQUIRE(find(call, call->arguments.destroy.handle));
	return dismantle(call->miee, &call->results.destroy.remaining);
}

enum mb_status hypercall_reap(struct hypercall *call)
{
	REQUIRE(hypercall_check_token(call->arguments.reap.token));
	for (unsigned slot = 0; slot < MB_SLOTS; slot++) {
		struct miee *miee = &core_state.slots[slot];

		if (miee->state != MIEE_FREE && miee->tag == call->arguments.reap.tag)
			return dismantle(miee, &call->results.reap.remaining);
	}
	return MB_STATUS_NO_SUCH_MIEE;
}

enum mb_status hypercall_survey(struct hypercall *call)
{
	uint64_t slot = call->arguments.survey.slot;

	REQUIRE(hypercall_check_token(call->arguments.survey.token));
	if (slot >= MB_SLOTS || core_state.slots[slot].state == MIEE_FREE)
		return MB_STATUS_NO_SUCH_MIEE;
	call->results.survey.tag = core_state.slots[slot].tag;
	call->results.survey.pages = holding_pages(&core_state.slots[slot].holding);
	return MB_STATUS_OK;
}
