/* The one OS call that blocks. It also watches the channel, and hands over the signals. */
#include "calls.h"
#include "channel.h"
#include "errors.h"
#include "proxy.h"
#include "sockets.h"

#include <poll.h>
#include <string.h>

#define NANOSECONDS 1000000000
#define WAIT_ITEMS (MB_IO_SIZE / sizeof(struct mb_wait_item))

/* What is watched after the items. */
enum {
	CHANNEL,
	PROXY,
	OWN_ITEMS
};

static struct mb_wait_item items[WAIT_ITEMS];
static struct pollfd watched[WAIT_ITEMS + OWN_ITEMS];
/* The items that the host must watch, in their order. */
static struct mb_wait_item remote[WAIT_ITEMS];

/* The number by which the proxy knows a handle, or -1 if it does not hold that one. */
static int64_t remote_number(uint32_t number)
{
	const struct handle *handle = handles_get(number);

	if (proxy_holds_all())
		return number;
	return handle && handle->socket && proxy_fd() >= 0 ? (int64_t)handle->socket->remote : -1;
}

static int64_t watch(size_t count, uint64_t nanoseconds)
{
	const struct timespec timeout = { (time_t)(nanoseconds / NANOSECONDS),
					  (long)(nanoseconds % NANOSECONDS) };
	const int64_t result = checked(
		ppoll(watched, count, nanoseconds == MB_NO_TIMEOUT ? NULL : &timeout, NULL));

	return result == -EINTR ? 0 : result;
}

/* The host keeps the time, so that a wait that runs out needs no cancelling. */
static int64_t watch_with_host(size_t count, size_t remote_count, uint64_t nanoseconds)
{
	int64_t result;

	proxy_begin_wait(remote, remote_count, nanoseconds);
	result = watch(count + OWN_ITEMS, MB_NO_TIMEOUT);
	TRY(proxy_end_wait(remote, remote_count, watched[count + PROXY].revents));
	return result;
}

int64_t serve_wait(const struct call *call)
{
	const size_t size = call->bytes[MB_AT_WAIT_ITEMS].size;
	const size_t count = size / sizeof(items[0]);
	uint64_t nanoseconds = channel_has_signals() ? 0 : call->integers[MB_AT_WAIT_NANOSECONDS];
	size_t remote_count = 0;

	memcpy(items, call->bytes[MB_AT_WAIT_ITEMS].data, size);
	for (size_t at = 0; at < count; at++) {
		const struct handle *handle = handles_get(items[at].handle);
		const int64_t there = remote_number(items[at].handle);

		watched[at] = (struct pollfd){ -1, (short)items[at].events, 0 };
		if (there >= 0)
			remote[remote_count++] =
				(struct mb_wait_item){ (uint32_t)there, items[at].events, 0 };
		else if (handle)
			watched[at].fd = handle->fd;
		else
			nanoseconds = 0;
	}
	watched[count + CHANNEL] = (struct pollfd){ channel_fd(), POLLIN, 0 };
	watched[count + PROXY] = (struct pollfd){ proxy_fd(), POLLIN, 0 };
	TRY(remote_count ? watch_with_host(count, remote_count, nanoseconds)
			 : watch(count + PROXY, nanoseconds));
	if (watched[count + CHANNEL].revents)
		channel_check();
	for (size_t at = 0, answered = 0; at < count; at++) {
		const struct handle *handle = handles_get(items[at].handle);

		if (remote_number(items[at].handle) >= 0)
			items[at].ready = remote[answered++].ready;
		else
			items[at].ready = handle ? (uint16_t)watched[at].revents : POLLNVAL;
	}
	memcpy(call->bytes[MB_AT_WAIT_ITEMS].data, items, size);
	return (int64_t)channel_take_signals();
}
