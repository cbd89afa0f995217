/* Signals that the launcher passes on. */
#ifndef SERVICE_SIGNALS_OUTSIDE_H
#define SERVICE_SIGNALS_OUTSIDE_H

#include "core/base.h"

/* For the reply to `wait`. */
void outside_signals_raise(uint64_t set);

/* For the scheduler: whenever the program runs, and before the box waits for the OS anyway. */
void outside_signals_keep_looking(void);
void outside_signals_stop_looking(void);

/* How many of the timer's looks have found none. Each is one piece of `os_news`. */
extern uint64_t outside_signals_looks;

#endif
