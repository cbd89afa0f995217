/*
 * The state of every physical page, and all its transitions.
 *
 * - A frame has one owner. The old owner has lost it, on every CPU and device, before its contents
 *   are scrubbed, copied or measured; the new owner gets it only afterwards.
 * - Each frame of an MIEE is on the one queue that its state names. Queues are circular lists
 *   through the frame table, so nothing here allocates.
 * - `marked` is false between calls.
 */
#include "frames.h"

#include <string.h>

#include "platform.h"

struct frame_table frame_table;

static uint32_t number_of(struct paddr frame)
{
	return (uint32_t)(frame.value / MB_PAGE_SIZE);
}

static struct paddr frame_at(uint32_t number)
{
	return (struct paddr){ number * MB_PAGE_SIZE };
}

static struct core_frame *record_of(struct paddr frame)
{
	return &frame_table.records[number_of(frame)];
}

static void mark_absent(uint64_t number, uint64_t end)
{
	if (end < number || end > frame_table.count)
		platform_panic("the RAM ranges are out of order, or pass the frame table");
	for (; number < end; number++)
		frame_table.records[number].state = FRAME_ABSENT;
}

void frames_boot(const struct core_boot *boot)
{
	uint64_t end = 0;

	if (boot->frame_count > UINT32_MAX)
		platform_panic("there is more RAM than the frame table can number");
	frame_table = (struct frame_table){ boot->frames, boot->frame_count };
	for (size_t i = 0; i < boot->ram_count; i++) {
		uint64_t start = boot->ram[i].start.value / MB_PAGE_SIZE;

		mark_absent(end, start);
		end = start + boot->ram[i].pages;
	}
	mark_absent(end, frame_table.count);
}

/* Returns whether any of them was marked before. */
static bool set_marks(struct frames frames, bool marked)
{
	bool seen = false;

	for (size_t i = 0; i < frames.count; i++) {
		seen |= record_of(frames.at[i])->marked;
		record_of(frames.at[i])->marked = marked;
	}
	return seen;
}

bool frames_repeat(struct frames frames)
{
	bool repeat = set_marks(frames, true);

	set_marks(frames, false);
	return repeat;
}

bool frames_overlap(struct frames some, struct frames others)
{
	bool overlap;

	set_marks(some, true);
	overlap = set_marks(others, false);
	set_marks(some, false);
	return overlap;
}

static struct frame_queue *queue_of(struct holding *holding, enum frame_state state)
{
	return state == FRAME_SPARE ? &holding->spare : &holding->used;
}

static void dequeue(struct frame_queue *queue, uint32_t number)
{
	struct core_frame *records = frame_table.records;

	records[records[number].previous].next = records[number].next;
	records[records[number].next].previous = records[number].previous;
	if (queue->first == number)
		queue->first = records[number].next;
	queue->count--;
}

static void enqueue(struct frame_queue *queue, uint32_t number)
{
	struct core_frame *records = frame_table.records;

	if (queue->count++ == 0) {
		queue->first = number;
		records[number].previous = number;
	}
	records[number].previous = records[queue->first].previous;
	records[number].next = queue->first;
	records[records[number].previous].next = number;
	records[queue->first].previous = number;
}

static void set_state(struct holding *holding, struct paddr frame, enum frame_state state)
{
	struct core_frame *record = record_of(frame);

	if (record->state != FRAME_OS)
		dequeue(queue_of(holding, record->state), number_of(frame));
	record->state = (uint8_t)state;
	record->slot = (uint8_t)holding->slot;
	if (state != FRAME_OS)
		enqueue(queue_of(holding, state), number_of(frame));
}

static void set_states(struct holding *holding, struct frames frames, enum frame_state state)
{
	for (size_t i = 0; i < frames.count; i++)
		set_state(holding, frames.at[i], state);
}

/* Whether the port keeps the MIEE's contents of this frame apart from the OS's. */
static bool kept_apart(const struct holding *holding, struct paddr frame)
{
	return platform_bytes(holding->slot, frame) != platform_bytes(DOMAIN_OS, frame);
}

static void take_from_os(struct frames frames)
{
	platform_revoke(DOMAIN_OS, frames);
	platform_flush(DOMAIN_OS, frames, false);
}

static void flush_and_scrub(const struct holding *holding, struct frames frames)
{
	platform_flush(holding->slot, frames, true);
	platform_scrub(holding->slot, frames);
}

void frames_donate(struct holding *holding, struct frames frames)
{
	take_from_os(frames);
	platform_scrub(holding->slot, frames);
	set_states(holding, frames, FRAME_SPARE);
	platform_grant(holding->slot, frames);
}

void frames_load(struct holding *holding, struct frames frames)
{
	take_from_os(frames);
	for (size_t i = 0; i < frames.count; i++) {
		if (kept_apart(holding, frames.at[i]))
			memcpy(platform_bytes(holding->slot, frames.at[i]),
			       platform_bytes(DOMAIN_OS, frames.at[i]), MB_PAGE_SIZE);
	}
	platform_grant(holding->slot, frames);
}

void frames_use_loaded(struct holding *holding, struct paddr frame)
{
	set_state(holding, frame, FRAME_DATA);
}

struct paddr frames_use_spare(struct holding *holding, enum frame_state state)
{
	struct paddr frame = frame_at(holding->spare.first);

	if (holding->spare.count == 0)
		platform_panic("a hypercall took more frames than it had checked for");
	set_state(holding, frame, state);
	return frame;
}

void frames_retire(struct holding *holding, struct frames frames)
{
	flush_and_scrub(holding, frames);
	set_states(holding, frames, FRAME_SPARE);
}

void frames_release(struct holding *holding, struct frames frames)
{
	platform_revoke(holding->slot, frames);
	flush_and_scrub(holding, frames);
	if (kept_apart(holding, frames.at[0]))
		platform_scrub(DOMAIN_OS, frames);
	set_states(holding, frames, FRAME_OS);
	platform_grant(DOMAIN_OS, frames);
}

/* Append the queue's frames to a batch that has `count`, while there is room. */
static size_t gather(const struct frame_queue *queue, struct paddr *batch, size_t count)
{
	uint32_t number = queue->first;

	for (uint32_t i = 0; i < queue->count && count < MB_BATCH_PAGES; i++) {
		batch[count++] = frame_at(number);
		number = frame_table.records[number].next;
	}
	return count;
}

void frames_release_batch(struct holding *holding)
{
	struct paddr batch[MB_BATCH_PAGES];
	size_t count = gather(&holding->used, batch, gather(&holding->spare, batch, 0));

	if (count > 0)
		frames_release(holding, (struct frames){ batch, count });
}
