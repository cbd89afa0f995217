/*
 * The broker's dedicated.c over a stand-in for the ring, which is closed while the listener is in
 * the midst of a look. The status is 1 if the listener touches the ring after that.
 */
#include "broker/channel.h"
#include "broker/confine.h"
#include "broker/dedicated.h"
#include "broker/ring.h"

#include <minibox/monitor.h>
#include <minibox/ring.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

/* How long a look lasts. On a busy machine it may be too short to show a fault, but makes none. */
#define LOOK_US 50000

static sem_t looking;
static atomic_bool unmapped;

static void touch(void)
{
	if (unmapped)
		_exit(1);
}

/* There is always a call, so the listener never leaves for want of work. */
bool ring_has_call(void)
{
	if (gettid() != getpid()) {
		sem_post(&looking);
		usleep(LOOK_US);
	}
	touch();
	return true;
}

void ring_set_listening(bool listening)
{
	(void)listening;
	touch();
}

bool ring_serve(const struct options *options)
{
	(void)options;
	touch();
	return true;
}

void ring_open(uint8_t *pages)
{
	(void)pages;
}

const char *confine(const int *more_calls)
{
	(void)more_calls;
	return NULL;
}

void channel_check(void)
{
}

bool channel_is_dismissed(void)
{
	return false;
}

int main(void)
{
	static const struct options options;
	const struct mb_call_record bell = { .number = MB_RING_BELL };

	sem_init(&looking, 0, 0);
	if (dedicated_open(&options, NULL))
		return 2;
	dedicated_take_turn(true);
	dedicated_answer_bell((const uint8_t *)&bell);
	dedicated_end_turn();

	sem_wait(&looking);
	dedicated_close();
	unmapped = true;
	usleep(4 * LOOK_US);
	return 0;
}
