/*
 * A dedicated core: while the main thread runs the MIEE, a listener serves the ring.
 *
 * The session and the channel are used by one thread at a time, the one that has the turn. Without
 * dedicated_open there is no listener, and the main thread always gets it.
 */
#ifndef BROKER_DEDICATED_H
#define BROKER_DEDICATED_H

#include "options.h"

/* Whether this process may use more than one CPU. */
bool dedicated_is_possible(void);

/* Starts the listener, confined and asleep. Call it just before the main thread confines itself. */
const char *dedicated_open(const struct options *options, uint8_t *ring);

/* For the main thread. Without `wait`, it returns false if the listener is serving a call. */
bool dedicated_take_turn(bool wait);
void dedicated_end_turn(void);

/* Outside a turn. From then on no call is served, and the ring may be unmapped. */
void dedicated_close(void);

/* In a turn: if the MIEE's call is the bell, sees to the ring and returns true. */
bool dedicated_answer_bell(const uint8_t *buffer);

#endif
