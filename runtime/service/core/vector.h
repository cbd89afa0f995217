/*
 * The program's x87, SSE and AVX registers. The runtime's own code never uses them, so they stay
 * in the CPU until another thread, a signal handler or BearSSL needs it.
 */
#ifndef SERVICE_VECTOR_H
#define SERVICE_VECTOR_H

#include <asm/sigcontext.h>

#include "core/base.h"

#define VECTOR_ALIGNMENT 64
/* The standard XSAVE layout up to AVX-512, and the mark that Linux puts after it. */
#define VECTOR_SIZE_MAX (2688 + FP_XSTATE_MAGIC2_SIZE)

struct vector_state {
	char room[VECTOR_SIZE_MAX + VECTOR_ALIGNMENT];
};

void vector_begin(void);
void vector_save(struct vector_state *state);
void vector_restore(struct vector_state *state);
/* The part of a saved state that FXSAVE would store. */
void vector_get_legacy(struct vector_state *state, void *legacy);
void vector_set_legacy(struct vector_state *state, const void *legacy);
/* As in a new process. */
void vector_reset(void);

/* How many bytes the registers take in a signal frame, and whether XSAVE lays them out. */
size_t vector_frame_size(void);
bool vector_is_extended(void);
/* To and from a signal frame in the program's memory. They return 0 or -EFAULT. */
int64_t vector_export(uint64_t address);
int64_t vector_import(uint64_t address);

/* The floating-point exceptions that have occurred and are not masked, as x87 status bits. */
uint32_t vector_exceptions(bool simd);

#endif
