/*
 * minibox.h in a module. The service runtime's own handlers serve it, so blobs and quotes are the
 * same as a program's. The linker takes this file only for a module that uses it.
 */
#include "core/syscall.h"
#include "memory/user.h"

#include <minibox_module.h>

syscall_handler sys_minibox_pcr_read, sys_minibox_pcr_extend, sys_minibox_seal, sys_minibox_unseal,
	sys_minibox_quote;

int64_t user_read(void *target, uint64_t address, size_t size)
{
	memcpy(target, (const void *)address, size);
	return 0;
}

int64_t user_write(uint64_t address, const void *source, size_t size)
{
	memcpy((void *)address, source, size);
	return 0;
}

int64_t user_write_optional(uint64_t address, const void *source, size_t size)
{
	return address ? user_write(address, source, size) : 0;
}

long minibox_call(enum minibox_call call, size_t a, size_t b, size_t c, size_t d, size_t e)
{
	const uint64_t arguments[] = { a, b, c, d, e };

	switch (call) {
	case MINIBOX_CALL_PCR_READ:
		return sys_minibox_pcr_read(arguments);
	case MINIBOX_CALL_PCR_EXTEND:
		return sys_minibox_pcr_extend(arguments);
	case MINIBOX_CALL_SEAL:
		return sys_minibox_seal(arguments);
	case MINIBOX_CALL_UNSEAL:
		return sys_minibox_unseal(arguments);
	case MINIBOX_CALL_QUOTE:
		return sys_minibox_quote(arguments);
	default:
		return -ENOSYS;
	}
}
