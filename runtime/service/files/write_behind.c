/*
 * Only a file's times may show that a write was held back, so:
 *  - Held writes go out in order, before any other OS call. A program that only computes still
 *    makes one when it looks for signals. A box that is killed thus seems to have died earlier.
 *  - Only a write that has no reason to fail is held: it is one of a burst, the file has just taken
 *    another, and its file system has ample room.
 *  - If it fails all the same, the box ends there. Telling a later call, as NFS does, would let the
 *    program act on a write that never happened.
 */
#include "files/write_behind.h"

#include "core/os.h"
#include "memory/heap.h"
#include "process/time.h"

/* A burst gains one for each write, and loses more for each other OS call. */
#define BURST_FROM 16
#define BURST_MOST 64
#define BURST_LOSS 2
/* Above this, a batch would not hold many. */
#define LARGE_WRITE (MB_IO_SIZE / 4)
#define AMPLE_ROOM (256UL << 20)
/* What is known of the room holds for a term: so many bytes, or so long. */
#define TERM_BYTES (AMPLE_ROOM / 16)
#define TERM_LENGTH SECOND
/* Every file system's limit on a file's size is above the first, and mostly near a power of two. */
#define SURE_SIZE (1UL << 30)
#define NEAR (1UL << 20)

typedef struct mb_held_write header __attribute__((aligned(1)));

static struct {
	uint64_t news, score;
} burst;

static struct {
	uint64_t number, bytes, end, next_offset;
} term;

static struct {
	char *bytes;
	size_t size;
	/* The newest write, which may still grow. */
	header *last;
} batch;

void write_behind_flush(void)
{
	const size_t size = batch.size;

	if (size == 0)
		return;
	batch.size = 0;

	const int64_t count = os_write(MB_HELD_WRITES, batch.bytes, size, 0);

	if (count != (int64_t)size)
		end_box(MB_ENDING_WRITE_LOST, count < 0 ? -count : EIO);
}

void write_behind_doubt_room(void)
{
	term.end = 0;
}

/* A write at a new place may take a block at either end. */
static void count_in_term(size_t size, uint64_t offset)
{
	const bool follows = offset == MB_NO_OFFSET || offset == term.next_offset;
	const uint64_t taken = follows ? size : size + 2 * PAGE;

	term.next_offset = offset + size;
	term.bytes += taken;
	if (term.bytes <= TERM_BYTES && time_last_read() < term.end)
		return;
	term.number++;
	term.bytes = taken;
	term.end = time_last_read() + TERM_LENGTH;
}

/* The files of /proc and /sys, whose writes are commands, never have room. */
static bool has_ample_room(uint32_t handle)
{
	const uint64_t news = os_news;
	struct mb_stat_fs statfs;
	const int64_t error = os_statfs(handle, "", 0, &statfs);

	/* The program learns nothing from this. */
	os_news = news;
	return !error && statfs.fragment_size &&
	       statfs.available_blocks >= AMPLE_ROOM / statfs.fragment_size;
}

/* How far a file surely goes, if it has taken a write at this place. */
static uint64_t reach_of(uint64_t place)
{
	return (2UL << (63 - __builtin_clzl(max(place, SURE_SIZE - 1)))) - NEAR;
}

static bool continues_last(uint32_t handle, uint64_t offset)
{
	const header *last = batch.last;

	return batch.size && last->handle == handle &&
	       offset == (last->offset == MB_NO_OFFSET ? MB_NO_OFFSET : last->offset + last->size);
}

static void hold(uint32_t handle, const void *bytes, size_t size, uint64_t offset)
{
	if (!batch.bytes)
		batch.bytes = heap_allocate(MB_IO_SIZE);
	if (batch.size + sizeof(header) + size > MB_IO_SIZE)
		write_behind_flush();
	if (!continues_last(handle, offset)) {
		batch.last = (header *)(batch.bytes + batch.size);
		*batch.last = (header){ .handle = handle, .offset = offset };
		batch.size += sizeof(header);
	}
	batch.last->size += size;
	memcpy(batch.bytes + batch.size, bytes, size);
	batch.size += size;
}

int64_t write_behind_write(struct file *file, const void *bytes, size_t size, uint64_t offset)
{
	const uint32_t handle = file->outside.handle;
	const uint64_t place = offset == MB_NO_OFFSET ? 0 : offset;

	burst.score -= min(burst.score, BURST_LOSS * (os_news - burst.news));
	burst.score += burst.score < BURST_MOST;
	burst.news = os_news;
	count_in_term(size, offset);

	const bool suits = inherited.takes_held_writes && !inherited.limits_file_size &&
			   burst.score > BURST_FROM && size <= LARGE_WRITE &&
			   !(file->flags & (O_DSYNC | O_DIRECT));
	const bool is_known = file->outside.term == term.number;

	if (suits && is_known && place < file->outside.holds_below) {
		hold(handle, bytes, size, offset);
		return size;
	}

	const int64_t count = os_write(handle, bytes, size, offset);

	if (count != (int64_t)size) {
		burst.score = 0;
		write_behind_doubt_room();
	} else if (suits && !is_known) {
		file->outside.term = term.number;
		file->outside.holds_below = has_ample_room(handle) ? reach_of(place) : 0;
	}
	return count;
}
