/* The broker's side of the ring, whichever thread serves it. */
#ifndef BROKER_RING_H
#define BROKER_RING_H

#include "options.h"

/* The pages are MB_RING_PAGES long. */
void ring_open(uint8_t *pages);

/* These two may be called at any time. */
bool ring_has_call(void);
void ring_set_listening(bool listening);

/* Serves the call that waits, and returns whether there was one. One thread at a time may. */
bool ring_serve(const struct options *options);

#endif
