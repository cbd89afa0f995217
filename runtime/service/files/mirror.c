/*
 * A copy of the busy parts of one file. A program that locks a file expects other writers to lock
 * it too, and hears of them by its own next lock. So, as with NFS:
 *
 *  - The copy lasts until any news from outside, other than the file's own bytes.
 *  - The end of the file is never remembered: the OS is asked for what the copy lacks.
 *  - It outlasts only so many of the runtime's looks for signals, so a program that polls the file
 *    still sees it change.
 */
#include "files/mirror.h"

#include "core/os.h"
#include "files/read_ahead.h"
#include "memory/heap.h"
#include "signals/outside.h"

#define PART MB_IO_SIZE
#define MOST_PARTS 256
/* The copy takes at most this share of the box's memory. */
#define MEMORY_SHARE 16
/* Fetching a part costs about as much as this many small reads. */
#define CALLS_BEFORE_FETCH 3
/* They take a second. */
#define MOST_LOOKS 20

struct part {
	/* The other counts are of this copy, and mean nothing in a later one. */
	uint64_t copy;
	size_t calls, size;
	char *bytes;
};

static struct {
	const struct inode *inode;
	uint64_t copy, news, last_look;
	struct part parts[MOST_PARTS];
} mirror;

static uint64_t news_but_looks(void)
{
	return os_news - outside_signals_looks;
}

/* Closing a file is news, so a current copy's inode still exists. */
static bool is_of(const struct inode *inode)
{
	return mirror.inode == inode && mirror.news == news_but_looks();
}

/* NULL past what may be copied. */
static struct part *part_at(uint64_t offset)
{
	if (offset / PART >= min(inherited.memory_limit / MEMORY_SHARE / PART, MOST_PARTS))
		return NULL;

	struct part *part = &mirror.parts[offset / PART];

	if (part->copy != mirror.copy)
		*part = (struct part){ .copy = mirror.copy, .bytes = part->bytes };
	return part;
}

static void fetch(const struct file *file, struct part *part, uint64_t offset)
{
	if (!part->bytes)
		part->bytes = heap_allocate(PART);

	const int64_t count = os_read(file->outside.handle, part->bytes, PART, offset);

	/* An error may concern bytes that the program did not ask for. */
	part->size = count < 0 ? 0 : count;
	part->calls = 0;
}

int64_t mirror_read(const struct file *file, char *buffer, size_t size, uint64_t offset)
{
	if (!is_of(file->inode) || outside_signals_looks > mirror.last_look) {
		mirror.inode = file->inode;
		mirror.copy++;
		mirror.last_look = outside_signals_looks + MOST_LOOKS;
	}

	struct part *part = part_at(offset);
	const uint64_t skipped = offset % PART, news = os_news;
	int64_t count = size;

	if (part && skipped < part->size && size <= part->size - skipped) {
		memcpy(buffer, part->bytes + skipped, size);
	} else {
		count = read_ahead_read(file, buffer, size, offset);
		if (part && count > 0 && os_news != news && ++part->calls == CALLS_BEFORE_FETCH)
			fetch(file, part, offset - skipped);
	}
	mirror.news = news_but_looks();
	return count;
}

void mirror_write(const struct inode *inode, const char *bytes, size_t size, uint64_t offset)
{
	for (size_t step; is_of(inode) && size > 0; bytes += step, offset += step, size -= step) {
		struct part *part = part_at(offset);
		const uint64_t skipped = offset % PART;

		step = min(size, PART - skipped);
		if (part && skipped < part->size)
			memcpy(part->bytes + skipped, bytes, min(step, part->size - skipped));
	}
}

void mirror_forget(const struct inode *inode)
{
	if (is_of(inode))
		mirror.inode = NULL;
}
