/* What stands in for the MIEE around a part of the service runtime. */
#ifndef FUZZ_PARSERS_BOX_H
#define FUZZ_PARSERS_BOX_H

#include "core/base.h"
#include "harness.h"

/* The target answers the hypercall `call_out` with this, which returns the OS's result. */
int64_t box_call_out(const struct mb_descriptor *call);

/* BOOT, to be written. It is zeros at the first call for each input. */
struct mb_boot *box_boot(void);

static inline void *bytes_of(const struct mb_descriptor *call, size_t index)
{
	return (void *)call->parameters[index].value;
}

#endif
