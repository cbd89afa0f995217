/*
 * A clock and a console for a test build of the hypervisor, which the linker puts in place of the
 * real ones. No machine's clock stands still, and no UART takes just so many bytes.
 *
 * Time passes only when the suite says so, or when an MIEE loops: then it jumps to the deadline.
 * The vendor's real timer must still end the loop.
 */
#include "stand_ins.h"
#include "x86/cpu.h"

#include <conformance/puppet.h>

/* So that an MIEE gets somewhere between two exits, however near its deadline is. */
#define REAL_SLICE_NS 1000000

uint64_t __real_platform_clock_ns(void);
uint64_t __real_clock_tsc_at(uint64_t nanoseconds);
enum core_next __real_core_miee_timer(struct core_cpu *cpu);
enum core_next __real_core_miee_interrupt(struct core_cpu *cpu);
bool __real_console_boot(uint16_t port);

uint64_t __wrap_platform_clock_ns(void)
{
	return STAND_INS->now_ns;
}

static bool end_loop_if(bool loops, const struct core_cpu *cpu)
{
	if (!loops || STAND_INS->clock_held)
		return false;
	STAND_INS->now_ns = cpu->deadline_ns;
	return true;
}

/* This precedes each entry. A loop of refused hypercalls would get a new timer at every turn. */
uint64_t __wrap_clock_tsc_at(uint64_t nanoseconds)
{
	const struct core_cpu *cpu = &this_cpu()->core;
	const struct mb_registers *miee = &cpu->miee;
	/* RAX then holds a status, which is no call's number. */
	const bool gate_leads_to_itself = miee->rip == MB_GATE_ADDRESS && miee->rcx == miee->rip &&
					  miee->rax == MB_STATUS_UNKNOWN_CALL;

	(void)nanoseconds;
	end_loop_if(gate_leads_to_itself || (miee->rip == PLACE_WAITED && miee->rax), cpu);
	return __real_clock_tsc_at(__real_platform_clock_ns() + REAL_SLICE_NS);
}

enum core_next __wrap_core_miee_timer(struct core_cpu *cpu)
{
	end_loop_if(cpu->miee.rip == PLACE_SPIN, cpu);
	return __real_core_miee_timer(cpu);
}

/* SVM's timer is an interrupt. */
enum core_next __wrap_core_miee_interrupt(struct core_cpu *cpu)
{
	if (end_loop_if(cpu->miee.rip == PLACE_SPIN, cpu))
		return __real_core_miee_timer(cpu);
	return __real_core_miee_interrupt(cpu);
}

bool __wrap_console_boot(uint16_t port)
{
	STAND_INS->linked = true;
	return port == COM3 ? STAND_INS->has_console : __real_console_boot(port);
}

bool __wrap_platform_console_put(uint8_t byte)
{
	if (STAND_INS->room == 0 || STAND_INS->shown == sizeof(STAND_INS->screen))
		return false;
	STAND_INS->room--;
	STAND_INS->screen[STAND_INS->shown++] = byte;
	return true;
}

unsigned __wrap_platform_console_get(void)
{
	const uint8_t key = STAND_INS->keys[0];

	if (STAND_INS->unread == 0)
		return MB_CONSOLE_NO_KEY;
	memmove(STAND_INS->keys, STAND_INS->keys + 1, --STAND_INS->unread);
	return key;
}
