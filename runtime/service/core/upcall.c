/* Faults and ticks. The rules for those that interrupt the runtime are in entry.S. */
#include "memory/direct.h"
#include "signals/signals.h"
#include "threads/scheduler.h"

extern const char entry_syscall[], entry_leave_end[], runtime_text_end[];

static bool within(uint64_t address, uint64_t start, uint64_t end)
{
	return start <= address && address < end;
}

static void serve_in_runtime(struct mb_frame *frame)
{
	if (frame->cause == MB_CAUSE_TICK) {
		tick_deferred = true;
		return;
	}
	/* The program stepped into `syscall`. R11 keeps its trap flag for the way back. */
	require(frame->vector == MB_VECTOR_DEBUG);
	if (frame->registers.rip == MB_DIRECT_ENTRY) {
		frame->registers.r11 = frame->registers.rflags;
		frame->registers.rip = (uintptr_t)entry_syscall;
	}
	frame->registers.rflags &= ~X86_EFLAGS_TF;
}

/* Returns whether the program can go straight on. */
static bool serve_in_program(const struct mb_frame *frame, bool leaving)
{
	if (frame->cause == MB_CAUSE_TICK)
		return false;
	/* A step within entry_leave is the program's trap flag coming back early: it is not due. */
	if (leaving && frame->vector == MB_VECTOR_DEBUG)
		return true;
	return fault_serve(frame->vector, frame->address);
}

void upcall_serve(struct mb_frame *frame)
{
	const uint64_t rip = frame->registers.rip;
	const bool stepped = frame->cause == MB_CAUSE_FAULT && frame->vector == MB_VECTOR_DEBUG;
	const bool leaving = within(rip, (uintptr_t)entry_leave, (uintptr_t)entry_leave_end);

	if ((frame->cause == MB_CAUSE_TICK || stepped) && direct_is_under_way(rip)) {
		/* Steps through a stub are not the program's. */
		tick_deferred |= frame->cause == MB_CAUSE_TICK;
		return;
	}
	if (!leaving) {
		if (within(rip, MB_RUNTIME_BASE, (uintptr_t)runtime_text_end) ||
		    (stepped && rip >= MB_MIEE_END)) {
			serve_in_runtime(frame);
			return;
		}
		current->registers = frame->registers;
	}
	if (serve_in_program(frame, leaving)) {
		frame->registers = current->registers;
		return;
	}
	/* Threads cannot be switched on the upcall's stack, so go on in the thread's own. */
	tick_deferred = true;
	frame->registers.rip = (uintptr_t)entry_leave;
	frame->registers.rflags = MB_FLAGS_FIXED;
}
