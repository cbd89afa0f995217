/*
 * Linked around session_serve(), this has the other end of the channel rewrite each reply.
 * minibox/_broker/tap.py has its twin, and the protocol. No release has it.
 */
#include "channel.h"
#include "session.h"

#include <errno.h>
#include <minibox/oscalls.h>
#include <sys/param.h>
#include <unistd.h>

enum {
	REPLY = 0x100,
	/* The buffer before the broker overwrites bytes that went out. It needs no answer. */
	REQUEST
};

/* A lie can leave a program waiting for what never comes, and `wait` may always return early. */
#define LONGEST_WAIT_NANOSECONDS 100000

void __real_session_serve(const struct options *options, uint8_t *buffer, size_t size);
void __wrap_session_serve(const struct options *options, uint8_t *buffer, size_t size);

static void take_back(uint8_t *buffer, size_t size)
{
	for (size_t done = 0; done < size;) {
		const ssize_t got =
			TEMP_FAILURE_RETRY(read(channel_fd(), buffer + done, size - done));

		if (got <= 0) {
			channel_fail("the liar has gone");
			return;
		}
		done += (size_t)got;
	}
}

void __wrap_session_serve(const struct options *options, uint8_t *buffer, size_t size)
{
	struct mb_call_record *record = (struct mb_call_record *)buffer;
	uint64_t *timeout = &record->parameters[MB_AT_WAIT_NANOSECONDS].value;
	size_t used = sizeof(*record);
	bool overwritten = false;

	for (size_t i = 0; i < MB_PARAMETERS; i++) {
		const struct mb_parameter *parameter = &record->parameters[i];

		if (parameter->kind != MB_KIND_INTEGER)
			used = MIN(size, MAX(used, parameter->value + parameter->size));
		overwritten |= parameter->kind == MB_KIND_OUT_IN;
	}
	if (overwritten)
		channel_send((enum mb_message_kind)REQUEST, buffer, used);
	if (record->number == MB_OS_WAIT)
		*timeout = MIN(*timeout, LONGEST_WAIT_NANOSECONDS);
	__real_session_serve(options, buffer, size);
	channel_send((enum mb_message_kind)REPLY, buffer, used);
	take_back(buffer, used);
}
