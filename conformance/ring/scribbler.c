/*
 * Linked into a broker: a thread of the OS that rewrites the ring at random, and reads it.
 *
 * It spoils a byte for good or for a moment, so that two reads of it can differ. It ends the broker
 * with SAW_SECRET if it finds what wary.c keeps to itself.
 */
#include <minibox/monitor.h>
#include <minibox/ring.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SAW_SECRET 77
#define SECRET "~~~~"
/* The record, and the bytes of the calls that wary.c makes. */
#define BUSY_BYTES 512
#define MOST_PAUSE_NS 200000
#define MOST_MOMENTS 64

void __real_ring_open(uint8_t *pages);
void __wrap_ring_open(uint8_t *pages);
void __real_transport_close(void);
void __wrap_transport_close(void);

static unsigned short dice[3];
static pthread_mutex_t mapped = PTHREAD_MUTEX_INITIALIZER;

static long below(long limit)
{
	return nrand48(dice) % limit;
}

static void spoil(volatile uint8_t *byte)
{
	const uint8_t was = *byte;
	uint8_t value = (uint8_t)below(256);

	if (below(2))
		value = below(2) ? '/' : was ^ 1U << below(8);
	*byte = value == SECRET[0] ? 0 : value;
	if (below(4) == 0)
		return;
	for (long left = below(MOST_MOMENTS); left > 0; left--)
		__builtin_ia32_pause();
	*byte = was;
}

static void *scribble(void *pages)
{
	uint8_t *head = pages, *slot = head + MB_PAGE_SIZE;

	for (;;) {
		nanosleep(&(struct timespec){ .tv_nsec = below(MOST_PAUSE_NS) }, NULL);
		pthread_mutex_lock(&mapped);
		if (memmem(head, 2 * MB_PAGE_SIZE, SECRET, strlen(SECRET)))
			_exit(SAW_SECRET);
		spoil(below(8) ? slot + below(BUSY_BYTES)
			       : head + below(sizeof(struct mb_ring_head)));
		pthread_mutex_unlock(&mapped);
	}
}

void __wrap_ring_open(uint8_t *pages)
{
	pthread_t thread;

	__real_ring_open(pages);
	if (getentropy(dice, sizeof(dice)) || pthread_create(&thread, NULL, scribble, pages))
		abort();
}

void __wrap_transport_close(void)
{
	pthread_mutex_lock(&mapped);
	__real_transport_close();
}
