/*
 * A hypercall costs a hundred times what a program expects of reading the clock. So for a
 * millisecond after each one, time is carried on by the CPU's time-stamp counter.
 *
 * That counter is not trusted. Whatever it does, an estimate lies within that millisecond after the
 * monitor's last word, and every tick and every wait asks the monitor again.
 */
#include "process/clock.h"

#include "process/time.h"

#define ESTIMATE_LIFE MILLISECOND
#define SHORTEST_MEASUREMENT (10 * MILLISECOND)
/* A hypercall that took more cycles was interrupted, so its time belongs to no known count. */
#define SLOWEST_SAMPLE_CYCLES (1UL << 18)
#define RATE_SHIFT 24

struct sample {
	uint64_t time, cycles;
};

static struct sample latest, measured_from;
/* Nanoseconds for each cycle, shifted left. */
static uint64_t rate;
/* For how many cycles after `latest` an estimate will do. */
static uint64_t life_cycles;
static uint64_t shown;

static void measure_rate(void)
{
	const uint64_t time = latest.time - measured_from.time;
	const uint64_t cycles = latest.cycles - measured_from.cycles;

	if (time < SHORTEST_MEASUREMENT)
		return;
	if (measured_from.time && cycles && time <= UINT64_MAX >> RATE_SHIFT)
		rate = (time << RATE_SHIFT) / cycles;
	measured_from = latest;
}

uint64_t clock_exact(void)
{
	const uint64_t before = __builtin_ia32_rdtsc();

	must(mb_clock(&latest.time));
	latest.cycles = __builtin_ia32_rdtsc();
	life_cycles = 0;
	if (latest.cycles - before < SLOWEST_SAMPLE_CYCLES) {
		measure_rate();
		life_cycles = rate ? ((uint64_t)ESTIMATE_LIFE << RATE_SHIFT) / rate : 0;
	}
	return shown = max(shown, latest.time);
}

uint64_t clock_estimate(void)
{
	const uint64_t cycles = __builtin_ia32_rdtsc() - latest.cycles;

	if (cycles >= life_cycles)
		return clock_exact();
	return shown = max(shown, latest.time + (cycles * rate >> RATE_SHIFT));
}
