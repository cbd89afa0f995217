/*
 * The OS cannot share a page with the program, so a shared mapping holds copies. A copy is
 * read-only until the program writes to it. It is then the only one in the process, and goes back
 * to the file before anything else in the process looks there, and in any case soon.
 */
#include "memory/shared.h"

#include "files/place.h"
#include "files/write_behind.h"
#include "memory/pages.h"
#include "process/timers.h"
#include "signals/signals.h"

#define WRITE_BACK_DELAY (100 * MILLISECOND)

union page_set written_pages;

static void settle_all(struct timer *timer)
{
	(void)timer;
	shared_settle(0, MB_PROGRAM_END);
	write_behind_flush();
}

bool shared_allow_writing(const struct mapping *mapping, uint64_t start, uint64_t end)
{
	static struct timer timer = { .expire = settle_all };

	start = page_set_find(&written_pages, start, end, false);
	if (!mapping_writes_file(mapping) || !(mapping->backing.protection & PROT_WRITE) ||
	    start == end)
		return false;
	page_set_change(&written_pages, start, end, true);
	pages_refresh_file(mapping->backing.file->inode, mapping_offset_at(mapping, start),
			   mapping_offset_at(mapping, end));
	for (uint64_t size; (size = page_set_next_run(&written_pages, &start, end)); start += size)
		must(mb_protect(start, size / PAGE, MB_PERMISSION_READ | MB_PERMISSION_WRITE));
	if (!timer_is_running(&timer))
		timer_start(&timer, time_after(WRITE_BACK_DELAY));
	return true;
}

/* What lies past the end of the file is not part of it. */
static int64_t write_out(struct file *file, const char *bytes, size_t size, uint64_t offset)
{
	const bool appends = file->flags & O_APPEND;
	struct mb_stat stat;
	int64_t count = file_stat(file, &stat);

	if (count || (count = file_set_append(file, false)))
		return count;
	size = min(size, stat.size - min(offset, stat.size));
	for (size_t done = 0; done < size && count >= 0; done += count) {
		count = file->operations->write(file, bytes + done, min(size - done, MB_IO_SIZE),
						offset + done);
		count = count ? count : -EIO;
	}
	file_set_append(file, appends);
	return count < 0 ? count : 0;
}

int64_t shared_write_back(uint64_t start, uint64_t end)
{
	int64_t result = 0;

	for (uint64_t size; (size = page_set_next_run(&written_pages, &start, end));
	     start += size) {
		const struct mapping *mapping = mapping_at(start);

		size = min(size, mapping->range.end - start);
		const int64_t error = write_out(mapping->backing.file, (const char *)start, size,
						mapping_offset_at(mapping, start));

		result = error ? error : result;
		page_set_change(&written_pages, start, start + size, false);
		must(mb_protect(start, size / PAGE, MB_PERMISSION_READ));
	}
	return result;
}

void shared_settle(uint64_t start, uint64_t end)
{
	if (shared_write_back(start, end))
		signal_send(NULL, &(siginfo_t){ .si_signo = SIGBUS, .si_code = BUS_OBJERR });
}

void shared_settle_file(const struct inode *inode, uint64_t from, uint64_t to)
{
	uint64_t start, end;

	for (const struct mapping *at = inode->mappings; at; at = at->next_of_inode)
		if (mapping_writes_file(at) && mapping_shows(at, from, to, &start, &end))
			shared_settle(start, end);
}
