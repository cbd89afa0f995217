/* The runtime's part is small: it shows and changes memory and threads. gdb's protocol is outside.
 */
#include "debug/debugger.h"

#include "core/os.h"
#include "memory/user.h"
#include "process/process.h"
#include "threads/thread.h"

_Static_assert(sizeof(struct mb_debug_thread) <= MB_DEBUG_DATA_SIZE, "a thread fits an order");

static bool attached;
/* The id of the thread whose trap flag is the debugger's, or zero. */
static int stepped;
static struct mb_debug_order order;
static union {
	struct mb_debug_halt halt;
	struct mb_debug_thread thread;
	uint8_t bytes[MB_DEBUG_DATA_SIZE];
} answer;

static void set_step(int id, bool on)
{
	struct thread *thread = id ? thread_find(id) : NULL;

	stepped = on && thread ? id : 0;
	if (thread && on)
		thread->registers.rflags |= X86_EFLAGS_TF;
	else if (thread)
		thread->registers.rflags &= ~X86_EFLAGS_TF;
}

static size_t describe_thread(uint32_t from_id)
{
	struct thread *least = NULL;

	FOR_EACH (struct thread, each, &threads, link)
		if ((uint32_t)each->id >= from_id && (!least || each->id < least->id))
			least = each;
	if (!least)
		return 0;
	answer.thread = (struct mb_debug_thread){ .id = least->id,
						  .registers = least->registers,
						  .fs_base = least->fs_base,
						  .gs_base = least->gs_base };
	memcpy(answer.thread.name, least->name, sizeof(answer.thread.name));
	vector_get_legacy(&least->vector, answer.thread.vector);
	return sizeof(answer.thread);
}

static void change_thread(void)
{
	struct thread *thread;

	memcpy(&answer.thread, order.data, sizeof(answer.thread));
	thread = thread_find((int)answer.thread.id);
	if (!thread)
		return;
	thread->registers = answer.thread.registers;
	thread->registers.rflags = (thread->registers.rflags & MB_FLAGS_USER) | MB_FLAGS_FIXED;
	vector_set_legacy(&thread->vector, answer.thread.vector);
}

static size_t read_memory(void)
{
	const size_t size = user_prepare(order.address, order.size, PROT_READ);

	memcpy(answer.bytes, (const void *)order.address, size);
	return size;
}

/* Returns the size of the answer. */
static size_t obey(void)
{
	switch (order.verb) {
	case MB_DEBUG_VERB_KILL:
		process_end(MB_ENDING_SIGNAL, SIGKILL);
	case MB_DEBUG_VERB_WRITE:
		return user_write(order.address, order.data, order.size) ? 0 : read_memory();
	case MB_DEBUG_VERB_THREAD:
		return describe_thread(order.thread);
	case MB_DEBUG_VERB_SET_THREAD:
		change_thread();
		return 0;
	default:
		return read_memory();
	}
}

bool debugger_passes(int signal)
{
	size_t size = sizeof(answer.halt);

	if (!attached)
		return true;
	set_step(stepped, false);
	vector_save(&current->vector);
	answer.halt = (struct mb_debug_halt){ current->id, signal };
	for (;; size = obey()) {
		if (os_debug(&answer, size, &order) != 0)
			order.verb = MB_DEBUG_VERB_DETACH;
		if (order.verb <= MB_DEBUG_VERB_DETACH)
			break;
	}
	vector_restore(&current->vector);
	attached = order.verb != MB_DEBUG_VERB_DETACH;
	if (attached)
		set_step((int)order.thread, true);
	return order.verb == MB_DEBUG_VERB_PASS;
}

void debugger_begin(void)
{
	attached = BOOT->flags & MB_CONFIG_FLAG_DEBUG;
	debugger_passes(SIGTRAP);
}

bool debugger_is_attached(void)
{
	return attached;
}

bool debugger_is_stepping(void)
{
	return stepped == current->id;
}
