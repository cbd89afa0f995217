/*
 * A present page has the protection of its mapping, but for shared.c's. So a fault on an absent
 * page calls for the page, and a fault on a present one is the program's mistake.
 *
 * A fault is costly, so one next to a run of present pages brings in as many again. Memory that is
 * touched in order then faults ever more rarely, while a lone touch costs a single page.
 */
#include "memory/pages.h"

#include "files/file.h"
#include "memory/direct.h"
#include "memory/image.h"
#include "memory/shared.h"
#include "memory/supply.h"
#include "trusted/trusted.h"

/* A prime, so that a regular stride soon misses the edge of a batch and ends the guessing. */
#define GUESS_PAGES 251UL
#define FILE_GUESS_PAGES 16
#define BATCH_BYTES (MB_BATCH_PAGES * PAGE)
#define READ_WRITE (MB_PERMISSION_READ | MB_PERMISSION_WRITE)

union page_set present_pages;

/* What `map` and `protect` can give. As on any x86, every access allows reading. */
static uint64_t data_permissions(const struct mapping *mapping, int protection)
{
	if (protection & PROT_WRITE && !mapping_writes_file(mapping))
		return READ_WRITE;
	return protection ? MB_PERMISSION_READ : 0;
}

/* How many bytes just below the page, up to `most`, are in this state. */
static uint64_t run_below(const struct mapping *mapping, uint64_t page, uint64_t most, bool present)
{
	uint64_t size = 0;

	most = min(most, page - mapping->range.start);
	while (size < most && page_set_has(&present_pages, page - size - PAGE) == present)
		size += PAGE;
	return size;
}

/* The same from the page up. */
static uint64_t run_from(const struct mapping *mapping, uint64_t page, uint64_t most, bool present)
{
	return page_set_find(&present_pages, page, min(page + most, mapping->range.end), !present) -
	       page;
}

/* Fills writable pages from their file. Returns how many bytes of whole pages have a source. */
static uint64_t read_in(const struct mapping *mapping, uint64_t start, uint64_t size)
{
	struct file *file = mapping->backing.file;
	uint64_t done = 0;

	shared_settle_file(file->inode, mapping_offset_at(mapping, start),
			   mapping_offset_at(mapping, start + size));
	while (done < size) {
		const size_t wanted = min(size - done, MB_IO_SIZE);
		const int64_t count =
			file->operations->read(file, (void *)(start + done), wanted,
					       mapping_offset_at(mapping, start + done));

		if (count < 0)
			break;
		done += count;
		if ((size_t)count < wanted)
			break;
	}
	return page_up(done);
}

int64_t pages_leaf(const struct mapping *mapping, uint64_t page)
{
	const uint64_t offset = mapping_offset_at(mapping, page);

	if (mapping->backing.source == SOURCE_FILE)
		return trusted_leaf(mapping->backing.file, offset);
	return mapping->backing.source == SOURCE_IMAGE ? image_leaf(offset) : -1;
}

/* Returns how many bytes from `start` on became present. The pages are mapped and writable. */
static uint64_t fill_from_file(const struct mapping *mapping, uint64_t start, uint64_t size)
{
	const uint64_t permissions = data_permissions(mapping, mapping->backing.protection);
	const uint64_t filled = read_in(mapping, start, size);

	if (filled < size)
		supply_unmap(start + filled, (size - filled) / PAGE);
	if (filled > 0 && permissions != READ_WRITE)
		must(mb_protect(start, filled / PAGE, permissions));
	if (!(mapping->backing.protection & PROT_EXEC))
		return filled;
	/* A loader may map all of a library as it does the code. The rest stays data. */
	for (uint64_t page = start; page < start + filled; page += PAGE)
		if (pages_leaf(mapping, page) >= 0)
			require(image_make_code(page, pages_leaf(mapping, page)));
	return filled;
}

/* How far ahead it is safe and worthwhile to bring pages in. */
static uint64_t guess(const struct mapping *mapping, uint64_t run)
{
	if (mapping->backing.source != SOURCE_FILE)
		return run;
	/* A private copy is fixed once it is made, and would miss the program's later writes. */
	if (mapping->backing.dirty && run < FILE_GUESS_PAGES * PAGE)
		return 0;
	return max(run, FILE_GUESS_PAGES * PAGE);
}

