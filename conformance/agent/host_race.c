/*
 * Two CPUs in the core at once. Each is a thread, and only the one whose turn it is runs. The turn
 * may pass whenever the core calls its platform, so a seed picks the interleaving and repeats it,
 * however few processors this machine has free.
 */
#include "host_race.h"

#include "host/host.h"
#include "mix.h"

#include <pthread.h>
#include <semaphore.h>

static struct {
	void (*make)(struct target_call *call);
	sem_t turns[MB_CPUS];
	bool done[MB_CPUS];
	uint64_t dice;
	/* The turn passes at one pause in so many. */
	unsigned odds;
} race;
static _Thread_local unsigned own_cpu;

static void await_turn(void)
{
	while (sem_wait(&race.turns[own_cpu]) != 0)
		continue;
}

static void pause_cpu(bool blocked)
{
	race.dice = mix(race.dice, MB_MIX_MULTIPLIER);
	if (race.done[!own_cpu] || (!blocked && race.dice % race.odds != 0))
		return;
	sem_post(&race.turns[!own_cpu]);
	await_turn();
}

static void *take_part(void *argument)
{
	struct target_call *call = argument;

	own_cpu = call->cpu;
	await_turn();
	race.make(call);
	race.done[own_cpu] = true;
	sem_post(&race.turns[!own_cpu]);
	return NULL;
}

void host_race(struct target_call calls[MB_CPUS], void (*make)(struct target_call *call))
{
	pthread_t second;

	race.make = make;
	race.dice = mix(calls[0].seed, calls[1].seed);
	race.odds = 2U << (race.dice >> 8) % 4;
	for (unsigned cpu = 0; cpu < MB_CPUS; cpu++) {
		race.done[cpu] = false;
		sem_init(&race.turns[cpu], 0, cpu == race.dice % MB_CPUS);
	}
	host_pause = pause_cpu;
	if (pthread_create(&second, NULL, take_part, &calls[1]) != 0) {
		host_pause = NULL;
		agent_fail("cannot start a thread for CPU 1");
	}
	take_part(&calls[0]);
	pthread_join(second, NULL);
	host_pause = NULL;
}
