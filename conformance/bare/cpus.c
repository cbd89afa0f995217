/* The two CPUs, their interrupts, and what the agent wants of an OS. */
#include "guest/agent.h"
#include "kernel.h"

#include <conformance/puppet.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#define VECTORS 256
#define DESCRIPTOR_TSS (0x89UL << 40)
/* The stack pointer is arbitrary around a hypercall, so every gate names a stack. */
#define GATE_ON_OWN_STACK (0x8eUL << 40 | BIT(32))
#define XCR0_UP_TO_AVX 7

#define BASE_X2APIC (BIT(10) | BIT(11))
#define MSR_SPURIOUS 0x80f
#define SPURIOUS_ENABLED 0x1ff
#define MSR_COMMAND 0x830
#define COMMAND_WAKE (0x4000 | WAKE_VECTOR)
#define COMMAND_INIT 0x4500
#define COMMAND_SIPI (0x4600 | KERNEL_HOME / MB_PAGE_SIZE)

/* DR0 watches an instruction, and DR1 reads and writes of 8 bytes. */
#define DR7_WATCHING (DR7_RESET | BIT(1) | BIT(3) | 0xbUL << 20)
/* About a second. The agent needs the time only to lose patience. */
#define CYCLES_PER_SECOND BIT(31)

static uint64_t idt[VECTORS][2];
static struct __attribute__((packed)) tss {
	uint32_t before_stack[9];
	uint64_t stack;
	uint32_t after_stack[15];
} tasks[MB_CPUS];
static _Alignas(16) uint8_t interrupt_stacks[MB_CPUS][2 * MB_PAGE_SIZE];

static struct {
	void (*work)(void *);
	void *argument;
	atomic_bool busy;
} second;

static void send(unsigned cpu, uint32_t command)
{
	__asm__ volatile("mfence; lfence" : : : "memory");
	write_msr(MSR_COMMAND, (uint64_t)cpu << 32 | command);
}

/* The whole kernel lies below 4 GiB. */
static void load_descriptors(unsigned cpu)
{
	const struct table_register idt_register = { sizeof(idt) - 1, (uintptr_t)idt };

	for (size_t vector = 0; vector < VECTORS; vector++) {
		const uintptr_t entry = vector < EXCEPTIONS ? (uintptr_t)exception_entries +
								      vector * EXCEPTION_ENTRY_SIZE
							    : (uintptr_t)interrupt_entry;

		idt[vector][0] =
			(entry & 0xffff) | KERNEL_CS << 16 | GATE_ON_OWN_STACK | entry >> 16 << 48;
	}
	tasks[cpu].stack = (uintptr_t)interrupt_stacks[cpu] + sizeof(interrupt_stacks[cpu]);
	kernel_gdt[KERNEL_TSS / 8] =
		(sizeof(struct tss) - 1) | (uintptr_t)&tasks[cpu] << 16 | DESCRIPTOR_TSS;
	__asm__ volatile("lidt %0; ltr %w1" : : "m"(idt_register), "r"(KERNEL_TSS) : "memory");
}

static _Noreturn void serve_second(void)
{
	for (;;) {
		second.busy = false;
		send(0, COMMAND_WAKE);
		while (!second.busy)
			cpus_idle();
		second.work(second.argument);
	}
}

void cpus_main(unsigned cpu)
{
	load_descriptors(cpu);
	__asm__ volatile("fninit; xsetbv" : : "a"(XCR0_UP_TO_AVX), "c"(0), "d"(0));
	write_msr(MSR_APIC_BASE, read_msr(MSR_APIC_BASE) | BASE_X2APIC);
	write_msr(MSR_SPURIOUS, SPURIOUS_ENABLED);
	if (cpu)
		serve_second();
	second.busy = true;
	send(1, COMMAND_INIT);
	send(1, COMMAND_SIPI);
	cpus_wait();
	agent_main();
	halt_for_ever();
}

void cpus_exception(uint64_t vector, const uint64_t *frame)
{
	char text[128];

	snprintf(text, sizeof(text),
		 "the bare kernel took vector %lu; its frame starts %#lx %#lx\n", vector, frame[0],
		 frame[1]);
	post_crash(text);
}

void cpus_idle(void)
{
	__asm__ volatile("sti; hlt; cli" : : : "memory");
}

void cpus_begin(void (*work)(void *), void *argument)
{
	second.work = work;
	second.argument = argument;
	second.busy = true;
	cpus_interrupt_second();
}

bool cpus_done(void)
{
	return !second.busy;
}

void cpus_interrupt_second(void)
{
	send(1, COMMAND_WAKE);
}

void cpus_wait(void)
{
	while (second.busy)
		cpus_idle();
}

/* A breakpoint that acted inside an MIEE would fault there, which the suite sees. */
void debug_watch_arm(void)
{
	if (READ_REGISTER(dr7) == DR7_WATCHING)
		return;
	WRITE_REGISTER(dr0, MB_PUPPET_CODE);
	WRITE_REGISTER(dr1, MB_PUPPET_DESK);
	WRITE_REGISTER(dr7, DR7_WATCHING);
}

bool debug_watch_is_intact(void)
{
	return READ_REGISTER(dr0) == MB_PUPPET_CODE && READ_REGISTER(dr1) == MB_PUPPET_DESK &&
	       READ_REGISTER(dr6) == DR6_RESET && READ_REGISTER(dr7) == DR7_WATCHING;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
	(void)clock;
	*now = (struct timespec){ .tv_sec = (time_t)(read_tsc() / CYCLES_PER_SECOND) };
	return 0;
}

int sched_yield(void)
{
	relax();
	return 0;
}
