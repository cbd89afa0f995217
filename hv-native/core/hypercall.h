/* The one signature of a hypercall's handler, and what handlers share. */
#ifndef CORE_HYPERCALL_H
#define CORE_HYPERCALL_H

#include <minibox/hypercalls.h>

#include "state.h"

struct hypercall {
	struct core_cpu *cpu;
	/* Of an RE call. */
	struct core_caller caller;
	/* Of an MIEE call: the caller. Of an RE call: the one that its handle names. */
	struct miee *miee;
	union mb_arguments arguments;
	union mb_results results;
};

/* A handler tests its conditions in the table's order, and changes nothing before the last. */
#define DECLARE_HANDLER(name, NAME, results) \
	enum mb_status hypercall_##name(struct hypercall *call);
MB_EACH_RE_HYPERCALL(DECLARE_HANDLER)
MB_EACH_MIEE_HYPERCALL(DECLARE_HANDLER)
#undef DECLARE_HANDLER

/* Leave the handler with a check's status, unless that is OK. */
#define REQUIRE(check) \
	do { \
		enum mb_status refusal = (check); \
		if (refusal != MB_STATUS_OK) \
			return refusal; \
	} while (0)

/* An MIEE call's pointers into the caller's memory. */
static inline bool readable(const struct hypercall *call, uint64_t address, uint64_t size)
{
	return space_allows(&call->miee->space, (struct miee_address){ address }, size, SPACE_READ);
}

static inline bool writable(const struct hypercall *call, uint64_t address, uint64_t size)
{
	return space_allows(&call->miee->space, (struct miee_address){ address }, size,
			    SPACE_WRITE);
}

static inline void copy_from(const struct hypercall *call, uint64_t address, void *bytes,
			     uint64_t size)
{
	space_read(&call->miee->space, (struct miee_address){ address }, bytes, size);
}

static inline void copy_to(const struct hypercall *call, uint64_t address, const void *bytes,
			   uint64_t size)
{
	space_write(&call->miee->space, (struct miee_address){ address }, bytes, size);
}

/* OK or BAD_TOKEN. */
enum mb_status hypercall_check_token(const uint64_t *token);

/* Set `call->miee` from a handle: OK, BAD_HANDLE, WRONG_PROCESS or ENDED. */
enum mb_status hypercall_find_living(struct hypercall *call, const uint64_t *handle);

/* The range must be empty, and the spare queue must cover its tables and `new_frames` more. */
enum mb_status mapping_check_room(const struct miee *miee, struct miee_address start,
				  uint64_t pages, uint64_t new_frames);

/* Copy checked bytes out to a place in the parameter buffer, or in from there. */
void parameters_copy(struct miee *miee, struct miee_address start, uint64_t place, uint64_t size,
		     bool out);

/* The conditions that start, resume and reply share. On OK the MIEE's buffer is translated. */
enum mb_status run_check_entry(struct hypercall *call, const uint64_t *handle,
			       enum miee_state needed, struct re_address buffer, uint64_t pages);
/* Put the MIEE on the CPU, with a new slice. */
void run_enter(struct core_cpu *cpu, struct miee *miee);
/* Take the CPU's MIEE off it, and complete the RE's hypercall. */
void run_stop(struct core_cpu *cpu, enum mb_stop stop, uint64_t value);
/* The CPU's MIEE enters its upcall, or ends if it cannot. */
void run_upcall(struct core_cpu *cpu, enum mb_cause cause, uint32_t vector, uint64_t address);
/* The last step of every event: end a slice that is over, deliver a tick, set the deadline. */
enum core_next run_go_on(struct core_cpu *cpu);

#endif
