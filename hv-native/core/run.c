/*
 * Running an MIEE: entries, stops, slices, ticks and the upcall.
 *
 * - `miee->cpu` and `cpu->running` point to each other exactly while the state is MIEE_RUNNING.
 * - An MIEE's registers come only from a measured entry, its own last stop, or its own frame.
 * - A slice is fixed at the entry. Every event ends in run_go_on, so nothing can extend it.
 */
#include "hypercall.h"
#include "platform.h"
#include "re_memory.h"

/* How soon to look again when a tick is due but the MIEE is in the port's code. */
#define TICK_RETRY_NS 50000

enum mb_status run_check_entry(struct hypercall *call, const uint64_t *handle,
			       enum miee_state needed, struct re_address buffer, uint64_t pages)
{
	REQUIRE(hypercall_find_living(call, handle));
	if (call->miee->state == MIEE_RUNNING)
		return MB_STATUS_BUSY;
	if (call->miee->state != needed)
		return MB_STATUS_WRONG_STATE;
	REQUIRE(re_check_range(buffer, pages, MB_BUFFER_PAGES));
	/* These fields mean nothing until it runs, so a refusal may leave them changed. */
	call->miee->buffer_pages = pages;
	return shared_translate(&call->miee->sharing, call->caller,
				re_translate(call->caller, buffer, pages, call->miee->buffer));
}

void run_enter(struct core_cpu *cpu, struct miee *miee)
{
	miee->state = MIEE_RUNNING;
	miee->cpu = cpu;
	cpu->running = miee;
	cpu->slot = miee->holding.slot;
	cpu->miee = miee->registers;
	cpu->slice_end_ns = state_clock_ns() + miee->slice_ns;
	shared_enter(&miee->sharing, cpu->slot);
	platform_enter(cpu, cpu->slot);
}

void run_stop(struct core_cpu *cpu, enum mb_stop stop, uint64_t value)
{
	struct miee *miee = cpu->running;
	bool lives =
		stop == MB_STOP_CALLED || stop == MB_STOP_PREEMPTED || stop == MB_STOP_FINISHED;

	if (miee) {
		miee->state = stop == MB_STOP_CALLED ? MIEE_CALLING : MIEE_PREEMPTED;
		if (stop == MB_STOP_FINISHED)
			miee->state = MIEE_READY;
		miee->registers = cpu->miee;
		miee->cpu = NULL;
		if (!lives)
			state_end(miee);
	}
	cpu->running = NULL;
	/* They stay only in the slot, where teardown wipes them. */
	cpu->miee = (struct mb_registers){ 0 };
	platform_leave(cpu, lives);
	cpu->os.rdi = stop;
	cpu->os.rsi = value;
}

static uint64_t user_flags(uint64_t rflags)
{
	return (rflags & MB_FLAGS_USER) | MB_FLAGS_FIXED;
}

static bool frame_writable(struct miee *miee)
{
	return space_allows(&miee->space, (struct miee_address){ miee->config.upcall_frame },
			    sizeof(struct mb_frame), SPACE_WRITE);
}

void run_upcall(struct core_cpu *cpu, enum mb_cause cause, uint32_t vector, uint64_t address)
{
	struct miee *miee = cpu->running;
	struct miee_address place = { miee->config.upcall_frame };
	struct mb_frame frame;

	if (miee->in_upcall || !frame_writable(miee)) {
		run_stop(cpu, MB_STOP_FAULTED, 0);
		return;
	}
	frame = (struct mb_frame){ cpu->miee, cause, vector, address };
	frame.registers.rflags = user_flags(frame.registers.rflags);
	space_write(&miee->space, place, &frame, sizeof(frame));
	crypto_wipe(&frame, sizeof(frame));

	miee->in_upcall = true;
	cpu->miee.rip = miee->config.upcall_entry;
	cpu->miee.rsp = place.value;
	cpu->miee.rdi = place.value;
	cpu->miee.rflags = MB_FLAGS_FIXED;
}

