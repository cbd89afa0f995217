/*
 * Signals from outside. They are hints that come with the reply to any `wait`, whose contract
 * keeps faults out. A program that never waits must get them too, so a timer asks meanwhile.
 */
#include "signals/outside.h"

#include "core/os.h"
#include "process/timers.h"
#include "signals/signals.h"

#define LOOK_PERIOD (50 * MILLISECOND)

uint64_t outside_signals_looks;
static uint64_t raised;

static void look(struct timer *timer)
{
	const uint64_t before = raised;

	(void)timer;
	os_wait(NULL, 0, 0);
	outside_signals_looks += raised == before;
}

static struct timer look_timer = { .expire = look };

void outside_signals_raise(uint64_t set)
{
	for (; set; set &= set - 1, raised++)
		signal_send(NULL, &(siginfo_t){ .si_signo = __builtin_ffsl(set),
						.si_code = SI_USER,
						.si_pid = PARENT_ID,
						.si_uid = inherited.uid });
}

void outside_signals_keep_looking(void)
{
	if (!timer_is_running(&look_timer))
		timer_start(&look_timer, time_last_read() + LOOK_PERIOD);
}

void outside_signals_stop_looking(void)
{
	timer_stop(&look_timer);
}