bool pages_populate(const struct mapping *mapping, uint64_t page, uint64_t wanted_end)
{
	const bool from_file = mapping->backing.source == SOURCE_FILE;
	const uint64_t permissions =
		from_file ? READ_WRITE : data_permissions(mapping, mapping->backing.protection);
	const uint64_t below = run_below(mapping, page, GUESS_PAGES * PAGE, true);
	const uint64_t above = run_from(mapping, page + PAGE, GUESS_PAGES * PAGE, true);
	const uint64_t most = min(max(wanted_end - page, guess(mapping, below)), BATCH_BYTES);
	uint64_t start = page, size = run_from(mapping, page, most, false);

	/* Stacks grow down. */
	if (above > below && !from_file) {
		start -= run_below(mapping, page, above - PAGE, false);
		size += page - start;
	}
	if (size == PAGE || !supply_try_map(start, size / PAGE, permissions)) {
		start = page;
		size = PAGE;
		supply_map(start, 1, permissions);
	}
	if (from_file)
		size = fill_from_file(mapping, start, size);
	page_set_change(&present_pages, start, start + size, true);
	return size > 0;
}

/* Before pages are dropped, protected or moved, they must be as their mapping says. */
static void settle(uint64_t start, uint64_t end)
{
	shared_settle(start, end);
	direct_undo(start, end);
}

void pages_drop(uint64_t start, uint64_t end)
{
	settle(start, end);
	for (uint64_t size; (size = page_set_next_run(&present_pages, &start, end));
	     start += size) {
		supply_unmap(start, size / PAGE);
		page_set_change(&present_pages, start, start + size, false);
	}
	supply_trim();
}

static void protect_data(const struct mapping *mapping, uint64_t end, int protection)
{
	uint64_t start = mapping->range.start;

	for (uint64_t size; (size = page_set_next_run(&present_pages, &start, end)); start += size)
		must(mb_protect(start, size / PAGE, data_permissions(mapping, protection)));
}

bool pages_protect(const struct mapping *mapping, int protection)
{
	const uint64_t start = mapping->range.start, end = mapping->range.end;

	settle(start, end);
	if (!(protection & PROT_EXEC)) {
		protect_data(mapping, end, protection);
		return true;
	}
	if (mapping->backing.protection & PROT_EXEC)
		return true;
	for (uint64_t page = start; page < end; page += PAGE) {
		const int64_t leaf = pages_leaf(mapping, page);

		if (leaf < 0 ||
		    (page_set_has(&present_pages, page) && !image_make_code(page, leaf))) {
			protect_data(mapping, page, mapping->backing.protection);
			return false;
		}
	}
	return true;
}

void pages_move(uint64_t start, uint64_t end, uint64_t target)
{
	const uint64_t distance = target - start;

	settle(start, end);
	for (uint64_t size; (size = page_set_next_run(&present_pages, &start, end));
	     start += size) {
		supply_move(start, start + distance, size / PAGE);
		page_set_change(&present_pages, start, start + size, false);
		page_set_change(&present_pages, start + distance, start + distance + size, true);
	}
}

void pages_refresh_file(const struct inode *inode, uint64_t from, uint64_t to)
{
	uint64_t start, end;

	for (const struct mapping *at = inode->mappings; at; at = at->next_of_inode) {
		if (at->backing.dirty || !mapping_shows(at, from, to, &start, &end))
			continue;
		/* Those that the program has written are newer than the file. */
		while ((start = page_set_find(&written_pages, start, end, false)) < end) {
			const uint64_t stop = page_set_find(&written_pages, start, end, true);

			pages_drop(start, stop);
			start = stop;
		}
	}
}

void pages_truncate_file(const struct inode *inode, uint64_t size)
{
	uint64_t start, end;

	for (const struct mapping *at = inode->mappings; at; at = at->next_of_inode)
		if (mapping_shows(at, at->backing.dirty ? page_up(size) : size, UINT64_MAX, &start,
				  &end))
			pages_drop(start, end);
}
