/* Only the date comes from the OS: the wall clock is the monitor's clock plus an offset. */
#include "process/time.h"

#include "core/os.h"
#include "memory/user.h"
#include "process/clock.h"
#include "threads/thread.h"

/* How long an offset is used, and how far a new one may fall short just by the call's delay. */
#define OFFSET_LIFE SECOND
#define OFFSET_SLACK (50 * MILLISECOND)

/* A negative clock is a CPU clock: an id, complemented, above these bits. */
#define CPU_CLOCK_SHIFT 3
#define CPU_CLOCK_OF_THREAD 4
#define CPU_CLOCK_KIND 3
#define CPU_CLOCK_PRECISE 2

static uint64_t last_read, process_cpu_time;

uint64_t time_after_idling(void)
{
	return last_read = clock_exact();
}

void time_begin(void)
{
	time_after_idling();
}

static uint64_t charge_until(uint64_t now)
{
	current->cpu_time += now - last_read;
	process_cpu_time += now - last_read;
	return last_read = now;
}

uint64_t time_now(void)
{
	return charge_until(clock_estimate());
}

uint64_t time_at_tick(void)
{
	return charge_until(clock_exact());
}

uint64_t time_last_read(void)
{
	return last_read;
}

uint64_t time_after(uint64_t duration)
{
	return duration ? add_saturating(time_now(), duration) : 0;
}

uint64_t time_until(uint64_t deadline)
{
	return deadline ? time_left(deadline, time_now()) : 0;
}

uint64_t time_from_timespec(struct timespec time)
{
	if ((uint64_t)time.tv_sec > NEVER / SECOND)
		return NEVER;
	return add_saturating(time.tv_sec * SECOND, time.tv_nsec);
}

uint64_t time_from_timeval(struct timeval time)
{
	const uint64_t microseconds = min(time.tv_usec, NEVER / MICROSECOND);

	return time_from_timespec((struct timespec){ time.tv_sec, microseconds * MICROSECOND });
}

/* If a policy refuses, the date stays as it was, at first in 1970. */
static uint64_t wall_clock(void)
{
	static uint64_t offset, expiry;
	struct mb_time given;

	if (time_now() < expiry)
		return last_read + offset;
	if (os_clock(&given) == 0) {
		const struct timespec date = { given.seconds < 0 ? 0 : given.seconds,
					       given.nanoseconds };
		const uint64_t fresh = min(time_from_timespec(date), INT64_MAX) - time_now();

		if (offset - fresh > OFFSET_SLACK)
			offset = fresh;
	}
	expiry = last_read + OFFSET_LIFE;
	return last_read + offset;
}

bool time_counts_cpu(int clock)
{
	return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

int time_pin_clock(int clock)
{
	const int own = (int)(~(unsigned int)current->id << CPU_CLOCK_SHIFT) | CPU_CLOCK_OF_THREAD;
	const bool names_nobody = clock < 0 && ~(clock >> CPU_CLOCK_SHIFT) == 0;

	if (clock == CLOCK_THREAD_CPUTIME_ID || (names_nobody && clock & CPU_CLOCK_OF_THREAD))
		return own | CPU_CLOCK_PRECISE;
	return clock;
}

static int64_t time_of_cpu_clock(int clock, uint64_t *time)
{
	const int id = ~(clock >> CPU_CLOCK_SHIFT);
	const bool of_thread = clock & CPU_CLOCK_OF_THREAD;

	if ((clock & CPU_CLOCK_KIND) > CPU_CLOCK_PRECISE ||
	    (of_thread ? !thread_find(id) : id && id != PROCESS_ID))
		return -EINVAL;
	time_now();
	*time = of_thread ? thread_find(id)->cpu_time : process_cpu_time;
	return 0;
}

int64_t time_of_clock(int clock, uint64_t *time)
{
	switch (clock) {
	case CLOCK_REALTIME:
	case CLOCK_REALTIME_COARSE:
	case CLOCK_REALTIME_ALARM:
	case CLOCK_TAI:
		*time = wall_clock();
		return 0;
	case CLOCK_MONOTONIC:
	case CLOCK_MONOTONIC_RAW:
	case CLOCK_MONOTONIC_COARSE:
	case CLOCK_BOOTTIME:
	case CLOCK_BOOTTIME_ALARM:
		*time = time_now();
		return 0;
	case CLOCK_PROCESS_CPUTIME_ID:
		time_now();
		*time = process_cpu_time;
		return 0;
	default:
		clock = time_pin_clock(clock);
		return clock < 0 ? time_of_cpu_clock(clock, time) : -EINVAL;
	}
}

uint64_t time_deadline_for(int clock, uint64_t time)
{
	uint64_t shown;

	if (clock == CLOCK_MONOTONIC)
		return time;
	/* The clock of a thread that has exited stands still. */
	if (time == NEVER || time_of_clock(clock, &shown))
		return NEVER;
	return add_saturating(last_read, time_left(time, shown));
}

int64_t time_read(uint64_t address, uint64_t *time)
{
	struct timespec given;

	if (user_read(&given, address, sizeof(given)))
		return -EFAULT;
	*time = time_from_timespec(given);
	return time_is_valid(given) ? 0 : -EINVAL;
}

int64_t time_write(uint64_t address, uint64_t time)
{
	const struct timespec answer = time_to_timespec(time);

	return user_write(address, &answer, sizeof(answer));
}

int64_t time_read_timeout(uint64_t address, uint64_t *deadline)
{
	uint64_t duration = NEVER;
	const int64_t error = address ? time_read(address, &duration) : 0;

	*deadline = error || duration == NEVER ? NEVER : time_after(duration);
	return error;
}

int64_t time_read_deadline(uint64_t address, int clock, uint64_t *deadline)
{
	uint64_t time = NEVER;
	const int64_t error = address ? time_read(address, &time) : 0;

	*deadline = error ? NEVER : time_deadline_for(clock, time);
	return error;
}
