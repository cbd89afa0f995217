/* What the files of a module's runtime share. */
#ifndef MODULE_MODULE_H
#define MODULE_MODULE_H

#include <minibox/hypercall_stubs.h>
#include <minibox/module.h>

/* `ending` is as in struct mb_module_exit. */
_Noreturn static inline void module_end(uint32_t ending, uint32_t detail)
{
	for (;;)
		mb_exit((uint64_t)ending << 32 | detail);
}

/* Makes a SuperCall, and returns the host's result. */
uint64_t module_call_out(const struct mb_descriptor *descriptor);

/* entry.S leads to these. */
_Noreturn void module_enter(unsigned entry);
_Noreturn void module_fault(const struct mb_frame *frame);
_Noreturn void module_system_call(uint32_t number);

#endif
