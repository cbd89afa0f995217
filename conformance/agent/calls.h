/* The agent's hypercalls: with every register set, resumed at need, or on two CPUs at once. */
#ifndef AGENT_CALLS_H
#define AGENT_CALLS_H

#include "target.h"

struct mb_wire_outcome calls_make(const struct target *target, const struct mb_wire_call *call);

/* The status of a hypercall on CPU 0 with a handle and no pages, which is always refused. */
uint32_t calls_probe(const struct target *target, const struct mb_wire_probe *probe);

/*
 * Resume an MIEE on CPU 1 and run `other` meanwhile. That returns whether it changed nothing, so
 * that it can be run again if an interrupt spoils the attempt.
 */
struct mb_wire_outcome calls_during(const struct target *target, const struct mb_wire_call *resume,
				    bool (*other)(void *), void *argument);

/* Make a call that enters no MIEE, and do not look at the other registers. */
struct mb_wire_outcome calls_plain(const struct target *target, const struct mb_wire_call *wire);

/* Make a call on each CPU at once. */
void calls_race(const struct target *target, const struct mb_wire_call wires[MB_CPUS],
		struct mb_wire_outcome outcomes[MB_CPUS]);

#endif
