/* All that belongs to one thread of the program. */
#ifndef SERVICE_THREAD_H
#define SERVICE_THREAD_H

/* For entry.S. */
#define THREAD_STACK_TOP MB_SIZEOF_REGISTERS
#define RUNTIME_STACK_SIZE 0x8000

#ifndef __ASSEMBLER__
#include "core/list.h"
#include "core/vector.h"

/* Ids do not come from the OS. Neither is 1, which programs take for init. */
#define PROCESS_ID 1000
#define PARENT_ID 999

#define THREAD_NAME_SIZE 16

/* Signals that were sent and not yet taken, oldest first. */
struct signal_queue {
	uint64_t set;
	struct list signals;
};

/* An exception, as a signal frame and a report describe it. */
struct fault {
	uint32_t vector;
	uint32_t error_code;
	uint64_t address;
};

struct thread {
	/* The program's, whenever the runtime is at work for this thread. */
	struct mb_registers registers;
	/* Of the stack on which its system calls are served. */
	uint64_t stack_top;

	int id;
	char name[THREAD_NAME_SIZE];
	uint64_t fs_base, gs_base;
	uint64_t clear_id_address, robust_list;
	uint64_t cpu_time;
	/* The program may set these and read them back. All threads get equal turns regardless. */
	struct {
		int policy, priority, nice;
	} scheduling;

	/* In `threads`, and among those that wait for their turn. */
	struct link link, turn;
	bool asleep;
	/* What it waits for has happened, as opposed to a signal or a deadline. */
	bool woken;
	/* While another thread runs. */
	uint64_t stack_pointer;
	struct vector_state vector;

	/* It must look at its own and the process's signals before it goes on with the program. */
	bool signalled;
	uint64_t blocked;
	/* While a call such as ppoll has replaced `blocked`: what to put back. */
	uint64_t usual_blocked;
	bool blocked_replaced;
	/* Signals that end a wait although they are blocked, for sigtimedwait. */
	uint64_t awaited;
	struct signal_queue pending;
	stack_t signal_stack;
	struct fault last_fault;
	/* The innermost call of one of the program's methods that is under way. */
	struct method_call *method_call;
};

_Static_assert(offsetof(struct thread, stack_top) == THREAD_STACK_TOP, "entry.S reads it");

extern struct thread *current;
/* Oldest first. */
extern struct list threads;

/* Makes the thread that is running now, on this stack, the first. */
void thread_adopt_first(uint64_t stack_top);
/* Lays out an empty stack, so that a switch to the result goes on with the program. */
uint64_t thread_first_frame(uint64_t stack_top);
/* Zero means the current one. NULL if there is none. */
struct thread *thread_find(int id);

/* Whether an argument of a call such as getpgid names this process. */
static inline bool is_own_id(int id)
{
	return id == PROCESS_ID || thread_find(id);
}

/* Goes on with the program, from `current->registers`. */
_Noreturn void entry_leave(void);
/* Saves where this stack is, and returns on the other. */
void entry_switch(uint64_t *stack_pointer, uint64_t other);

#endif
#endif
