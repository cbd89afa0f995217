/* The monitor's clock, in nanoseconds. Neither reading ever goes back from the one before. */
#ifndef SERVICE_CLOCK_H
#define SERVICE_CLOCK_H

#include "core/base.h"

/* By a hypercall. */
uint64_t clock_exact(void);
/* With none, if the monitor was asked a moment ago. */
uint64_t clock_estimate(void);

#endif
