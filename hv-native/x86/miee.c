/*
 * MIEEs as guests: what each slot holds, and what becomes of each exit.
 *
 * - An MIEE's nested tables reach its own frames, its slot's port pages and the gate's page.
 * - It is in ring 0 only for the four instructions after `syscall`. An exit from there is completed
 *   here, so every entry is to ring 3, and a slot needs no control block of its own.
 * - A CPU uses its slot only under the core's lock or during its stay.
 */
#include "miee.h"

#include "clock.h"
#include "instruction.h"
#include "memory.h"
#include "os.h"
#include "traps.h"

#define PORT_TABLES 3
#define PORT_MAPPED_SIZE (2 * MB_PAGE_SIZE)
#define HAS_FSGSBASE BIT(0)

struct port_pages {
	_Alignas(MB_PAGE_SIZE) uint64_t tables[PORT_TABLES][TABLE_ENTRIES];
	/* This page is at MIEE_GDT. */
	uint64_t gdt[(MIEE_RETURN_FRAME - MIEE_GDT) / 8];
	struct {
		uint64_t rip, cs, rflags, rsp, ss;
	} frame;
};

static struct slot {
	struct port_pages pages;
	struct vector_state vectors;
	struct miee_segments segments;
	struct paddr root;
} slots[MB_SLOTS];

extern const char gate_page[], gate_return[];

uint64_t miee_cr4;

void miee_boot(void)
{
	miee_cr4 = CR4_PAE | CR4_MCE | CR4_OSFXSR | CR4_OSXMMEXCPT | CR4_OSXSAVE;
	if (cpuid(7, 0).ebx & HAS_FSGSBASE)
		miee_cr4 |= CR4_FSGSBASE;
	vectors_boot();
}

bool platform_miee_create(unsigned slot)
{
	struct tables *nested = &nested_tables[slot];
	uintptr_t pages = (uintptr_t)&slots[slot].pages;

	tables_clear(nested);
	tables_map(nested, pages, pages + sizeof(struct port_pages), ACCESS_READ | ACCESS_WRITE);
	tables_redirect(nested, (uintptr_t)gate_page, (uintptr_t)gate_page,
			ACCESS_READ | ACCESS_EXECUTE);
	memory_shoot_down(slot);
	return true;
}

uint64_t platform_miee_prepare(unsigned slot, struct paddr root, struct miee_address syscall_entry)
{
	const struct table_format *user = &tables_x86_format;
	struct port_pages *pages = &slots[slot].pages;

	slots[slot].root = root;
	vectors_reset(&slots[slot].vectors);
	/* Flat and accessed. No segment is 32-bit code, so the MIEE stays in 64-bit mode. */
	pages->gdt[MIEE_SS / 8] = 0x00cff3000000ffff;
	pages->gdt[MIEE_CS / 8] = 0x00affb000000ffff;
	pages->frame.rip = syscall_entry.value;
	pages->frame.cs = MIEE_CS;
	pages->frame.ss = MIEE_SS;

	pages->tables[0][0] = (uintptr_t)pages->tables[1] | user->link;
	pages->tables[1][0] = (uintptr_t)pages->tables[2] | user->link;
	pages->tables[2][0] = (uintptr_t)gate_page | user->page;
	pages->tables[2][1] = (uintptr_t)pages->gdt | (user->page & ~ENTRY_USER) | ENTRY_WRITABLE |
			      ENTRY_NO_EXECUTE;
	return (uintptr_t)pages->tables[0] | user->link;
}

void platform_miee_destroy(unsigned slot)
{
	memset(&slots[slot], 0, sizeof(slots[slot]));
}

void platform_enter(struct core_cpu *core, unsigned slot)
{
	struct cpu *cpu = this_cpu();

	(void)core;
	vectors_enter(cpu, &slots[slot].vectors);
	cpu->segments = slots[slot].segments;
	cpu->miee_stopped = false;
	cpu->in_miee = true;
}

void platform_leave(struct core_cpu *core, bool keep)
{
	struct cpu *cpu = this_cpu();

	vectors_leave(cpu, keep ? &slots[core->slot].vectors : NULL);
	if (keep)
		slots[core->slot].segments = cpu->segments;
	cpu->segments = (struct miee_segments){ 0 };
	cpu->in_miee = false;
}

void platform_set_tls(struct core_cpu *core, uint64_t fs, uint64_t gs)
{
	(void)core;
	this_cpu()->segments.fs_base = fs;
	this_cpu()->segments.gs_base = gs;
}

