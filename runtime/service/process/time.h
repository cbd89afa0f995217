/* Clocks, in nanoseconds. Deadlines are on the monitor's clock, which the OS cannot set. */
#ifndef SERVICE_TIME_H
#define SERVICE_TIME_H

#include "core/base.h"

#define MICROSECOND 1000UL
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define TICKS_PER_SECOND 100
#define NEVER UINT64_MAX

void time_begin(void);
/* Reads the clock, and counts the time since the last reading as the current thread's CPU time. */
uint64_t time_now(void);
/* The same, but never an estimate, which could fall short of the alarm that has just rung. */
uint64_t time_at_tick(void);
/* The same after a wait for the OS, which is nobody's CPU time. */
uint64_t time_after_idling(void);
uint64_t time_last_read(void);

static inline uint64_t time_left(uint64_t deadline, uint64_t now)
{
	return deadline > now ? deadline - now : 0;
}

/* From a duration to a deadline, and back. */
uint64_t time_after(uint64_t duration);
uint64_t time_until(uint64_t deadline);

/* Reads any clock that Linux numbers. Gives -EINVAL if there is none such. */
int64_t time_of_clock(int clock, uint64_t *time);
bool time_counts_cpu(int clock);
/* For a thread's own CPU clock: the number that means the same in every thread. */
int time_pin_clock(int clock);
/* The soonest deadline by which a valid clock can show this time. */
uint64_t time_deadline_for(int clock, uint64_t time);

/* A timespec of the program's. These give 0, -EFAULT or -EINVAL. */
int64_t time_read(uint64_t address, uint64_t *time);
int64_t time_write(uint64_t address, uint64_t time);
/* A duration, or a time on a clock, as a deadline. The address zero means NEVER. */
int64_t time_read_timeout(uint64_t address, uint64_t *deadline);
int64_t time_read_deadline(uint64_t address, int clock, uint64_t *deadline);

/* These saturate, and take nothing negative. */
uint64_t time_from_timespec(struct timespec time);
uint64_t time_from_timeval(struct timeval time);

static inline bool time_is_valid(struct timespec time)
{
	return time.tv_sec >= 0 && (uint64_t)time.tv_nsec < SECOND;
}

static inline struct timespec time_to_timespec(uint64_t time)
{
	return (struct timespec){ time / SECOND, time % SECOND };
}

static inline struct timeval time_to_timeval(uint64_t time)
{
	return (struct timeval){ time / SECOND, time % SECOND / MICROSECOND };
}

#endif
