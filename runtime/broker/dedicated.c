/*
 * Neither side spins for long, and neither needs the other to be on a CPU.
 *
 * - The listener watches the ring for a while after each call, and then sleeps.
 * - A runtime that gets no answer soon, or sees that nobody listens, rings the bell. The main
 *   thread then waits for the listener to finish, or serves the call itself. So no wake-up can be
 *   lost, and with the listener off its CPU a call costs what it does with time-sharing.
 * - A bell wakes the listener. If it then finds little to do, because calls are rare or both
 *   threads have the same CPU, twice as many bells must pass before the next time.
 */
#include "dedicated.h"

#include "channel.h"
#include "confine.h"
#include "errors.h"
#include "ring.h"

#include <malloc.h>
#include <minibox/monitor.h>
#include <minibox/ring.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Twice the runtime's, so that the listener outlasts a switch. */
#define IDLE_LOOKS 4096
/* A waking pays for itself with so many calls. */
#define WORTHWHILE_CALLS 4
#define MOST_BELLS_IGNORED 255

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
/* The listener holds this whenever it may touch the ring. */
static pthread_mutex_t watch = PTHREAD_MUTEX_INITIALIZER;
/* NULL unless there is a listener. */
static const struct options *session;

static struct {
	sem_t confined;
	const char *problem;
	sem_t wake;
	/* These belong to whoever has the turn. */
	bool awake;
	bool closed;
	unsigned bells;
	unsigned bells_to_ignore;
} listener;

bool dedicated_is_possible(void)
{
	cpu_set_t allowed;

	/* It fails only where there are more CPUs than the set can hold. */
	return sched_getaffinity(0, sizeof(allowed), &allowed) != 0 || CPU_COUNT(&allowed) > 1;
}

/* Returns how many calls it served. */
static uint64_t listen_until_idle(void)
{
	uint64_t calls = 0;
	bool over = false;

	pthread_mutex_lock(&watch);
	for (unsigned looks = 0; looks < IDLE_LOOKS && !over; looks++) {
		if (!ring_has_call()) {
			ring_set_listening(true);
			__builtin_ia32_pause();
			continue;
		}
		pthread_mutex_lock(&turn);
		if (!listener.closed && !channel_is_dismissed() && ring_serve(session) &&
		    ++calls % CALLS_PER_CHECK == 0)
			channel_check();
		over = listener.closed || channel_is_dismissed();
		pthread_mutex_unlock(&turn);
		looks = 0;
	}
	ring_set_listening(false);
	pthread_mutex_unlock(&watch);
	return calls;
}

static void await(sem_t *semaphore)
{
	TEMP_FAILURE_RETRY(sem_wait(semaphore));
}

/* It ends with the process. */
static void *run_listener(void *unused)
{
	pthread_setname_np(pthread_self(), "listener");
	/* Landlock and seccomp bind only the thread that asks. This one needs no transport. */
	listener.problem = confine((const int[]){ -1 });
	sem_post(&listener.confined);
	for (;;) {
		await(&listener.wake);

		const bool worthwhile = listen_until_idle() >= WORTHWHILE_CALLS;

		pthread_mutex_lock(&turn);
		listener.awake = false;
		listener.bells = 0;
		listener.bells_to_ignore =
			worthwhile ? 0 : MIN(2 * listener.bells_to_ignore + 1, MOST_BELLS_IGNORED);
		pthread_mutex_unlock(&turn);
	}
	return unused;
}

const char *dedicated_open(const struct options *options, uint8_t *ring)
{
	pthread_t thread;
	int error;

	session = options;
	ring_open(ring);
	/* A second heap would need system calls that the confinement refuses. */
	mallopt(M_ARENA_MAX, 1);
	sem_init(&listener.confined, 0, 0);
	sem_init(&listener.wake, 0, 0);
	error = pthread_create(&thread, NULL, run_listener, NULL);
	if (error)
		return failure("--dedicated-core: cannot start a thread: %s", strerror(error));
	await(&listener.confined);
	return listener.problem;
}

bool dedicated_take_turn(bool wait)
{
	return (wait ? pthread_mutex_lock(&turn) : pthread_mutex_trylock(&turn)) == 0;
}

void dedicated_end_turn(void)
{
	pthread_mutex_unlock(&turn);
}

void dedicated_close(void)
{
	pthread_mutex_lock(&turn);
	listener.closed = true;
	pthread_mutex_unlock(&turn);
	pthread_mutex_lock(&watch);
}

bool dedicated_answer_bell(const uint8_t *buffer)
{
	if (!session || ((const struct mb_call_record *)buffer)->number != MB_RING_BELL)
		return false;
	if (!ring_has_call())
		return true;
	/* If the listener is on a CPU after all, it says so again. */
	ring_set_listening(false);
	ring_serve(session);
	if (!listener.awake && listener.bells++ >= listener.bells_to_ignore) {
		listener.awake = true;
		sem_post(&listener.wake);
	}
	return true;
}
