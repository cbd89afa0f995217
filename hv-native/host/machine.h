/*
 * The simulated machine, shared by the files of the host-test port.
 *
 * `hardware` makes each access, flush and stop atomic, as a CPU's are. It nests inside the core's
 * lock, so it is never held across a call into the core.
 */
#ifndef HOST_MACHINE_H
#define HOST_MACHINE_H

#include <pthread.h>

#include "core/platform.h"
#include "host.h"

#define TLB_ENTRIES 1024
/* The OS's caches of a frame's permission: one for each CPU, and the IOTLB. */
#define IOTLB HOST_CPUS

/* Above any machine's memory. */
#define SHARED_WINDOW (1UL << 48)

/* What the nested and IOMMU tables say about a frame, and who remembers otherwise. */
struct machine_frame {
	int owner;
	bool os_cached[HOST_CPUS + 1];
	/* For the audit: it was revoked from this domain, which has not been flushed since. */
	int unflushed;
	/* For the audit: an MIEE has had it since it was last scrubbed. */
	bool secret;
};

struct tlb_entry {
	uint64_t page;
	/* The frame, with the bits that all levels allow. Zero if unused. */
	uint64_t entry;
};

struct machine_cpu {
	struct core_cpu core;
	struct host_state live;
	struct host_state os;
	int world;
	bool stopped;
	/* Tagged by slot and never flushed by a switch, as with ASIDs. */
	struct tlb_entry tlb[MB_SLOTS][TLB_ENTRIES];
};

struct machine_slot {
	struct host_state saved;
	struct paddr root;
	struct miee_address syscall_entry;
	/* What lies behind the window. */
	struct paddr shared[MB_SHARED_PAGES];
	size_t shared_count;
};

extern struct machine {
	struct host_config config;
	/* By domain. They are all the same unless the machine moves contents. */
	uint8_t *memory[DOMAIN_OS + 1];
	struct machine_frame *frames;
	struct core_frame *core_frames;
	struct machine_cpu cpus[HOST_CPUS];
	struct machine_slot slots[MB_SLOTS];
	_Atomic uint64_t clock_ns;
	const char *_Atomic violation;
} machine;

extern pthread_mutex_t hardware;
/* Set during a hypercall for which a port would not have stopped its other CPUs. */
extern _Thread_local bool machine_frames_must_stay;

/* Call host_pause, if there is one. Do not hold `hardware`. */
void machine_pause(void);

/* Record a broken rule, if it is the first. */
void machine_audit(bool holds, const char *rule);

#endif
