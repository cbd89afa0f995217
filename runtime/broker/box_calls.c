/* The OS calls that concern no one file. */
#include "calls.h"
#include "channel.h"
#include "errors.h"
#include "miee.h"
#include "session.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

int64_t serve_start(const struct call *call)
{
	memcpy(call->bytes[MB_AT_START_START].data, session_start(), sizeof(struct mb_start));
	return 0;
}

int64_t serve_memory(const struct call *call)
{
	const uint64_t pages = call->integers[MB_AT_MEMORY_PAGES];

	if (pages)
		return miee_donate(pages) ? 0 : -ENOMEM;
	miee_reclaim();
	return 0;
}

int64_t serve_report(const struct call *call)
{
	struct mb_report report;

	memcpy(&report, call->bytes[MB_AT_REPORT_REPORT].data, sizeof(report));
	channel_send(MB_MESSAGE_KIND_REPORT, &report, sizeof(report));
	return 0;
}

int64_t serve_unpinned(const struct call *call)
{
	const struct image *image = session_image();
	const uint64_t total = image->header.unpinned_size;
	const uint64_t offset = MIN(call->integers[MB_AT_UNPINNED_OFFSET], total);
	const size_t size = MIN(call->bytes[MB_AT_UNPINNED_DATA].size, total - offset);

	if (!image_read(image, image->header.unpinned_offset + offset,
			call->bytes[MB_AT_UNPINNED_DATA].data, size))
		return -EIO;
	return (int64_t)size;
}

int64_t serve_debug(const struct call *call)
{
	struct mb_debug_order order;

	if (!session_has_debugger() ||
	    !channel_await_order(call->bytes[MB_AT_DEBUG_ANSWER].data,
				 call->bytes[MB_AT_DEBUG_ANSWER].size, &order))
		return -ENODEV;
	if (order.verb == MB_DEBUG_VERB_PATCH)
		miee_patch(order.address, order.data, MIN(order.size, sizeof(order.data)));
	memcpy(call->bytes[MB_AT_DEBUG_ORDER].data, &order, sizeof(order));
	return 0;
}

int64_t serve_clock(const struct call *call)
{
	struct mb_time *answer = call->bytes[MB_AT_CLOCK_TIME].data;
	struct timespec now;

	if (clock_gettime(CLOCK_REALTIME, &now))
		return checked(-1);
	*answer = (struct mb_time){ now.tv_sec, (uint64_t)now.tv_nsec };
	return 0;
}
