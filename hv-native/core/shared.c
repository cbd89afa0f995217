/*
 * Shared pages: the OS owns them, and an MIEE reaches them too, but only while it runs.
 *
 * - The MIEE's page tables lead to the port's window, never to a frame of the OS. The core follows
 *   no such entry, so no hypercall reads, writes, moves or measures a shared page.
 * - What lies behind the window is set at each entry, from the RE's page tables as they are then.
 *   Between runs it may be out of date, and nothing uses it.
 * - While the MIEE runs the frames are lent, so they cannot become any MIEE's own.
 */
#include "shared.h"

#include <string.h>

#include "hypercall.h"
#include "platform.h"
#include "re_memory.h"

_Static_assert(MB_STATUS_NOT_MAPPED < MB_STATUS_NOT_RAM &&
		       MB_STATUS_NOT_RAM < MB_STATUS_PAGE_IN_USE,
	       "the conditions of a range are numbered in the order in which they are tested");

enum mb_status shared_translate(struct sharing *sharing, struct core_caller caller,
				enum mb_status of_buffer)
{
	enum mb_status status;

	if (sharing->offered_pages == 0)
		return of_buffer;
	status = re_translate(caller, sharing->source, sharing->offered_pages, sharing->frames);
	if (status == MB_STATUS_OK || of_buffer == MB_STATUS_OK)
		return status == MB_STATUS_OK ? of_buffer : status;
	return status < of_buffer ? status : of_buffer;
}

void shared_enter(struct sharing *sharing, unsigned slot)
{
	size_t size = sharing->mapped_pages * sizeof(sharing->frames[0]);

	if (size == 0 || memcmp(sharing->shown, sharing->frames, size) == 0)
		return;
	memcpy(sharing->shown, sharing->frames, size);
	platform_share(slot, (struct frames){ sharing->shown, sharing->mapped_pages });
}

bool shared_overlap(const struct sharing *sharing, struct miee_address start, uint64_t pages)
{
	return start.value < space_page_after(sharing->start, sharing->mapped_pages).value &&
	       sharing->start.value < space_page_after(start, pages).value;
}

enum mb_status hypercall_share(struct hypercall *call)
{
	const __auto_type given = &call->arguments.share;
	struct re_address source = { given->source };
	struct sharing *sharing;

	REQUIRE(hypercall_find_living(call, given->handle));
	sharing = &call->miee->sharing;
	if (call->miee->state == MIEE_RUNNING)
		return MB_STATUS_BUSY;
	if (sharing->offered_pages > 0)
		return MB_STATUS_SHARED_ALREADY;
	REQUIRE(re_check_range(source, given->pages, MB_SHARED_PAGES));
	REQUIRE(re_translate(call->caller, source, given->pages, sharing->frames));

	sharing->source = source;
	sharing->offered_pages = given->pages;
	return MB_STATUS_OK;
}

enum mb_status hypercall_map_shared(struct hypercall *call)
{
	const __auto_type given = &call->arguments.map_shared;
	struct miee_address start = { given->address };
	struct miee *miee = call->miee;
	struct sharing *sharing = &miee->sharing;

	if (given->pages == 0 || given->pages > MB_SHARED_PAGES)
		return MB_STATUS_BAD_COUNT;
	if (!space_range_valid(start, given->pages))
		return MB_STATUS_BAD_RANGE;
	if (sharing->mapped_pages > 0)
		return MB_STATUS_SHARED_ALREADY;
	if (given->pages > sharing->offered_pages)
		return MB_STATUS_NOT_OFFERED;
	REQUIRE(mapping_check_room(miee, start, given->pages, 0));

	for (uint64_t i = 0; i < given->pages; i++) {
		struct paddr in_window = { core_state.shared_window.value + i * MB_PAGE_SIZE };

		space_add_tables(&miee->space, space_page_after(start, i));
		space_set(&miee->space, space_page_after(start, i),
			  (struct space_page){ true, SPACE_READ | SPACE_WRITE, in_window });
	}
	sharing->start = start;
	sharing->mapped_pages = given->pages;
	/* No frame is unaligned, so this differs from them all. */
	sharing->shown[0].value = 1;
	shared_enter(sharing, miee->holding.slot);
	return MB_STATUS_OK;
}
