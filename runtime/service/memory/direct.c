/*
 * The image builder has prepared a second version of each page of code that makes system calls,
 * and a page of stubs for it. Both are under the code root, so the monitor checks them as any code.
 *
 * - The stubs are no mapping of the program's. They give way to whatever it does to either page.
 * - No thread stops between its program's instruction and the runtime, so a page can be restored at
 *   any time: the upcall puts a tick off there.
 */
#include "memory/direct.h"

#include "memory/image.h"
#include "memory/pages.h"
#include "memory/supply.h"

#define VERSIONS ((const struct mb_direct_page *)BOOT->direct_pages.address)
#define EDITS(version) ((const struct mb_direct_edit *)(version)->edits.address)
#define READ_WRITE (MB_PERMISSION_READ | MB_PERMISSION_WRITE)

/* Rewriting a page costs about as much as this many calls lose by trapping. */
#define HOT_CALLS 128
#define COUNTERS 64
#define MOST_REWRITTEN 64

static uint8_t counts[COUNTERS];

static struct rewritten {
	uint64_t page;
	const struct mb_direct_page *version;
} rewritten[MOST_REWRITTEN];
static size_t rewritten_count;

#define FOR_EACH_REWRITTEN(each) \
	for (struct rewritten * (each) = rewritten; (each) < rewritten + rewritten_count; (each)++)

/* Each edit is an exclusive or, so this leads from either version to the other. */
static void switch_version(uint64_t page, const struct mb_direct_page *version, uint64_t leaf)
{
	must(mb_protect(page, 1, READ_WRITE));
	for (size_t i = 0; i < version->edits.count; i++) {
		const struct mb_direct_edit *edit = &EDITS(version)[i];

		for (size_t n = 0; n < edit->size; n++)
			((uint8_t *)page)[edit->offset + n] ^= edit->difference[n];
	}
	require(image_make_code(page, leaf));
}

static const struct mb_direct_page *version_of(uint64_t page)
{
	const struct mapping *mapping = mapping_at(page);
	const int64_t leaf = mapping ? pages_leaf(mapping, page) : -1;

	FOR_EACH_REWRITTEN (each)
		if (each->page == page)
			return NULL;
	if (leaf < 0 || !(mapping->backing.protection & PROT_EXEC) ||
	    !page_set_has(&present_pages, page))
		return NULL;
	for (size_t i = 0; i < BOOT->direct_pages.count; i++)
		if (VERSIONS[i].leaf == leaf)
			return &VERSIONS[i];
	return NULL;
}

static void rewrite(uint64_t page)
{
	const struct mb_direct_page *version = version_of(page);
	const uint64_t stubs = page + MB_STUB_DISTANCE;

	if (!version || rewritten_count == MOST_REWRITTEN || mapping_at(stubs) ||
	    !supply_try_map(stubs, 1, READ_WRITE))
		return;
	memcpy((void *)stubs, (const void *)version->stubs.address, version->stubs.count);
	require(image_make_code(stubs, version->direct_leaf + 1));
	switch_version(page, version, version->direct_leaf);
	rewritten[rewritten_count++] = (struct rewritten){ page, version };
}

void direct_count(uint64_t rip)
{
	uint8_t *count = &counts[(rip - 1) / PAGE % COUNTERS];

	if (++*count % HOT_CALLS == 0)
		rewrite(page_down(rip - 1));
}

void direct_undo(uint64_t start, uint64_t end)
{
	for (size_t i = rewritten_count; i-- > 0;) {
		const struct rewritten each = rewritten[i];
		const uint64_t stubs = each.page + MB_STUB_DISTANCE;

		if ((each.page + PAGE <= start || end <= each.page) &&
		    (stubs + PAGE <= start || end <= stubs))
			continue;
		switch_version(each.page, each.version, each.version->leaf);
		supply_unmap(stubs, 1);
		rewritten[i] = rewritten[--rewritten_count];
	}
}

bool direct_is_under_way(uint64_t rip)
{
	FOR_EACH_REWRITTEN (each) {
		if (page_down(rip) == each->page + MB_STUB_DISTANCE)
			return true;
		for (size_t i = 0; page_down(rip) == each->page && i < each->version->edits.count;
		     i++)
			if (EDITS(each->version)[i].is_padding &&
			    EDITS(each->version)[i].offset == rip % PAGE)
				return true;
	}
	return false;
}
