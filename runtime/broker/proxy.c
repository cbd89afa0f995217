#include "proxy.h"

#include "channel.h"
#include "errors.h"
#include "sockets.h"

#include <minibox/proxy.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

static int host = -1;
static bool host_holds_all;

/* The message that is being sent, or was last received. */
static struct {
	struct mb_message head;
	uint8_t body[MB_OS_BUFFER_PAGES * MB_PAGE_SIZE];
} message;

void proxy_open(int fd, bool holds_all)
{
	host = fd;
	host_holds_all = holds_all;
}

bool proxy_holds_all(void)
{
	return host_holds_all;
}

int proxy_fd(void)
{
	return host;
}

static bool move_whole(void *bytes, size_t size, bool out)
{
	for (uint8_t *at = bytes; size > 0;) {
		const ssize_t moved =
			TEMP_FAILURE_RETRY(out ? write(host, at, size) : read(host, at, size));

		if (moved <= 0)
			return false;
		at += moved;
		size -= (size_t)moved;
	}
	return true;
}

/* If this fails, so does the receive() that follows. */
static void send_message(enum mb_proxy_kind kind, size_t size)
{
	message.head = (struct mb_message){ kind, (uint32_t)size };
	move_whole(&message, sizeof(message.head) + size, true);
}

static bool receive(void)
{
	/* Asleep in `read`, this thread would also be woken when the host takes its request. */
	poll(&(struct pollfd){ .fd = host, .events = POLLIN }, 1, -1);
	return move_whole(&message.head, sizeof(message.head), false) &&
	       message.head.size <= sizeof(message.body) &&
	       move_whole(message.body, message.head.size, false);
}

/* Passes on what the host has for the launcher, until the reply is in `message`. */
static int64_t await_reply(void)
{
	int64_t result;

	while (!channel_is_dismissed() && receive()) {
		if (message.head.kind == MB_PROXY_KIND_REPLY) {
			memcpy(&result, message.body, sizeof(result));
			return result;
		}
		if (message.head.kind != MB_MESSAGE_KIND_QUESTION) {
			channel_send(message.head.kind, message.body, message.head.size);
			continue;
		}
		const bool allowed = channel_ask(message.body, message.head.size);

		message.body[0] = allowed ? MB_ANSWER_ALLOW : MB_ANSWER_DENY;
		if (!channel_is_dismissed())
			send_message(MB_PROXY_KIND_ANSWER, 1);
	}
	channel_fail("the broker's proxy has ended");
	return -EIO;
}

static void send_request(const struct mb_call_record *record, const struct call *call)
{
	struct mb_call_record passed = *record;
	size_t size = sizeof(passed);

	if (call->handle)
		passed.parameters[0].value = call->handle->socket->remote;
	memcpy(message.body, &passed, size);
	for (size_t at = 0; at < MB_PARAMETERS; at++) {
		const struct mb_parameter *given = &record->parameters[at];

		if (given->size && given->kind != MB_KIND_IN) {
			memcpy(message.body + given->value, call->bytes[at].data, given->size);
			size = given->value + given->size;
		}
	}
	send_message(MB_PROXY_KIND_REQUEST, size);
}

/* Of the bytes that a count refers to, only so many are in the reply. */
static void take_answers(const struct mb_call_record *record, const struct call *call,
			 size_t result)
{
	bool counted = mb_os_contracts[record->number].returns == MB_RETURNS_COUNT;
	const uint8_t *answer = message.body + sizeof(int64_t);

	for (size_t at = 0; at < MB_PARAMETERS; at++) {
		const uint32_t kind = record->parameters[at].kind;
		const size_t room = call->bytes[at].size;
		const size_t size = counted && result < room ? result : room;

		if (kind == MB_KIND_IN || kind == MB_KIND_OUT_IN) {
			memcpy(call->bytes[at].data, answer, size);
			answer += size;
		}
		counted = counted && kind == MB_KIND_INTEGER;
	}
}

int64_t proxy_pass(const struct mb_call_record *record, const struct call *call)
{
	int64_t result;

	send_request(record, call);
	result = await_reply();
	TRY(result);
	take_answers(record, call, (size_t)result);
	return result;
}

int64_t proxy_serve(const struct mb_call_record *record, const struct call *call)
{
	const bool makes_handle = mb_os_contracts[record->number].returns == MB_RETURNS_HANDLE;
	const int number = makes_handle ? handles_free_number() : 0;
	int64_t result;

	TRY(number);
	result = proxy_pass(record, call);
	/* Only a policy's refusal leaves the socket open. */
	if (record->number == MB_OS_CLOSE && result != -EACCES)
		handles_remove(call->handle);
	if (result < 0 || !makes_handle)
		return result;
	return sockets_add((uint32_t)number, -1, &(struct socket){ .remote = (uint32_t)result });
}

void proxy_begin_wait(const struct mb_wait_item *items, size_t count, uint64_t nanoseconds)
{
	memcpy(mempcpy(message.body, &nanoseconds, sizeof(nanoseconds)), items,
	       count * sizeof(*items));
	send_message(MB_PROXY_KIND_WAIT, sizeof(nanoseconds) + count * sizeof(*items));
}

int64_t proxy_end_wait(struct mb_wait_item *items, size_t count, bool has_come)
{
	if (!has_come)
		send_message(MB_PROXY_KIND_CANCEL, 0);
	TRY(await_reply());
	memcpy(items, message.body + sizeof(int64_t), count * sizeof(*items));
	return 0;
}
