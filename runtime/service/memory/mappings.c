#include "memory/mappings.h"

#include "files/file.h"
#include "memory/direct.h"
#include "memory/heap.h"
#include "memory/pages.h"
#include "process/limits.h"

static uint64_t mapped_bytes;
/* The last one found. System calls tend to come back to it. */
static struct mapping *recent;

struct mapping *mapping_from(uint64_t address)
{
	return (struct mapping *)tree_from(address);
}

struct mapping *mapping_at(uint64_t address)
{
	if (!recent || address < recent->range.start || address >= recent->range.end)
		recent = mapping_from(address);
	return recent && recent->range.start <= address ? recent : NULL;
}

bool mapping_shows(const struct mapping *mapping, uint64_t from, uint64_t to, uint64_t *start,
		   uint64_t *end)
{
	const uint64_t first = mapping->backing.offset;

	from = max(from, first);
	to = min(to, mapping_offset_at(mapping, mapping->range.end));
	*start = mapping->range.start + page_down(from - first);
	*end = mapping->range.start + page_up(to - first);
	return from < to;
}

bool mappings_leave_free(uint64_t start, uint64_t size)
{
	const struct mapping *next = mapping_from(start);

	return start >= MB_MIEE_START && add_saturating(start, size) <= MB_PROGRAM_END &&
	       (!next || next->range.start >= start + size);
}

uint64_t mappings_first_hole(uint64_t start, uint64_t end)
{
	uint64_t reached = start;

	FOR_EACH_MAPPING (mapping, start, end) {
		if (mapping->range.start > reached)
			break;
		reached = mapping->range.end;
	}
	return min(reached, end);
}

uint64_t mappings_choose(uint64_t hint, uint64_t size)
{
	hint = page_down(hint);
	if (hint && mappings_leave_free(max(hint, MB_MIEE_START), size))
		return max(hint, MB_MIEE_START);
	return tree_find_gap(size);
}

bool mappings_may_grow(const struct backing *backing, uint64_t size)
{
	/* Linux's heuristic: one allocation that could never be backed is refused at once. */
	const bool needs_memory = backing->shared ? backing->source == SOURCE_ZEROS
						  : backing->protection & PROT_WRITE;

	if (needs_memory && !backing->no_reserve && size > inherited.reserve_limit)
		return false;
	return add_saturating(mapped_bytes, size) <= limit_of(RLIMIT_AS);
}

static void create(uint64_t start, uint64_t end, const struct backing *backing)
{
	struct mapping *mapping = heap_allocate(sizeof(*mapping));

	mapping->range.start = start;
	mapping->range.end = end;
	mapping->backing = *backing;
	tree_insert(&mapping->range);
	if (!backing->file)
		return;

	struct mapping **first = &file_hold(backing->file)->inode->mappings;

	mapping->next_of_inode = *first;
	if (*first)
		(*first)->link_of_inode = &mapping->next_of_inode;
	mapping->link_of_inode = first;
	*first = mapping;
}

static void destroy(struct mapping *mapping)
{
	tree_remove(&mapping->range);
	if (mapping->backing.file) {
		*mapping->link_of_inode = mapping->next_of_inode;
		if (mapping->next_of_inode)
			mapping->next_of_inode->link_of_inode = mapping->link_of_inode;
		file_release(mapping->backing.file);
	}
	recent = NULL;
	heap_free(mapping, sizeof(*mapping));
}

static void split_at(uint64_t address)
{
	struct mapping *mapping = mapping_at(address);

	if (!mapping || mapping->range.start == address)
		return;
	const uint64_t end = mapping->range.end;
	struct backing upper = mapping->backing;

	upper.offset = mapping_offset_at(mapping, address);
	tree_set_end(&mapping->range, address);
	create(address, end, &upper);
}

void mappings_isolate(uint64_t start, uint64_t end)
{
	split_at(start);
	split_at(end);
}

static bool continues(const struct mapping *lower, const struct mapping *upper)
{
	const struct backing *a = &lower->backing, *b = &upper->backing;

	if (lower->range.end != upper->range.start || a->source != b->source ||
	    a->protection != b->protection || a->shared != b->shared ||
	    a->no_reserve != b->no_reserve || a->locked != b->locked)
		return false;
	return a->source == SOURCE_ZEROS ||
	       (a->file == b->file && a->dirty == b->dirty &&
		mapping_offset_at(lower, lower->range.end) == b->offset);
}

void mappings_merge(uint64_t start, uint64_t end)
{
	FOR_EACH_MAPPING (mapping, start ? start - 1 : 0, end) {
		struct mapping *next;

		while ((next = mapping_next(mapping)) && continues(mapping, next)) {
			const uint64_t joint_end = next->range.end;

			destroy(next);
			tree_set_end(&mapping->range, joint_end);
		}
	}
}

void mappings_add(uint64_t start, uint64_t end, const struct backing *backing)
{
	direct_undo(start, end);
	create(start, end, backing);
	mapped_bytes += end - start;
	mappings_merge(start, end);
}

void mappings_remove(uint64_t start, uint64_t end)
{
	struct mapping *next;

	if (start >= end)
		return;
	mappings_isolate(start, end);
	for (struct mapping *at = mapping_from(start); at && at->range.start < end; at = next) {
		next = mapping_next(at);
		pages_drop(at->range.start, at->range.end);
		mapped_bytes -= at->range.end - at->range.start;
		destroy(at);
	}
}
