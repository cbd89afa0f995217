/* The parts of the conformance target for a Linux guest. */
#ifndef GUEST_AGENT_H
#define GUEST_AGENT_H

#include "agent/target.h"

/* A piece of work for one process on one CPU. It is in memory that all the processes share. */
struct order {
	/* Returns zero or an errno. */
	int (*work)(struct order *order);
	union {
		struct mb_wire_map map;
		struct mb_wire_access access;
		struct target_call call;
	};
	uint8_t bytes[MB_PAGE_SIZE];
};

/* workers.c: a thread for each process and CPU. The caller becomes that of process 0 on CPU 0. */
void workers_start(void);
struct order *workers_order(unsigned process, unsigned cpu);
/* Begin what is in that order. Waiting returns what the work did. */
void workers_begin(unsigned process, unsigned cpu);
bool workers_done(unsigned process, unsigned cpu);
int workers_wait(unsigned process, unsigned cpu);
/* For agent_meet. */
extern _Atomic unsigned *workers_arrivals;

/*
 * debug_watch.c: the calling thread's hardware breakpoints, of which two are on the puppet. Arm
 * them before a call, and ask after it whether only the OS's own accesses have triggered any.
 */
void debug_watch_arm(void);
bool debug_watch_is_intact(void);

/* desks.c: the caller is already the call's process, on its CPU. */
void hypercall_make(struct target_call *call);

/* hypercall.S: one function for each CPU, which uses no register that is not the context's. */
void hypercall_on_cpu0(void);
void hypercall_on_cpu1(void);

struct hypercall_desk {
	uint8_t vector[TARGET_VECTOR_SIZE];
	uint64_t vector_scratch;
	/* Zero if the vector state came back unchanged. */
	uint64_t vector_changed;
	struct mb_registers registers;
	uint64_t fs;
	uint64_t gs;
};

extern struct hypercall_desk hypercall_desks[MB_CPUS];
extern bool hypercall_has_avx;
extern bool hypercall_has_bases;
extern bool hypercall_is_vmmcall;

#endif
