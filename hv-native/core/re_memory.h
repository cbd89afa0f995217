/* Finds the physical pages behind an RE's addresses. */
#ifndef CORE_RE_MEMORY_H
#define CORE_RE_MEMORY_H

#include <minibox/hypercalls.h>

#include "core.h"

/* What names a process: its CR3 without the PCID and flag bits. */
static inline struct paddr re_root(struct core_caller caller)
{
	return (struct paddr){ caller.cr3 & ENTRY_FRAME };
}

/* OK, BAD_COUNT or BAD_RE_RANGE. The translations below take only ranges that pass. */
enum mb_status re_check_range(struct re_address start, uint64_t pages, uint64_t most_pages);

/* OK, NOT_MAPPED, NOT_RAM or PAGE_IN_USE. It fills `frames` unless it returns NOT_MAPPED. */
enum mb_status re_translate(struct core_caller caller, struct re_address start, uint64_t pages,
			    struct paddr *frames);

/* Check and translate one page, which the monitor reads or writes at once. */
enum mb_status re_page(struct core_caller caller, struct re_address address, void **bytes);

#endif
