/*
 * The page tables that the CPU uses for an MIEE are also the core's only record of its mappings.
 *
 * - No table is ever mapped, so the MIEE cannot change one. Even so, an entry counts only if it
 *   leads to a frame that this MIEE holds for that purpose.
 * - Upper levels allow everything, and the last level decides. A page with no permissions is
 *   mapped but not present.
 * - The accessed and dirty bits are set from the start, so no CPU or shadow MMU writes a table.
 * - Only space_set changes a mapping, and it drops the page from `recent`. A frame that is taken
 *   away in any other manner has ended its MIEE, whose space is then never used again.
 * - Tables stay until teardown: a shadow MMU would not notice that one had been freed.
 */
#include "space.h"

#include <string.h>

#include "platform.h"

#define ROOT_LEVEL 4
/* One of the bits that the CPU leaves to software. */
#define ENTRY_MAPPED 0x200UL
#define TABLE_BITS (ENTRY_PRESENT | ENTRY_WRITABLE | ENTRY_USER | ENTRY_ACCESSED)
#define PAGE_BITS (ENTRY_MAPPED | ENTRY_USER | ENTRY_ACCESSED | ENTRY_DIRTY)

/* Where a walk ended. */
struct walk {
	/* The address's entry in the lowest table that exists, or NULL if none does. */
	uint64_t *entry;
	/* How many tables are missing below it. */
	unsigned lacking;
};

static uint64_t *table_at(const struct space *space, struct paddr frame)
{
	if (!frame_held(space->holding, frame, FRAME_TABLE))
		return NULL;
	return platform_bytes(space->holding->slot, frame);
}

static struct walk walk_to(const struct space *space, struct miee_address address)
{
	struct walk walk = { NULL, ROOT_LEVEL };
	uint64_t *table = table_at(space, space->root);

	while (table) {
		walk.entry = &table[entry_index(address.value, walk.lacking--)];
		if (walk.lacking == 0 || !(*walk.entry & ENTRY_PRESENT))
			break;
		table = table_at(space, (struct paddr){ *walk.entry & ENTRY_FRAME });
	}
	return walk;
}

static bool within_bounds(struct miee_address start, uint64_t size)
{
	return start.value >= MB_MIEE_START && start.value < MB_MIEE_END &&
	       size <= MB_MIEE_END - start.value;
}

bool space_range_valid(struct miee_address start, uint64_t pages)
{
	return start.value % MB_PAGE_SIZE == 0 && within_bounds(start, pages * MB_PAGE_SIZE);
}

struct space_page space_find(const struct space *space, struct miee_address address)
{
	struct walk walk = walk_to(space, address);
	uint64_t entry = walk.lacking == 0 ? *walk.entry : 0;
	struct space_page page = { .frame = { entry & ENTRY_FRAME } };

	page.mapped = (entry & ENTRY_MAPPED) && frame_held(space->holding, page.frame, FRAME_DATA);
	if (page.mapped && (entry & ENTRY_PRESENT))
		page.permissions = SPACE_READ | (entry & ENTRY_WRITABLE ? SPACE_WRITE : 0) |
				   (entry & ENTRY_NO_EXECUTE ? 0 : SPACE_EXECUTE);
	return page;
}

_Static_assert(MB_BATCH_PAGES <= TABLE_ENTRIES, "a batch spans at most two tables of a level");

uint64_t space_tables_lacking(const struct space *space, struct miee_address start, uint64_t pages)
{
	struct miee_address last = space_page_after(start, pages - 1);
	uint64_t count = walk_to(space, start).lacking;

	/* The last page's tables count unless the first page has the same ones. */
	for (unsigned level = walk_to(space, last).lacking; level > 0; level--)
		count += start.value / entry_span(level + 1) != last.value / entry_span(level + 1);
	return count;
}

void space_add_tables(struct space *space, struct miee_address address)
{
	for (struct walk walk; (walk = walk_to(space, address)).lacking > 0;) {
		struct paddr table = frames_use_spare(space->holding, FRAME_TABLE);

		if (walk.entry)
			*walk.entry = table.value | TABLE_BITS;
		else
			space->root = table;
	}
}

static struct recent_page *recent_line(struct space *space, struct miee_address address)
{
	return &space->recent[address.value / MB_PAGE_SIZE % SPACE_RECENT_PAGES];
}

void space_set(struct space *space, struct miee_address address, struct space_page page)
{
	struct walk walk = walk_to(space, address);
	uint64_t entry = page.frame.value | PAGE_BITS;

	if (walk.lacking > 0)
		platform_panic("a page was mapped before its tables");
	entry |= page.permissions & SPACE_READ ? ENTRY_PRESENT : 0;
	entry |= page.permissions & SPACE_WRITE ? ENTRY_WRITABLE : 0;
	entry |= page.permissions & SPACE_EXECUTE ? 0 : ENTRY_NO_EXECUTE;
	*walk.entry = page.mapped ? entry : 0;
	*recent_line(space, address) = (struct recent_page){ 0 };
}

void space_set_port_entry(struct space *space, uint64_t entry)
{
	table_at(space, space->root)[entry_index(MB_MIEE_END, ROOT_LEVEL)] = entry;
}

static __attribute__((noinline)) void remember(struct space *space, struct miee_address address)
{
	struct space_page page = { 0 };

	if (within_bounds(address, 1))
		page = space_find(space, address);
	*recent_line(space, address) = (struct recent_page){
		.number = address.value / MB_PAGE_SIZE,
		.permissions = page.permissions,
		.bytes = page.mapped ? platform_bytes(space->holding->slot, page.frame) : NULL,
	};
}

/*
 * Check a range, and copy it `out` of the MIEE or `in` to it if either is given. A range cannot
 * wrap, since it would first meet a page that is out of bounds.
 */
static inline bool visit(struct space *space, struct miee_address at, uint64_t size,
			 unsigned permission, uint8_t *out, const uint8_t *in)
{
	for (uint64_t done = 0, count; done < size; done += count, at.value += count) {
		const struct recent_page *page = recent_line(space, at);
		uint64_t offset = at.value % MB_PAGE_SIZE;

		if (page->number != at.value / MB_PAGE_SIZE)
			remember(space, at);
		if (!page->bytes || !(page->permissions & permission))
			return false;
		count = MB_PAGE_SIZE - offset < size - done ? MB_PAGE_SIZE - offset : size - done;
		if (out)
			memcpy(out + done, page->bytes + offset, count);
		if (in)
			memcpy(page->bytes + offset, in + done, count);
	}
	return true;
}

bool space_allows(struct space *space, struct miee_address start, uint64_t size,
		  unsigned permission)
{
	return visit(space, start, size, permission, NULL, NULL);
}

bool space_read(struct space *space, struct miee_address start, void *bytes, uint64_t size)
{
	return visit(space, start, size, SPACE_READ, bytes, NULL);
}

bool space_write(struct space *space, struct miee_address start, const void *bytes, uint64_t size)
{
	return visit(space, start, size, SPACE_WRITE, NULL, bytes);
}