enum core_next run_go_on(struct core_cpu *cpu)
{
	struct miee *miee = cpu->running;
	uint64_t now_ns;
	uint64_t tick_ns;

	if (!miee)
		return CORE_RUN_OS;
	now_ns = state_clock_ns();
	if (now_ns >= cpu->slice_end_ns) {
		run_stop(cpu, MB_STOP_PREEMPTED, 0);
		return CORE_RUN_OS;
	}

	/* The upcall ends with a hypercall, so a masked tick needs no timer. */
	tick_ns = miee->alarm_ns == 0 || miee->in_upcall ? UINT64_MAX : miee->alarm_ns;
	if (tick_ns <= now_ns && cpu->miee.rip >= MB_MIEE_END) {
		tick_ns = now_ns + TICK_RETRY_NS;
	} else if (tick_ns <= now_ns) {
		miee->alarm_ns = 0;
		tick_ns = UINT64_MAX;
		run_upcall(cpu, MB_CAUSE_TICK, 0, 0);
	}
	cpu->deadline_ns = tick_ns < cpu->slice_end_ns ? tick_ns : cpu->slice_end_ns;
	return cpu->running ? CORE_RUN_MIEE : CORE_RUN_OS;
}

enum mb_status hypercall_start(struct hypercall *call)
{
	const __auto_type given = &call->arguments.start;
	struct miee *miee;

	REQUIRE(run_check_entry(call, given->handle, MIEE_READY,
				(struct re_address){ given->buffer }, given->pages));
	miee = call->miee;
	if (given->entry >= MB_ENTRIES || miee->config.entries[given->entry] == 0)
		return MB_STATUS_BAD_ENTRY;

	miee->registers = (struct mb_registers){ .rip = miee->config.entries[given->entry],
						 .rflags = MB_FLAGS_FIXED };
	run_enter(call->cpu, miee);
	return MB_STATUS_OK;
}

enum mb_status hypercall_resume(struct hypercall *call)
{
	const __auto_type given = &call->arguments.resume;

	REQUIRE(run_check_entry(call, given->handle, MIEE_PREEMPTED,
				(struct re_address){ given->buffer }, given->pages));
	run_enter(call->cpu, call->miee);
	return MB_STATUS_OK;
}

enum mb_status hypercall_exit(struct hypercall *call)
{
	run_stop(call->cpu, MB_STOP_EXITED, call->arguments.exit.value);
	return MB_STATUS_OK;
}

enum mb_status hypercall_set_tls(struct hypercall *call)
{
	const __auto_type given = &call->arguments.set_tls;

	if (given->fs > MB_ADDRESS_MASK || given->gs > MB_ADDRESS_MASK)
		return MB_STATUS_BAD_BASE;
	platform_set_tls(call->cpu, given->fs, given->gs);
	return MB_STATUS_OK;
}

enum mb_status hypercall_upcall_return(struct hypercall *call)
{
	struct miee *miee = call->miee;
	struct mb_registers *registers = &call->cpu->miee;

	if (!miee->in_upcall)
		return MB_STATUS_NOT_IN_UPCALL;
	if (!frame_writable(miee))
		return MB_STATUS_BAD_FRAME;

	space_read(&miee->space,
		   (struct miee_address){ miee->config.upcall_frame + MB_OFFSET_FRAME_REGISTERS },
		   registers, sizeof(*registers));
	registers->rip &= MB_ADDRESS_MASK;
	registers->rflags = user_flags(registers->rflags);
	miee->in_upcall = false;
	return MB_STATUS_OK;
}

enum mb_status hypercall_clock(struct hypercall *call)
{
	call->results.clock.nanoseconds = state_clock_ns();
	return MB_STATUS_OK;
}

enum mb_status hypercall_set_alarm(struct hypercall *call)
{
	call->miee->alarm_ns = call->arguments.set_alarm.nanoseconds;
	return MB_STATUS_OK;
}
