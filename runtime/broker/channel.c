#include "channel.h"

#include "alone.h"

#include <errno.h>
#include <minibox/oscalls.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

static int launcher = -1;
static bool dismissed;
static uint64_t signals;

void channel_open(int fd)
{
	launcher = fd;
	dismissed = false;
}

int channel_fd(void)
{
	return launcher;
}

/* Head and body go in one write, so that the launcher wakes once. */
void channel_send(enum mb_message_kind kind, const void *body, size_t size)
{
	struct mb_message head = { .kind = kind, .size = (uint32_t)size };
	struct iovec unsent[2] = { { &head, sizeof(head) }, { (void *)body, size } };

	if (launcher < 0) {
		alone_receive(kind, body, size);
		return;
	}
	while (!dismissed && (unsent[0].iov_len || unsent[1].iov_len)) {
		ssize_t sent = TEMP_FAILURE_RETRY(writev(launcher, unsent, 2));

		dismissed = sent <= 0;
		for (size_t part = 0; part < 2 && sent > 0; part++) {
			const size_t taken = MIN((size_t)sent, unsent[part].iov_len);

			unsent[part].iov_base = (char *)unsent[part].iov_base + taken;
			unsent[part].iov_len -= taken;
			sent -= (ssize_t)taken;
		}
	}
}

/* The next byte, or -1 if it passes on a signal. A closed channel gives KILL. */
static int hear(void)
{
	uint8_t heard;

	if (TEMP_FAILURE_RETRY(read(launcher, &heard, 1)) != 1)
		return MB_ANSWER_KILL;
	if (heard <= MB_SIGNAL_HINT)
		return heard;
	if (heard - MB_SIGNAL_HINT < NSIG)
		signals |= 1UL << (heard - MB_SIGNAL_HINT - 1) & MB_OUTSIDE_SIGNALS;
	return -1;
}

static bool is_allowed(enum mb_message_kind kind, const void *question, size_t size)
{
	int answer = -1;

	channel_send(kind, question, size);
	while (!dismissed && answer < 0)
		answer = hear();
	if (answer != MB_ANSWER_ALLOW && answer != MB_ANSWER_DENY)
		dismissed = true;
	return answer == MB_ANSWER_ALLOW;
}

bool channel_ask(const void *question, size_t size)
{
	return is_allowed(MB_MESSAGE_KIND_QUESTION, question, size);
}

bool channel_await_order(const void *answer, size_t size, struct mb_debug_order *order)
{
	if (!is_allowed(MB_MESSAGE_KIND_DEBUG, answer, size))
		return false;
	for (size_t done = 0; !dismissed && done < sizeof(*order);) {
		const ssize_t count = TEMP_FAILURE_RETRY(
			read(launcher, (char *)order + done, sizeof(*order) - done));

		dismissed = count <= 0;
		done += (size_t)count;
	}
	return !dismissed;
}

void channel_check(void)
{
	struct pollfd watched = { .fd = launcher, .events = POLLIN };

	while (!dismissed && poll(&watched, 1, 0) > 0)
		dismissed = hear() >= 0;
}

bool channel_has_signals(void)
{
	return signals;
}

uint64_t channel_take_signals(void)
{
	const uint64_t taken = signals;

	signals = 0;
	if (taken)
		channel_send(MB_MESSAGE_KIND_SIGNALS_TAKEN, &taken, sizeof(taken));
	return taken;
}

void channel_fail(const char *line)
{
	channel_send(MB_MESSAGE_KIND_FAILED, line, strlen(line));
	dismissed = true;
}

bool channel_is_dismissed(void)
{
	return dismissed;
}
