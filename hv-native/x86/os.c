/* Each CPU's run loop, and what becomes of each exit from the OS. */
#include "os.h"

#include "apic.h"
#include "instruction.h"
#include "memory.h"
#include "miee.h"

const struct vendor *vendor;

static unsigned paging_levels(struct os_mode mode)
{
	if (!mode.long_mode)
		return 0;
	return mode.cr4 & CR4_LA57 ? 5 : 4;
}

/* Step over an instruction that has been emulated, or else make it fault. */
static void finish(struct cpu *cpu, unsigned length, bool done)
{
	if (!done) {
		vendor->raise(cpu, MB_VECTOR_PROTECTION);
		return;
	}
	cpu->core.os.rip += length;
	cpu->core.os.rflags &= ~FLAGS_RF;
	vendor->complete(cpu);
}

static void hypercall(struct cpu *cpu, const struct exit *exit)
{
	struct os_mode mode = vendor->os_mode(cpu);

	finish(cpu, exit->length, true);
	core_re_hypercall(&cpu->core, (struct core_caller){ mode.cr3, paging_levels(mode) });
}

/* No guarded port has a use for `ins` or `outs`. */
static bool access_port(struct mb_registers *registers, const struct exit *exit)
{
	uint64_t mask = BIT(8 * exit->size) - 1;
	uint64_t kept = exit->size == 4 ? 0 : registers->rax & ~mask;

	if (exit->string)
		return false;
	if (exit->write)
		ports_os_write(exit->port, exit->size, registers->rax & mask);
	else
		registers->rax = kept | (ports_os_read(exit->port, exit->size) & mask);
	return true;
}

static void access_memory(struct cpu *cpu, uint64_t address, struct store store)
{
	if (store.length) {
		apic_os_write(cpu, address, store.value);
		finish(cpu, store.length, true);
	} else if (map_at(&machine_map, address).kind >= RANGE_GUARDED) {
		sink_open(cpu, address);
	} else if (!core_touch((struct paddr){ address })) {
		/* It lies beyond what four levels of tables can map. */
		vendor->raise(cpu, MB_VECTOR_PROTECTION);
	}
}

static void handle(struct cpu *cpu, const struct exit *exit, struct store store)
{
	struct mb_registers *registers = &cpu->core.os;

	switch (exit->reason) {
	case EXIT_HYPERCALL:
		hypercall(cpu, exit);
		break;
	case EXIT_CPUID:
		cpuid_emulate(registers, vendor->os_mode(cpu).cr4);
		finish(cpu, exit->length, true);
		break;
	case EXIT_READ_MSR:
		finish(cpu, exit->length, msr_os_read(registers));
		break;
	case EXIT_WRITE_MSR:
		finish(cpu, exit->length, msr_os_write(cpu, registers->rcx, edx_eax(registers)));
		break;
	case EXIT_PORT:
		finish(cpu, exit->length, access_port(registers, exit));
		break;
	case EXIT_XSETBV:
		finish(cpu, exit->length, try_write_xcr(registers->rcx, edx_eax(registers)));
		break;
	case EXIT_INVD:
		/* Dropping dirty lines would undo the monitor's writes. */
		cache_flush_all();
		finish(cpu, exit->length, true);
		break;
	case EXIT_HIDDEN_INSTRUCTION:
		vendor->raise(cpu, MB_VECTOR_OPCODE);
		break;
	case EXIT_MEMORY:
		access_memory(cpu, exit->address, store);
		break;
	case EXIT_NMI:
		vendor->take_nmi();
		break;
	case EXIT_INIT:
		cpu->startup = STARTUP_WAITING;
		break;
	case EXIT_UNKNOWN:
		console_say("the OS cannot go on at 0x%lx: %s (%s 0x%lx)", registers->rip,
			    exit->words, vendor->name, exit->code);
		/* fall through */
	case EXIT_SHUTDOWN:
		power_restart();
	default:
		break;
	}
}

/* Only during a stay in the OS: then no page that its nested tables reach can change its owner. */
static struct store decode_apic_write(struct cpu *cpu)
{
	struct os_mode mode = vendor->os_mode(cpu);
	uint8_t code[INSTRUCTION_LONGEST];
	size_t size = instruction_fetch(&nested_tables[DOMAIN_OS], mode.cr3, paging_levels(mode),
					cpu->core.os.rip, code);

	return instruction_store(code, mode.code_64 ? size : 0, &cpu->core.os);
}

static void run_once(struct cpu *cpu)
{
	struct entry entry = { .domain = DOMAIN_OS, .trap_exceptions = cpu->stepping };
	struct exit exit = { .reason = EXIT_NONE };
	struct store store = { 0 };

	cpu_begin_stay(cpu, DOMAIN_OS);
	if (cpu->startup == STARTUP_RUNNING && !power_going_down) {
		entry.flush = cpu_take_flush(cpu, DOMAIN_OS);
		vendor->run_os(cpu, &entry, &exit);
	}
	if (exit.reason == EXIT_MEMORY && align_down(exit.address, MB_PAGE_SIZE) == APIC_PAGE)
		store = decode_apic_write(cpu);
	cpu_end_stay(cpu);
	sink_after_exit(cpu, &exit);
	handle(cpu, &exit, store);
}

/* A CPU that the OS has sent INIT, or has not started yet, waits here for its SIPI. */
static void park(struct cpu *cpu)
{
	uint32_t startup;

	cpu_begin_stay(cpu, DOMAIN_PARKED);
	startup = cpu->startup;
	if (startup == STARTUP_WAITING && !power_going_down)
		vendor->idle();
	cpu_end_stay(cpu);
	if (startup < STARTUP_SIPI ||
	    !atomic_compare_exchange_strong(&cpu->startup, &startup, STARTUP_RUNNING))
		return;

	cpu->core.os = (struct mb_registers){ .rdx = cpuid(1, 0).eax, .rflags = FLAGS_ONE };
	cpu->nmi_for_os = cpu->stepping = false;
	cpu->stale_domains |= BIT(DOMAIN_OS);
	vendor->start_os(cpu, &(struct os_start){ .real_mode = true,
						  .segment = (startup - STARTUP_SIPI) << 8 });
}

void os_run(struct cpu *cpu)
{
	for (;;) {
		if (cpu->in_miee)
			miee_run_once(cpu);
		else if (power_going_down)
			power_halt(cpu);
		else if (cpu->startup != STARTUP_RUNNING)
			park(cpu);
		else
			run_once(cpu);
	}
}
