/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A page is an MIEE's from the `add` or `donate` that gives it, until it is reclaimed or given to
 * another, or the MIEE is destroyed. Only calls that the monitor accepted count. A page is
 * shared for as long as a call lasts whose caller maps it where an earlier `share` said.
 */
#include "probe.h"
#include "witness.h"

#include <stdatomic.h>
#include <sys/mman.h>

/* 2 TiB. The host backs only the part of the table that is used. */
#define FRAME_LIMIT (1UL << 29)

struct miee {
	miee_id id;
	uint64_t handle[2];
	uint64_t tag;
	uint64_t shared_source;
	uint64_t shared_pages;
};

/* A hypercall that has not been answered yet. */
struct call {
	struct words words;
	miee_id miee;
	uint64_t frames[MB_BATCH_PAGES];
	size_t frame_count;
	uint64_t shared[MB_SHARED_PAGES];
	size_t shared_count;
};

/* By frame number. Audits read it without the lock. */
static _Atomic miee_id *owners;

static GMutex lock;
static GArray *living;
static miee_id last_id;
static struct call *calls;
static unsigned call_count;

bool owners_create(unsigned vcpus)
{
	owners = mmap(NULL, FRAME_LIMIT * sizeof(*owners), PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	living = g_array_new(false, false, sizeof(struct miee));
	calls = g_new0(struct call, vcpus);
	call_count = vcpus;
	return owners != MAP_FAILED;
}

static _Atomic miee_id *owner_of(uint64_t frame)
{
	return frame / MB_PAGE_SIZE < FRAME_LIMIT ? &owners[frame / MB_PAGE_SIZE] : NULL;
}

static struct miee *living_at(guint index)
{
	return &g_array_index(living, struct miee, index);
}

static miee_id find_handle(const uint64_t *handle)
{
	for (guint i = 0; i < living->len; i++) {
		if (living_at(i)->handle[0] == handle[0] && living_at(i)->handle[1] == handle[1])
			return living_at(i)->id;
	}
	return NO_MIEE;
}

/* Which of several MIEEs with one tag is reaped depends on their slots, which no answer shows. */
static miee_id find_only_tag(uint64_t tag)
{
	miee_id found = NO_MIEE;

	for (guint i = 0; i < living->len; i++) {
		if (living_at(i)->tag != tag)
			continue;
		if (found != NO_MIEE)
			return NO_MIEE;
		found = living_at(i)->id;
	}
	return found;
}

/* Its entries among the owners may stay, as no handle leads to its number any more. */
static void forget(miee_id id)
{
	for (guint i = 0; i < living->len; i++) {
		if (living_at(i)->id == id) {
			g_array_remove_index_fast(living, i);
			return;
		}
	}
}

/* The pages are looked up before the call, while they and their tables are surely the OS's. */
static void look_up(struct call *call, uint64_t source, uint64_t pages)
{
	call->frame_count = pages <= MB_BATCH_PAGES ? pages : 0;
	for (size_t i = 0; i < call->frame_count; i++)
		call->frames[i] = minibox_probe_tables(source + i * MB_PAGE_SIZE);
}

static struct miee *find_id(miee_id id)
{
	for (guint i = 0; i < living->len; i++) {
		if (living_at(i)->id == id)
			return living_at(i);
	}
	return NULL;
}

static void look_up_shared(struct call *call)
{
	const struct miee *miee = find_id(call->miee);

	call->shared_count = miee ? MIN(miee->shared_pages, MB_SHARED_PAGES) : 0;
	for (size_t i = 0; i < call->shared_count; i++)
		call->shared[i] = minibox_probe_tables(miee->shared_source + i * MB_PAGE_SIZE);
}

miee_id owners_see_call(unsigned vcpu, const struct words *words)
{
	struct call *call = &calls[vcpu];

	g_mutex_lock(&lock);
	call->words = *words;
	call->miee = find_handle(words->at);
	call->frame_count = 0;
	look_up_shared(call);
	if (words->rax == MB_HYPERCALL_DONATE || words->rax == MB_HYPERCALL_RECLAIM)
		look_up(call, words->at[2], words->at[3]);
	else if (words->rax == MB_HYPERCALL_ADD)
		look_up(call, words->at[2], words->at[4]);
	g_mutex_unlock(&lock);
	return call->miee;
}

static void hand_over(const struct call *call, miee_id to)
{
	for (size_t i = 0; i < call->frame_count; i++) {
		_Atomic miee_id *owner = owner_of(call->frames[i]);

		if (owner)
			*owner = to;
	}
}

static void apply(const struct call *call, const struct words *answer)
{
	switch (call->words.rax) {
	case MB_HYPERCALL_CLAIM_TOKEN:
		/* The machine has been reset. */
		g_array_set_size(living, 0);
		break;
	case MB_HYPERCALL_CREATE: {
		struct miee miee = { .id = ++last_id,
				     .handle = { answer->at[0], answer->at[1] },
				     .tag = call->words.at[3] };

		g_array_append_val(living, miee);
		break;
	}
	case MB_HYPERCALL_DONATE:
	case MB_HYPERCALL_ADD:
		hand_over(call, call->miee);
		break;
	case MB_HYPERCALL_RECLAIM:
		hand_over(call, NO_MIEE);
		break;
	case MB_HYPERCALL_SHARE: {
		struct miee *miee = find_id(call->miee);

		if (miee) {
			miee->shared_source = call->words.at[2];
			miee->shared_pages = call->words.at[3];
		}
		break;
	}
	case MB_HYPERCALL_DESTROY:
		forget(call->miee);
		break;
	case MB_HYPERCALL_REAP:
		forget(find_only_tag(call->words.at[2]));
		break;
	default:
		break;
	}
}

void owners_see_answer(unsigned vcpu, const struct words *answer)
{
	g_mutex_lock(&lock);
	if (answer->rax == MB_STATUS_OK)
		apply(&calls[vcpu], answer);
	calls[vcpu].frame_count = 0;
	g_mutex_unlock(&lock);
}

static bool owned(miee_id miee, uint64_t frame)
{
	_Atomic miee_id *owner = owner_of(frame);

	return owner && *owner == miee;
}

/* A running MIEE can use a donated page before the donor's vCPU has shown the answer. */
static bool being_donated(miee_id miee, uint64_t frame)
{
	for (const struct call *call = calls; call < calls + call_count; call++) {
		if (call->words.rax != MB_HYPERCALL_DONATE || call->miee != miee)
			continue;
		for (size_t i = 0; i < call->frame_count; i++) {
			if (call->frames[i] == frame)
				return true;
		}
	}
	return false;
}

bool owners_allow(miee_id miee, uint64_t frame)
{
	if (miee == NO_MIEE)
		return false;
	if (owned(miee, frame))
		return true;
	g_mutex_lock(&lock);
	bool allowed = owned(miee, frame) || being_donated(miee, frame);

	g_mutex_unlock(&lock);
	return allowed;
}

/* Only this vCPU writes its call, so no lock is needed. */
bool owners_share(unsigned vcpu, uint64_t frame)
{
	for (size_t i = 0; i < calls[vcpu].shared_count; i++) {
		if (calls[vcpu].shared[i] == frame)
			return true;
	}
	return false;
}
