/* The lives of threads: clone, exit and their own storage. */
#include <asm/prctl.h>
#include <linux/sched.h>

#include "core/syscall.h"
#include "memory/heap.h"
#include "memory/user.h"
#include "process/process.h"
#include "signals/signals.h"
#include "threads/futex.h"
#include "threads/scheduler.h"

#define THREAD_LIMIT 32768
/* Twice as many, so that an id is not soon used again. */
#define IDS (2 * THREAD_LIMIT)
#define IDS_PER_GROUP 256

#define SHARES_ALL (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD)
#define THREAD_OPTIONS \
	(CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | \
	 CLONE_CHILD_CLEARTID | CLONE_DETACHED | CLONE_PARENT | CLONE_IO | CLONE_PTRACE | \
	 CLONE_UNTRACED)

/* What entry_switch pops, and the return address that thread_begin seems to be called with. */
struct first_frame {
	uint64_t saved_registers[6];
	void (*start)(void);
	uint64_t no_caller;
};

static struct thread first_thread;
struct thread *current = &first_thread;
struct list threads;

static size_t thread_count;
static struct thread **by_id[IDS / IDS_PER_GROUP];
/* A thread cannot free the stack that it is on, so the next one to exit does. */
static struct thread *last_to_exit;

static struct thread **slot_of(int id)
{
	const unsigned int index = id - PROCESS_ID;
	struct thread ***group = &by_id[index / IDS_PER_GROUP];

	if (!*group)
		*group = heap_allocate(IDS_PER_GROUP * sizeof(struct thread *));
	return &(*group)[index % IDS_PER_GROUP];
}

struct thread *thread_find(int id)
{
	if (id == 0 || id == current->id)
		return current;
	return id >= PROCESS_ID && id < PROCESS_ID + IDS ? *slot_of(id) : NULL;
}

static int choose_id(void)
{
	static int last = PROCESS_ID;

	do
		last = last + 1 < PROCESS_ID + IDS ? last + 1 : PROCESS_ID + 1;
	while (*slot_of(last));
	return last;
}

static void enrol(struct thread *thread, int id, uint64_t stack_top)
{
	thread->id = id;
	thread->stack_top = stack_top;
	thread->signal_stack.ss_flags = SS_DISABLE;
	list_append(&threads, &thread->link);
	*slot_of(id) = thread;
	thread_count++;
}

void thread_adopt_first(uint64_t stack_top)
{
	enrol(current, PROCESS_ID, stack_top);
}

_Noreturn static void thread_begin(void)
{
	scheduler_prepare_return();
	entry_leave();
}

uint64_t thread_first_frame(uint64_t stack_top)
{
	struct first_frame *frame = (struct first_frame *)stack_top - 1;

	frame->start = thread_begin;
	return (uintptr_t)frame;
}

/* Makes a copy of the current thread, which has its first turn soon. */
static struct thread *create(void)
{
	struct thread *thread = heap_allocate(sizeof(*thread));

	enrol(thread, choose_id(),
	      (uintptr_t)heap_allocate(RUNTIME_STACK_SIZE) + RUNTIME_STACK_SIZE);
	thread->stack_pointer = thread_first_frame(thread->stack_top);

	thread->registers = current->registers;
	thread->fs_base = current->fs_base;
	thread->gs_base = current->gs_base;
	thread->scheduling = current->scheduling;
	thread->blocked = current->blocked;
	memcpy(thread->name, current->name, sizeof(thread->name));
	vector_save(&thread->vector);
	thread->asleep = true;
	scheduler_rouse(thread);
	return thread;
}

SYSCALL(clone, uint32_t flags, uint64_t stack, uint64_t parent_id_address, uint64_t id_address,
	uint64_t fs_base)
{
	if ((flags & CLONE_THREAD && !(flags & CLONE_SIGHAND)) ||
	    (flags & CLONE_SIGHAND && !(flags & CLONE_VM)))
		return -EINVAL;
	if ((flags & SHARES_ALL) != SHARES_ALL)
		return process_refuse_another();
	if (flags & ~(SHARES_ALL | THREAD_OPTIONS | CSIGNAL))
		return -EINVAL;
	if (flags & CLONE_SETTLS && fs_base >= TASK_SIZE)
		return -EPERM;
	if (thread_count == THREAD_LIMIT)
		return -EAGAIN;

	struct thread *thread = create();

	thread->registers.rax = 0;
	if (stack)
		thread->registers.rsp = stack;
	if (flags & CLONE_SETTLS)
		thread->fs_base = fs_base;
	if (flags & CLONE_CHILD_CLEARTID)
		thread->clear_id_address = id_address;
	if (flags & CLONE_CHILD_SETTID)
		user_write(id_address, &thread->id, sizeof(thread->id));
	if (flags & CLONE_PARENT_SETTID)
		user_write(parent_id_address, &thread->id, sizeof(thread->id));
	return thread->id;
}

SYSCALL(clone3, uint64_t address, size_t size)
{
	struct clone_args given = { 0 };

	if (size < CLONE_ARGS_SIZE_VER0 || size > PAGE)
		return size > PAGE ? -E2BIG : -EINVAL;
	if (user_read(&given, address, min(size, sizeof(given))))
		return -EFAULT;
	if (!(given.flags & CLONE_THREAD))
		return process_refuse_another();
	if (given.flags > UINT32_MAX || given.flags & (CSIGNAL | CLONE_DETACHED) ||
	    given.exit_signal || given.set_tid_size || !given.stack != !given.stack_size)
		return -EINVAL;
	return serve_clone(given.flags, given.stack + given.stack_size, given.parent_tid,
			   given.child_tid, given.tls);
}

SYSCALL(exit, int status)
{
	if (thread_count == 1)
		process_end(MB_ENDING_STATUS, status & 0xff);
	futex_abandon_all();
	signals_leave_thread();
	list_remove(&current->link);
	*slot_of(current->id) = NULL;
	thread_count--;

	if (last_to_exit && last_to_exit != &first_thread) {
		heap_free((void *)(last_to_exit->stack_top - RUNTIME_STACK_SIZE),
			  RUNTIME_STACK_SIZE);
		heap_free(last_to_exit, sizeof(*last_to_exit));
	}
	last_to_exit = current;
	for (;;)
		scheduler_sleep();
}

SYSCALL0(gettid)
{
	return current->id;
}

SYSCALL(arch_prctl, int operation, uint64_t address)
{
	switch (operation) {
	case ARCH_SET_FS:
	case ARCH_SET_GS:
		if (address >= TASK_SIZE)
			return -EPERM;
		*(operation == ARCH_SET_FS ? &current->fs_base : &current->gs_base) = address;
		must(mb_set_tls(current->fs_base, current->gs_base));
		return 0;
	case ARCH_GET_FS:
		return user_write(address, &current->fs_base, sizeof(current->fs_base));
	case ARCH_GET_GS:
		return user_write(address, &current->gs_base, sizeof(current->gs_base));
	case ARCH_GET_CPUID:
		return 1;
	default:
		return -EINVAL;
	}
}
