/* A hypercall from whatever process and CPU this is, in any ring. */
#include "agent.h"

#include <string.h>

_Alignas(16) struct hypercall_desk hypercall_desks[MB_CPUS];
_Static_assert(sizeof(struct hypercall_desk) % 16 == 0, "each desk's vector must be aligned");
bool hypercall_has_avx;
bool hypercall_has_bases;
bool hypercall_is_vmmcall;

void hypercall_make(struct target_call *call)
{
	struct target_context *context = &call->context;
	struct hypercall_desk *desk = &hypercall_desks[call->cpu];

	*desk = (struct hypercall_desk){ .registers = context->registers,
					 .fs = context->fs,
					 .gs = context->gs };
	memcpy(desk->vector, context->vector, sizeof(desk->vector));
	debug_watch_arm();
	(call->cpu ? hypercall_on_cpu1 : hypercall_on_cpu0)();
	context->registers = desk->registers;
	context->fs = desk->fs;
	context->gs = desk->gs;
	context->changed |= desk->vector_changed ? MB_WIRE_CHANGE_VECTOR : 0;
	context->changed |= debug_watch_is_intact() ? 0 : MB_WIRE_CHANGE_DEBUG;
}
