/* All that the core knows besides the frame table and the secrets. The platform's lock guards it.
 */
#ifndef CORE_STATE_H
#define CORE_STATE_H

#include "crypto.h"
#include "shared.h"
#include "space.h"

enum miee_state {
	MIEE_FREE = 0,
	MIEE_BUILDING,
	MIEE_READY,
	MIEE_RUNNING,
	MIEE_PREEMPTED,
	/* It waits for a reply. */
	MIEE_CALLING,
	/* It never runs again, and its tables are never walked again. It may still hold frames. */
	MIEE_ENDED,
};

/* A call that the MIEE made, as the core saved it. */
struct pending_call {
	uint64_t sequence;
	struct mb_descriptor descriptor;
	/* Bit n is set if parameter n has bytes that go out, or that come in; they are at offset n.
	 */
	unsigned going_out;
	unsigned coming_in;
	uint64_t offsets[MB_PARAMETERS];
	/* Of the record and the parameters' bytes together. */
	uint64_t size;
};

struct miee {
	enum miee_state state;
	uint64_t handle[2];
	uint64_t tag;
	struct paddr creator;
	uint64_t slice_ns;

	struct holding holding;
	struct space space;
	struct sharing sharing;

	struct crypto_hash measurement;
	struct mb_config config;
	uint8_t pcrs[MB_PCRS][MB_DIGEST_SIZE];
	struct mb_anchor_name leases[MB_ANCHOR_LEASES];
	unsigned lease_count;

	/* While it is not running; then they are its CPU's. */
	struct mb_registers registers;
	bool in_upcall;
	uint64_t alarm_ns;
	struct pending_call call;

	/* While it is running. These frames are lent: they stay the OS's, but cannot be given. */
	struct core_cpu *cpu;
	struct paddr buffer[MB_BUFFER_PAGES];
	uint64_t buffer_pages;
};

extern struct core_state {
	bool booted;
	uint32_t features;
	bool token_taken;
	uint64_t token[2];
	uint64_t latest_ns;
	struct paddr shared_window;
	const struct core_anchor_store *anchors;
	struct miee slots[MB_SLOTS];
} core_state;

/* Above zero, and never less than before. */
uint64_t state_clock_ns(void);

/* End an MIEE and its leases, stopping it first if another CPU runs it. */
void state_end(struct miee *miee);

/* End it and release a batch of its frames; after the last, free the slot. Returns those left. */
uint64_t state_dismantle(struct miee *miee);

#endif