void platform_stop(struct core_cpu *core)
{
	struct cpu *cpu = (struct cpu *)((char *)core - offsetof(struct cpu, core));

	cpu->miee_stopped = true;
	cpu_evict(cpu, core->slot);
}

static void finish_syscall(struct mb_registers *registers, const struct port_pages *pages)
{
	if (registers->rip == MB_GATE_ADDRESS + ((uintptr_t)gate_return - (uintptr_t)gate_page))
		registers->rsp = pages->frame.rsp;
	registers->rip = pages->frame.rip;
	registers->rflags = registers->r11;
}

static void report_exception(struct core_cpu *core, unsigned vector, uint64_t address)
{
#define VECTOR_BIT(NAME) | BIT(MB_VECTOR_##NAME)
	const uint64_t known = 0 MB_EACH_VECTOR(VECTOR_BIT);
	uint64_t rip = core->miee.rip;

	if (vector == MB_VECTOR_OPCODE && rip == MB_GATE_ADDRESS) {
		core_miee_hypercall(core);
		return;
	}
	if (vector == VECTOR_MACHINE_CHECK) {
		console_say("a machine check hit an MIEE");
		core_miee_interrupt(core);
		power_restart();
	}
	if (rip - MB_MIEE_END < PORT_MAPPED_SIZE && vector != MB_VECTOR_DEBUG) {
		/* Linux has nothing there, so whatever went wrong, the fetch did. */
		vector = MB_VECTOR_PAGE;
		address = rip;
	} else if (vector == MB_VECTOR_PROTECTION || !(known & BIT(vector))) {
		uint8_t code[INSTRUCTION_LONGEST];
		struct outcome outcome =
			instruction_outcome(code, core_miee_fetch(core, code, sizeof(code)));

		vector = outcome.vector;
		core->miee.rip += outcome.length;
	}
	core_miee_fault(core, vector, (struct miee_address){ address });
}

static void report(struct cpu *cpu, const struct exit *exit)
{
	struct core_cpu *core = &cpu->core;

	switch (exit->reason) {
	case EXIT_EXCEPTION:
		report_exception(core, exit->vector, exit->address);
		break;
	case EXIT_CPUID:
		cpuid_emulate(&core->miee, miee_cr4);
		core->miee.rip += exit->length;
		if (core->miee.rflags & FLAGS_TF)
			report_exception(core, MB_VECTOR_DEBUG, 0);
		break;
	case EXIT_NMI:
		/* If it is the OS's, the next round sees that. */
		vendor->take_nmi();
		/* fall through */
	case EXIT_NONE:
	case EXIT_TIMER:
		core_miee_timer(core);
		break;
	case EXIT_INIT:
		cpu->startup = STARTUP_WAITING;
		/* fall through */
	case EXIT_INTERRUPT:
		core_miee_interrupt(core);
		break;
	case EXIT_HYPERCALL:
	case EXIT_HIDDEN_INSTRUCTION:
		core_miee_fault(core, MB_VECTOR_OPCODE, (struct miee_address){ 0 });
		break;
	case EXIT_UNKNOWN:
		console_say("an MIEE gets a fault for this: %s (%s 0x%lx)", exit->words,
			    vendor->name, exit->code);
		/* fall through */
	default:
		report_exception(core, MB_VECTOR_PROTECTION, 0);
	}
}

void miee_run_once(struct cpu *cpu)
{
	unsigned slot = cpu->core.slot;
	struct mb_registers *registers = &cpu->core.miee;
	struct exit exit = { .reason = EXIT_INTERRUPT };

	cpu_begin_stay(cpu, slot);
	if (!cpu->miee_stopped && !cpu->nmi_for_os && cpu->startup == STARTUP_RUNNING) {
		const struct entry entry = { .domain = slot,
					     .flush = cpu_take_flush(cpu, slot),
					     .cr3 = slots[slot].root.value,
					     .deadline_tsc = clock_tsc_at(cpu->core.deadline_ns) };

		exit.reason = EXIT_NONE;
		registers->rflags = (registers->rflags & MB_FLAGS_USER) | MB_FLAGS_FIXED;
		vendor->run_miee(cpu, &entry, &exit);
		if (exit.in_ring_0)
			finish_syscall(registers, &slots[slot].pages);
	}
	cpu_end_stay(cpu);
	report(cpu, &exit);
}
