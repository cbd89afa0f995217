/*
 * The host's state on each CPU, and kicks.
 *
 * The OS owns all maskable interrupts, so a kick is an NMI. `kicked` tells it from the OS's NMIs:
 * the sender sets the flag, and the NMI that finds it set is taken for the kick. If that was the
 * OS's, the kick that follows stands in for it.
 */
#include "cpu.h"

#include "apic.h"
#include "memory.h"
#include "miee.h"
#include "traps.h"
#include "vendor.h"

/* PG, WP, NE, ET, MP and PE. */
#define HOST_CR0 0x80010033UL
#define STAY_DOMAIN_BITS 8
#define KICK_PAUSES 4096

/* AMD's manual, volume 2, section 4.8. */
#define DESCRIPTOR_CODE 0x00af9b000000ffffUL
#define DESCRIPTOR_DATA 0x00cf93000000ffffUL
#define DESCRIPTOR_TSS (0x89UL << 40)
#define GATE_INTERRUPT (0x8eUL << 40)
#define GATE_TRAP_STACK BIT(32)

struct cpu *cpus;
unsigned cpu_count;

static uint64_t idt[TRAP_VECTORS][2];
/* CPUs get the lock in the order in which they drew a ticket. */
static atomic_uint next_ticket, served_ticket;

void platform_lock(void)
{
	unsigned ticket = next_ticket++;

	while (served_ticket != ticket)
		relax();
}

void platform_unlock(void)
{
	served_ticket++;
}

static void fill_idt(void)
{
	for (size_t vector = 0; vector < TRAP_VECTORS; vector++) {
		uintptr_t entry = (uintptr_t)trap_entries + vector * TRAP_ENTRY_SIZE;

		idt[vector][0] =
			(entry & 0xffff) | HOST_CS << 16 | GATE_INTERRUPT | (entry >> 16) << 48;
		idt[vector][1] = entry >> 32;
	}
	/* These can come at any time, and BearSSL keeps data below its stack pointer. */
	idt[VECTOR_NMI][0] |= GATE_TRAP_STACK;
	idt[VECTOR_DOUBLE_FAULT][0] |= GATE_TRAP_STACK;
	idt[VECTOR_MACHINE_CHECK][0] |= GATE_TRAP_STACK;
}

static void load_descriptors(struct cpu *cpu)
{
	const struct table_register gdt_register = { sizeof(cpu->gdt) - 1, (uintptr_t)cpu->gdt };
	const struct table_register idt_register = { sizeof(idt) - 1, (uintptr_t)idt };
	const uint64_t tss = (uintptr_t)&cpu->tss;

	cpu->tss.trap_stack = (uintptr_t)cpu->trap_stack + CPU_TRAP_STACK_SIZE;
	cpu->gdt[HOST_CS / 8] = DESCRIPTOR_CODE;
	cpu->gdt[HOST_DS / 8] = DESCRIPTOR_DATA;
	cpu->gdt[HOST_TSS / 8] = (sizeof(cpu->tss) - 1) | (tss & 0xffffff) << 16 | DESCRIPTOR_TSS |
				 (tss >> 24) << 56;
	cpu->gdt[HOST_TSS / 8 + 1] = tss >> 32;
	__asm__ volatile("lgdt %0; lidt %1; ltr %w2; lldt %w4;"
			 "mov %3, %%ds; mov %3, %%es; mov %3, %%ss; mov %4, %%fs; mov %4, %%gs;"
			 "push %5; lea 1f(%%rip), %%rax; push %%rax; lretq; 1:"
			 :
			 : "m"(gdt_register), "m"(idt_register), "r"(HOST_TSS), "r"(HOST_DS),
			   "r"(0), "i"(HOST_CS)
			 : "rax", "memory");
}

void cpu_load_host(struct cpu *cpu)
{
	if (cpu == cpus)
		fill_idt();
	load_descriptors(cpu);
	cpu->self = cpu;
	write_msr(MSR_FS_BASE, (uintptr_t)cpu);
	write_msr(MSR_PAT, PAT_RESET);
	WRITE_REGISTER(cr0, HOST_CR0);
	WRITE_REGISTER(cr4, miee_cr4);
}

void cpu_trap(struct trap_frame *frame)
{
	struct cpu *cpu = this_cpu();

	if (frame->vector == VECTOR_NMI) {
		if (!atomic_exchange(&cpu->kicked, false))
			cpu->nmi_for_os = true;
		if (vendor->note_nmi)
			vendor->note_nmi();
	} else if (frame->vector == VECTOR_SECURITY) {
		cpu->startup = STARTUP_WAITING;
	} else if (frame->vector == MB_VECTOR_PROTECTION && frame->rip >= (uintptr_t)try_start &&
		   frame->rip < (uintptr_t)try_failed) {
		frame->rip = (uintptr_t)try_failed;
	} else {
		panic("exception %lu at offset 0x%lx of the image, with error code 0x%lx and CR2 "
		      "0x%lx",
		      frame->vector, frame->rip - (uintptr_t)image_start, frame->error_code,
		      READ_REGISTER(cr2));
	}
}

void cpu_begin_stay(struct cpu *cpu, unsigned domain)
{
	cpu->stay = ++cpu->stays << STAY_DOMAIN_BITS | domain;
}

void cpu_end_stay(struct cpu *cpu)
{
	cpu->stay = 0;
}

bool cpu_take_flush(struct cpu *cpu, unsigned domain)
{
	return atomic_fetch_and(&cpu->stale_domains, ~BIT(domain)) & BIT(domain);
}

void cpu_evict(struct cpu *cpu, unsigned domain)
{
	uint64_t stay = cpu->stay;

	if (stay == 0 || (domain != DOMAIN_ANY && stay % BIT(STAY_DOMAIN_BITS) != domain))
		return;
	/* A kick that arrives just before the CPU enters or halts is used up, so send another. */
	for (unsigned waited = 0; cpu->stay == stay; waited++) {
		/* But not at once: that could keep it in its handler for ever. */
		if (waited % KICK_PAUSES == 0 && !atomic_exchange(&cpu->kicked, true))
			apic_send(cpu->apic_id, APIC_NMI);
		relax();
	}
}
