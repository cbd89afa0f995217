#ifndef AGENT_HOST_RACE_H
#define AGENT_HOST_RACE_H

#include "target.h"

/* Do `make` for each CPU's call, interleaved as the calls' seeds choose. It must not agent_fail. */
void host_race(struct target_call calls[MB_CPUS], void (*make)(struct target_call *call));

#endif
