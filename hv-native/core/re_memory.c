/*
 * Walks the caller's page tables, which the OS may be rewriting from another CPU.
 *
 * - An entry is read once, and only that copy is checked and used.
 * - A table is read only if it lies in the OS's own RAM. Otherwise the statuses would reveal what
 *   the monitor or an MIEE holds, and a read of a device could have effects.
 * - Every level must allow ring 3 to write.
 *
 * Each entry to an MIEE translates the whole buffer, so the upper levels are walked once for each
 * last-level table, not for each page, and the loops over pages are unrolled.
 */
#include "re_memory.h"

#include "hypercall.h"
#include "platform.h"

#define LARGEST_PAGE_LEVEL 3

static bool user_writable(uint64_t entry)
{
	const uint64_t needed = ENTRY_PRESENT | ENTRY_WRITABLE | ENTRY_USER;

	return (entry & needed) == needed;
}

static const uint64_t *table_in(uint64_t entry)
{
	struct paddr frame = { entry & ENTRY_FRAME };

	return frame_state(frame) == FRAME_OS ? platform_bytes(DOMAIN_OS, frame) : NULL;
}

static uint64_t read_once(const uint64_t *entry)
{
	return __atomic_load_n(entry, __ATOMIC_RELAXED);
}

/* Translate pages that share a last-level table, or would if they are in a large page. */
static bool walk(struct core_caller caller, uint64_t address, uint64_t pages, struct paddr *frames)
{
	const uint64_t *table = table_in(caller.cr3);
	uint64_t common_bits = UINT64_MAX;

	for (unsigned level = caller.levels; table && level > 1; level--) {
		uint64_t entry = read_once(&table[entry_index(address, level)]);
		uint64_t within = entry_span(level) - 1;

		if (!user_writable(entry))
			return false;
		if (entry & ENTRY_LARGE) {
			uint64_t first = (entry & ENTRY_FRAME & ~within) | (address & within);

			for (uint64_t i = 0; i < pages; i++)
				frames[i].value = first + i * MB_PAGE_SIZE;
			return level <= LARGEST_PAGE_LEVEL;
		}
		table = table_in(entry);
	}
	if (!table)
		return false;

	table += entry_index(address, 1);
#pragma GCC unroll 8
	for (uint64_t i = 0; i < pages; i++) {
		uint64_t entry = read_once(&table[i]);

		common_bits &= entry;
		frames[i].value = entry & ENTRY_FRAME;
	}
	return user_writable(common_bits);
}

enum mb_status re_check_range(struct re_address start, uint64_t pages, uint64_t most_pages)
{
	if (pages == 0 || pages > most_pages)
		return MB_STATUS_BAD_COUNT;
	if (start.value % MB_PAGE_SIZE != 0 || start.value > MB_RE_END - pages * MB_PAGE_SIZE)
		return MB_STATUS_BAD_RE_RANGE;
	return MB_STATUS_OK;
}

enum mb_status re_translate(struct core_caller caller, struct re_address start, uint64_t pages,
			    struct paddr *frames)
{
	enum mb_status status = MB_STATUS_OK;

	if (caller.levels != 4 && caller.levels != 5)
		return MB_STATUS_NOT_MAPPED;
	for (uint64_t done = 0, count; done < pages; done += count) {
		uint64_t address = start.value + done * MB_PAGE_SIZE;

		count = TABLE_ENTRIES - entry_index(address, 1);
		if (count > pages - done)
			count = pages - done;
		if (!walk(caller, address, count, &frames[done]))
			return MB_STATUS_NOT_MAPPED;
	}
#pragma GCC unroll 8
	for (uint64_t i = 0; i < pages; i++) {
		enum frame_state state = frame_state(frames[i]);

		if (__builtin_expect(state == FRAME_OS, true))
			continue;
		if (state == FRAME_ABSENT)
			return MB_STATUS_NOT_RAM;
		status = MB_STATUS_PAGE_IN_USE;
	}
	return status;
}

enum mb_status re_page(struct core_caller caller, struct re_address address, void **bytes)
{
	struct paddr frame;

	REQUIRE(re_check_range(address, 1, 1));
	REQUIRE(re_translate(caller, address, 1, &frame));
	*bytes = platform_bytes(DOMAIN_OS, frame);
	return MB_STATUS_OK;
}
