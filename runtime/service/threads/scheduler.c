#include "threads/scheduler.h"

#include "debug/debugger.h"
#include "process/timers.h"
#include "signals/outside.h"
#include "signals/signals.h"
#include "threads/block.h"

volatile bool tick_deferred;

static struct list turns;
static bool turn_is_over;

static void end_turn(struct timer *timer)
{
	(void)timer;
	turn_is_over = true;
}

static struct timer turn_timer = { .expire = end_turn };

void scheduler_rouse(struct thread *thread)
{
	if (!thread->asleep)
		return;
	thread->asleep = false;
	list_append(&turns, &thread->turn);
}

static void switch_to(struct thread *next)
{
	struct thread *previous = current;

	list_remove(&next->turn);
	if (next == previous)
		return;
	vector_save(&previous->vector);
	vector_restore(&next->vector);
	if (next->fs_base != previous->fs_base || next->gs_base != previous->gs_base)
		must(mb_set_tls(next->fs_base, next->gs_base));
	current = next;
	entry_switch(&previous->stack_pointer, next->stack_pointer);
}

void scheduler_sleep(void)
{
	current->asleep = true;
	while (!turns.first) {
		/* No tick comes during an OS call, so the wait must end in time for the timers. */
		timer_stop(&turn_timer);
		outside_signals_stop_looking();
		time_now();
		block_watch_outside(timers_next());
		timers_expire(time_after_idling());
	}
	switch_to(OWNER(turns.first, struct thread, turn));
}

void scheduler_yield(void)
{
	list_append(&turns, &current->turn);
	switch_to(OWNER(turns.first, struct thread, turn));
}

void scheduler_prepare_return(void)
{
	if (current->signalled || current->blocked_replaced)
		signals_deliver();
	if ((turns.first || block_has_outside_waiters()) && !timer_is_running(&turn_timer))
		timer_start(&turn_timer, time_after(TURN_LENGTH));
	outside_signals_keep_looking();
	timers_set_alarm();
}

void scheduler_tick(void)
{
	tick_deferred = false;
	timers_expire(time_at_tick());
	if (turn_is_over && block_has_outside_waiters())
		block_watch_outside(0);
	turn_is_over = false;
	if (!debugger_is_stepping())
		scheduler_yield();
	scheduler_prepare_return();
}
