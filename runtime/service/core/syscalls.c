/* From a system call's number to its handler, by the table in _abi/syscalls.py. */
#include <minibox/syscalls.h>

#include "attest/sdk.h"
#include "core/syscall.h"
#include "handlers/methods.h"
#include "memory/direct.h"
#include "signals/signals.h"
#include "threads/scheduler.h"

SYSCALL0(forbidden)
{
	return -EPERM;
}

#define DECLARE(number, handler) syscall_handler sys_##handler;
MB_EACH_SYSCALL(DECLARE)

#define ENTRY(number, handler) [number] = sys_##handler,
static syscall_handler *const handlers[] = { MB_EACH_SYSCALL(ENTRY) };

#define SYSCALL_INSTRUCTION_SIZE 2

/* Linux takes the number from EAX alone. */
void syscall_serve(uint32_t number)
{
	struct mb_registers *registers = &current->registers;
	const uint64_t arguments[] = {
		registers->rdi, registers->rsi, registers->rdx,
		registers->r10, registers->r8,	registers->r9,
	};
	syscall_handler *const handler =
		number < COUNT_OF(handlers) ? handlers[number] : sdk_handler(number);
	int64_t result;

	direct_count(registers->rip);
	result = handler ? handler(arguments) : -ENOSYS;
	methods_settle();
	/* rt_sigreturn's result is the program's own RAX, which can be anything. */
	if (number != __NR_rt_sigreturn && (result == -ERESTARTSYS || result == -ERESTARTNOINTR)) {
		const bool restarts = result == -ERESTARTNOINTR || signals_allow_restart();

		registers->rip -= restarts ? SYSCALL_INSTRUCTION_SIZE : 0;
		result = restarts ? (int64_t)number : -EINTR;
	}
	registers->rax = result;
	scheduler_prepare_return();
}
