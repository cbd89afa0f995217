/*
 * Calls from the runtime into the program. The system call that makes one waits on the thread's
 * stack in the runtime, and the thread gets another for the system calls that the method makes. So
 * a method can do whatever the program can, and other threads run meanwhile.
 */
#include "handlers/methods.h"
#include "memory/heap.h"
#include "memory/user.h"
#include "threads/thread.h"

/* The System V ABI lets a function keep data this far below its stack pointer. */
#define RED_ZONE 128
#define STACK_ALIGNMENT 16UL

struct method_call {
	/* The thread, as the system call left it. */
	struct method_call *outer;
	struct mb_registers registers;
	struct vector_state vector;
	uint64_t stack_top, stack_pointer;

	int64_t result;
};

static struct minibox_methods table;
/* The SDK's function that calls a method and then returns here; zero until there is a table. */
static uint64_t dispatcher;
/* One is kept, as zeroing a new one would cost more than the call. */
static char *spare_stack;

SYSCALL(minibox_set_methods, uint64_t methods, uint64_t dispatch)
{
	if (dispatcher)
		return -EBUSY;
	if (user_read(&table, methods, sizeof(table)))
		return -EFAULT;
	if (!table.open || !dispatch)
		return -EINVAL;
	dispatcher = dispatch & MB_ADDRESS_MASK;
	return 0;
}

const struct minibox_methods *methods_table(void)
{
	return dispatcher ? &table : NULL;
}

uint64_t method_scratch(size_t size)
{
	return (current->registers.rsp - RED_ZONE - size) & -STACK_ALIGNMENT;
}

static void aim(const void *method, size_t scratch_size, const uint64_t arguments[4])
{
	current->registers = (struct mb_registers){
		.rip = dispatcher,
		/* As if a return address had been pushed. */
		.rsp = method_scratch(scratch_size) - sizeof(uint64_t),
		.rflags = MB_FLAGS_FIXED,
		.rdi = arguments[0],
		.rsi = arguments[1],
		.rdx = arguments[2],
		.rcx = arguments[3],
		.r8 = (uintptr_t)method,
	};
}

int64_t method_call(const void *method, size_t scratch_size, const uint64_t arguments[4])
{
	struct method_call call = { current->method_call, current->registers,
				    .stack_top = current->stack_top };
	char *stack = spare_stack ?: heap_allocate(RUNTIME_STACK_SIZE);

	spare_stack = NULL;
	vector_save(&call.vector);
	vector_reset();
	aim(method, scratch_size, arguments);
	current->method_call = &call;
	current->stack_top = (uintptr_t)stack + RUNTIME_STACK_SIZE;
	entry_switch(&call.stack_pointer, thread_first_frame(current->stack_top));

	current->method_call = call.outer;
	current->stack_top = call.stack_top;
	current->registers = call.registers;
	vector_restore(&call.vector);
	heap_free(spare_stack, RUNTIME_STACK_SIZE);
	spare_stack = stack;
	return call.result;
}

SYSCALL(minibox_return, int64_t result)
{
	uint64_t abandoned;

	if (!current->method_call)
		return -EINVAL;
	current->method_call->result = result;
	entry_switch(&abandoned, current->method_call->stack_pointer);
	end_box(MB_ENDING_BUG, 0);
}
