#include "memory/image.h"

#include <linux/elf.h>

#include "files/inside.h"
#include "memory/direct.h"
#include "memory/mappings.h"
#include "memory/pages.h"
#include "memory/supply.h"

#define SEGMENTS ((const struct mb_boot_segment *)BOOT->segments.address)
#define EXTENTS ((const struct mb_boot_extent *)BOOT->extents.address)

_Static_assert(PROT_READ == MB_PERMISSION_READ && PROT_WRITE == MB_PERMISSION_WRITE &&
		       PROT_EXEC == MB_PERMISSION_EXECUTE,
	       "a segment's permissions serve as its protection");

uint64_t image_file_size(void)
{
	const size_t count = BOOT->extents.count;

	return count ? EXTENTS[count - 1].offset + EXTENTS[count - 1].size : 0;
}

/* Whether the range is still readable, and where the image had it. */
static bool is_intact(uint64_t start, uint64_t end)
{
	if (start >= MB_PROGRAM_END)
		return true;
	FOR_EACH_MAPPING (mapping, start, end) {
		const struct backing *backing = &mapping->backing;

		if (backing->source != SOURCE_IMAGE || backing->offset != mapping->range.start ||
		    backing->protection == PROT_NONE)
			return false;
	}
	return mappings_first_hole(start, end) == end;
}

int64_t image_file_read(void *buffer, size_t size, uint64_t offset)
{
	size_t done = 0;

	for (size_t i = 0; i < BOOT->extents.count && done < size; i++) {
		const uint64_t skipped = offset + done - EXTENTS[i].offset;

		if (skipped >= EXTENTS[i].size)
			continue;
		const uint64_t source = EXTENTS[i].address + skipped;
		const size_t count = min(size - done, EXTENTS[i].size - skipped);

		if (!is_intact(source, source + count))
			return -EIO;
		direct_undo(source, source + count);
		memcpy((char *)buffer + done, (const void *)source, count);
		done += count;
	}
	return done;
}

/* Finds where in the program's file a range of its data came from. */
static bool find_in_file(uint64_t start, uint64_t end, uint64_t *offset)
{
	Elf64_Ehdr file;
	Elf64_Phdr load;

	if (image_file_read(&file, sizeof(file), 0) != sizeof(file))
		return false;
	for (size_t i = 0; i < file.e_phnum; i++) {
		if (image_file_read(&load, sizeof(load), file.e_phoff + i * sizeof(load)) !=
		    sizeof(load))
			return false;
		const uint64_t address = load.p_vaddr + (BOOT->entry - file.e_entry);

		if (load.p_type == PT_LOAD && page_down(address) <= start &&
		    end <= page_up(address + load.p_filesz)) {
			*offset = load.p_offset + (start - address);
			return true;
		}
	}
	return false;
}

static void adopt(const struct mb_boot_segment *segment)
{
	const uint64_t start = segment->address, end = start + segment->pages * PAGE;
	const uint64_t zeros = start + segment->present_pages * PAGE;
	const int protection = (int)segment->permissions;
	struct backing backing = { SOURCE_IMAGE, protection, .offset = start };

	/* Data that the program discards comes back from its file, as on Linux. */
	if (protection & PROT_WRITE && find_in_file(start, zeros, &backing.offset)) {
		backing.source = SOURCE_FILE;
		backing.file = inside_executable();
		backing.dirty = true;
	}
	if (start < zeros)
		mappings_add(start, zeros, &backing);
	if (zeros < end)
		mappings_add(zeros, end,
			     &(struct backing){ .protection = protection & ~PROT_EXEC });
	page_set_change(&present_pages, start, zeros, true);
	supply_adopt(segment->present_pages);
}

void image_adopt(void)
{
	for (size_t i = 0; i < BOOT->segments.count; i++)
		adopt(&SEGMENTS[i]);
	require(mappings_leave_free(STACK_LIMIT, MB_STACK_SIZE));
	mappings_add(STACK_LIMIT, MB_PROGRAM_END,
		     &(struct backing){ .protection = PROT_READ | PROT_WRITE });
}

bool image_make_code(uint64_t page, uint64_t leaf)
{
	const uint8_t *tree = (const uint8_t *)BOOT->code_tree.address;
	uint8_t proof[MB_PROOF_DEPTH][MB_DIGEST_SIZE];
	size_t depth = 0;

	for (uint64_t node = BOOT->code_tree.count / 2 + leaf; node > 1; node /= 2)
		memcpy(proof[depth++], tree + (node ^ 1) * MB_DIGEST_SIZE, MB_DIGEST_SIZE);
	return mb_make_code(page, leaf, (uintptr_t)proof, depth) == MB_STATUS_OK;
}

int64_t image_leaf(uint64_t origin)
{
	for (size_t i = 0; i < BOOT->segments.count; i++) {
		const uint64_t index = (origin - SEGMENTS[i].address) / PAGE;

		if (SEGMENTS[i].permissions & MB_PERMISSION_EXECUTE &&
		    index < SEGMENTS[i].present_pages)
			return SEGMENTS[i].first_leaf + index;
	}
	return -1;
}
