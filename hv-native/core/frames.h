/* Who owns each physical page. Only frames.c changes that. */
#ifndef CORE_FRAMES_H
#define CORE_FRAMES_H

#include "core.h"

enum frame_state {
	/* Zero, so that the records of untouched RAM need no writing. */
	FRAME_OS = 0,
	/* Not the OS's RAM: the monitor's memory, a device or a hole. */
	FRAME_ABSENT,
	/* The rest belong to an MIEE. A spare frame holds zeros. */
	FRAME_SPARE,
	FRAME_TABLE,
	FRAME_DATA,
};

struct frame_queue {
	uint32_t first;
	uint32_t count;
};

/* The frames of one MIEE. */
struct holding {
	unsigned slot;
	struct frame_queue spare;
	/* Tables and data, in the order in which they were put to use. */
	struct frame_queue used;
};

/* Visible only so that the queries below are inlined: every entry asks about each buffer page. */
extern struct frame_table {
	struct core_frame *records;
	uint64_t count;
} frame_table;

static inline enum frame_state frame_state(struct paddr frame)
{
	uint64_t number = frame.value / MB_PAGE_SIZE;

	return number < frame_table.count ? frame_table.records[number].state : FRAME_ABSENT;
}

/* Only for a frame that belongs to an MIEE. */
static inline unsigned frame_slot(struct paddr frame)
{
	return frame_table.records[frame.value / MB_PAGE_SIZE].slot;
}

static inline bool frame_held(const struct holding *holding, struct paddr frame,
			      enum frame_state state)
{
	return frame_state(frame) == state && frame_slot(frame) == holding->slot;
}

static inline uint64_t holding_pages(const struct holding *holding)
{
	return (uint64_t)holding->spare.count + holding->used.count;
}

void frames_boot(const struct core_boot *boot);

/* These two take lists of RAM that may name a frame twice. */
bool frames_repeat(struct frames frames);
bool frames_overlap(struct frames some, struct frames others);

/* Transitions. The caller has checked the frames' states, so none can fail. */

/* From the OS, scrubbed, to the tail of the spare queue. */
void frames_donate(struct holding *holding, struct frames frames);

/* From the OS, with their contents. The same hypercall must pass each to frames_use_loaded. */
void frames_load(struct holding *holding, struct frames frames);
void frames_use_loaded(struct holding *holding, struct paddr frame);

/* Put the first spare frame to use as a table or as data. */
struct paddr frames_use_spare(struct holding *holding, enum frame_state state);

/* Data frames that are no longer mapped go, scrubbed, to the tail of the spare queue. */
void frames_retire(struct holding *holding, struct frames frames);

/* To the OS, scrubbed. Unless they are all spare, the MIEE must never run again. */
void frames_release(struct holding *holding, struct frames frames);
/* Release up to MB_BATCH_PAGES: the spare ones first, then the used ones. */
void frames_release_batch(struct holding *holding);

#endif
