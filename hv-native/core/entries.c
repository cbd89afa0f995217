/*
 * An MIEE that is entered many times: its arguments, and its results.
 *
 * `finish` leaves no call pending, so `reply` and `resume` are refused after it. The only way back
 * in is `start`, at a measured entry.
 */
#include "hypercall.h"

static enum mb_status transfer(struct miee *miee, struct miee_address address, uint64_t size,
			       bool out)
{
	if (size > miee->buffer_pages * MB_PAGE_SIZE)
		return MB_STATUS_BUFFER_TOO_SMALL;
	if (!space_allows(&miee->space, address, size, out ? SPACE_READ : SPACE_WRITE))
		return MB_STATUS_BAD_POINTER;

	parameters_copy(miee, address, 0, size, out);
	return MB_STATUS_OK;
}

enum mb_status hypercall_receive(struct hypercall *call)
{
	const __auto_type given = &call->arguments.receive;

	return transfer(call->miee, (struct miee_address){ given->output }, given->size, false);
}

enum mb_status hypercall_finish(struct hypercall *call)
{
	const __auto_type given = &call->arguments.finish;

	REQUIRE(transfer(call->miee, (struct miee_address){ given->input }, given->size, true));
	run_stop(call->cpu, MB_STOP_FINISHED, given->size);
	return MB_STATUS_OK;
}
