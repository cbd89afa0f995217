/*
 * The program must not be able to tell that bytes were read early. It could if it saw them after
 * something newer, so:
 *  - There is one window. Any news from outside closes it, a read of another file too.
 *  - The end of the file is never remembered: the OS is asked for what the window lacks.
 *  - A window serves only so many reads, so a program that polls a file sees it change.
 *
 * The window is a few times as large as what has been read in order since the last news, which
 * bounds the bytes that are read in vain.
 */
#include "files/read_ahead.h"

#include "core/os.h"
#include "memory/heap.h"

#define WINDOW_READS 4096
#define GROWTH 4
/* Above this, a window would not hold two reads. */
#define LARGE_READ (MB_IO_SIZE / 2)

static struct {
	const struct file *file;
	uint64_t news;
	/* Where the last read ended, and how many bytes in a row led there. */
	uint64_t next_offset, streak;
	uint64_t offset, size;
	unsigned int reads_left;
	char *bytes;
} window;

void read_ahead_forget(const struct inode *inode)
{
	/* Closing the file is news, so a current window's file still exists. */
	if (window.news == os_news && window.file && window.file->inode == inode)
		window.file = NULL;
}

static size_t take(char *buffer, size_t size, uint64_t offset)
{
	const uint64_t skipped = offset - window.offset;

	if (skipped >= window.size || window.reads_left == 0)
		return 0;
	window.reads_left--;
	size = min(size, window.size - skipped);
	memcpy(buffer, window.bytes + skipped, size);
	return size;
}

static int64_t fetch(char *buffer, size_t size, uint64_t offset)
{
	const uint64_t ahead = min(min(GROWTH * window.streak, MB_IO_SIZE), INT64_MAX - offset);
	const uint32_t handle = window.file->outside.handle;

	window.size = 0;
	if (size > LARGE_READ || size >= ahead)
		return os_read(handle, buffer, size, offset);
	if (!window.bytes)
		window.bytes = heap_allocate(MB_IO_SIZE);

	const int64_t count = os_read(handle, window.bytes, ahead, offset);

	/* The error, or a policy's refusal, may concern bytes that the program did not ask for. */
	if (count < 0)
		return os_read(handle, buffer, size, offset);
	window.offset = offset;
	window.size = count;
	window.reads_left = WINDOW_READS;
	return take(buffer, size, offset);
}

int64_t read_ahead_read(const struct file *file, char *buffer, size_t size, uint64_t offset)
{
	if (size == 0)
		return 0;
	if (window.file != file || window.news != os_news) {
		window.file = file;
		window.size = window.streak = 0;
	}
	if (offset != window.next_offset)
		window.streak = 0;

	size_t done = take(buffer, size, offset);

	if (done < size) {
		const int64_t count = fetch(buffer + done, size - done, offset + done);

		if (count < 0 && done == 0)
			return count;
		done += count < 0 ? 0 : count;
	}
	window.news = os_news;
	window.next_offset = offset + done;
	window.streak += done;
	return done;
}
