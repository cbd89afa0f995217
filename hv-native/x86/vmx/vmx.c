/*
 * Intel's VMX behind the vendor table. Each CPU has a VMCS for the OS and one for MIEEs.
 *
 * Nothing holds NMIs off in the host, so one may come after shared code has looked at its requests.
 * The next entry must then exit at once, which a preemption timer of zero does. An NMI before
 * `enter` looks at `interrupted` is seen there; a later one finds the VMCS current and complete.
 */
#include "vmx.h"

#include "x86/miee.h"
#include "x86/traps.h"

#define EPT_READ BIT(0)
#define EPT_WRITE BIT(1)
#define EPT_EXECUTE BIT(2)
#define EPT_LARGE BIT(7)
#define WRITE_BACK 6UL
#define EPT_TYPE_SHIFT 3
/* Four levels, in write-back memory. */
#define POINTER_BITS (3UL << 3 | WRITE_BACK)
#define INVEPT_SINGLE_CONTEXT 1UL
#define CPUID_MONITOR BIT(3)

/* What an MIEE needs in the MSRs that the OS may write and that no VMCS holds. */
static const struct {
	uint32_t number;
	uint64_t value;
} miee_msrs[] = {
	{ 0xc0000081, MIEE_STAR },  { 0xc0000082, MIEE_LSTAR },
	{ 0xc0000084, MIEE_FMASK }, { 0xc0000102, 0 }, /* IA32_KERNEL_GS_BASE */
	{ 0xc0000103, 0 },			       /* IA32_TSC_AUX */
};

enum guest {
	GUEST_OS,
	GUEST_MIEE,
	GUESTS
};

struct state {
	uint32_t vmxon_region[MB_PAGE_SIZE / sizeof(uint32_t)];
	uint32_t vmcs[GUESTS][MB_PAGE_SIZE / sizeof(uint32_t)];
	/* Whose VMCS and MSRs the CPU has. */
	enum guest current;
	bool launched[GUESTS];
	bool enabled;
	/* Whether an NMI has come since the last exit or wait. */
	atomic_bool interrupted;
	uint64_t os_msrs[COUNT(miee_msrs)];
};

static bool has_monitor;

/* Section 29.3.2. A device's type of zero is uncached, and the guest's PAT can still combine. */
static const struct table_format ept_format = {
	.largest_level = 3,
	.link = EPT_READ | EPT_WRITE | EPT_EXECUTE,
	.page = EPT_READ,
	.large = EPT_LARGE,
	.writable = EPT_WRITE,
	.executable = EPT_EXECUTE,
	.ram = WRITE_BACK << EPT_TYPE_SHIFT,
};

static void boot(void)
{
	vmx_find_capabilities();
	vmx_build_msr_bitmap();
	has_monitor = cpuid(1, 0).ecx & CPUID_MONITOR;
}

static void load_vmcs(uint32_t *vmcs)
{
	bool failed;

	__asm__ volatile("vmptrld %1" : "=@ccbe"(failed) : "m"(vmcs) : "memory");
	if (failed)
		panic("the CPU refused a VMCS");
}

static void create_vmcs(uint32_t *vmcs)
{
	*vmcs = vmx_capabilities.revision;
	__asm__ volatile("vmclear %0" : : "m"(vmcs) : "cc", "memory");
	load_vmcs(vmcs);
}

static void enable(struct cpu *cpu)
{
	struct state *state = cpu->vendor_state;

	vmx_switch_on(state->vmxon_region);
	create_vmcs(state->vmcs[GUEST_MIEE]);
	vmx_prepare_miee(cpu);
	create_vmcs(state->vmcs[GUEST_OS]);
	vmx_prepare_os(cpu);
	state->enabled = true;
}

static void turn_to(struct state *state, enum guest guest)
{
	if (state->current == guest)
		return;
	state->current = guest;
	load_vmcs(state->vmcs[guest]);
	for (size_t at = 0; at < COUNT(miee_msrs); at++) {
		const uint64_t held = read_msr(miee_msrs[at].number);
		const uint64_t wanted =
			guest == GUEST_OS ? state->os_msrs[at] : miee_msrs[at].value;

		if (guest == GUEST_MIEE)
			state->os_msrs[at] = held;
		if (held != wanted)
			write_msr(miee_msrs[at].number, wanted);
	}
}

static void start_os(struct cpu *cpu, const struct os_start *start)
{
	turn_to(cpu->vendor_state, GUEST_OS);
	vmx_reset_os(start);
}

static void exit_at_once(void)
{
	vmcs_change(PIN_CONTROLS, 0, PIN_TIMER);
	vmcs_write(PREEMPTION_TIMER, 0);
}

static void note_nmi(void)
{
	struct state *state = this_cpu()->vendor_state;

	state->interrupted = true;
	if (state->enabled)
		exit_at_once();
}

/* Section 29.4.3: this also drops what was cached from the guest's own tables, under any VPID. */
static void invalidate(uint64_t ept_pointer)
{
	const uint64_t descriptor[2] = { ept_pointer, 0 };

	__asm__ volatile("invept %0, %1" : : "m"(descriptor), "r"(INVEPT_SINGLE_CONTEXT) : "cc");
}

/* Returns whether the guest was entered, or its state at least looked at. */
static bool enter(struct state *state, const struct entry *entry, struct mb_registers *registers)
{
	const uint64_t ept_pointer = tables_root(&nested_tables[entry->domain]) | POINTER_BITS;

	vmcs_write(EPT_POINTER, ept_pointer);
	vmcs_write(VPID, entry->domain + 1);
	if (entry->flush)
		invalidate(ept_pointer);
	vmcs_write(GUEST_RSP, registers->rsp);
	vmcs_write(GUEST_RIP, registers->rip);
	vmcs_write(GUEST_RFLAGS, registers->rflags);
	if (state->interrupted)
		exit_at_once();

	const bool entered = vmx_enter(registers, state->launched[state->current]);

	state->interrupted = false;
	state->launched[state->current] |= entered;
	registers->rsp = vmcs_read(GUEST_RSP);
	registers->rip = vmcs_read(GUEST_RIP);
	registers->rflags = vmcs_read(GUEST_RFLAGS);
	return entered;
}

/* Returns the controls that an NMI which has to wait needs. */
static uint32_t offer_nmi(struct cpu *cpu)
{
	if (!cpu->nmi_for_os)
		return 0;
	/* An event that is injected first may itself block NMIs, and the window opens after it. */
	if (vmcs_read(GUEST_BLOCKING) & (BLOCKING_SHADOW | BLOCKING_NMI) ||
	    vmcs_read(ENTRY_EVENT) & EVENT_VALID)
		return PRIMARY_NMI_WINDOW;
	cpu->nmi_for_os = false;
	vmcs_write(ENTRY_EVENT, EVENT_VALID | EVENT_NMI | VECTOR_NMI);
	return 0;
}

static void run_os(struct cpu *cpu, const struct entry *entry, struct exit *exit)
{
	struct state *state = cpu->vendor_state;

	turn_to(state, GUEST_OS);
	/* Section 27.3.1.5: a shadow with TF set would need a trap to be pending already. */
	if (entry->trap_exceptions)
		vmcs_change(GUEST_BLOCKING, BLOCKING_SHADOW, 0);
	vmcs_write(EXCEPTION_BITMAP, entry->trap_exceptions ? UINT32_MAX : 0);
	vmcs_write(PIN_CONTROLS, vmx_capabilities.os.pin);
	vmcs_write(PRIMARY_CONTROLS,
		   vmx_capabilities.os.primary | (entry->trap_exceptions ? 0 : offer_nmi(cpu)));
	if (enter(state, entry, &cpu->core.os))
		vmx_decode_os(cpu, exit);
	else
		vmx_decode_refusal(exit);
}

static void run_miee(struct cpu *cpu, const struct entry *entry, struct exit *exit)
{
	struct state *state = cpu->vendor_state;
	const uint64_t now = read_tsc();
	const uint64_t left = entry->deadline_tsc > now ? entry->deadline_tsc - now : 0;
	const uint64_t ticks = (left >> vmx_capabilities.timer_shift) + 1;

	turn_to(state, GUEST_MIEE);
	vmcs_write(PREEMPTION_TIMER, ticks < UINT32_MAX ? ticks : UINT32_MAX);
	vmcs_write(GUEST_CR3, entry->cr3);
	vmcs_write(GUEST_BLOCKING, 0);
	vmcs_write(GUEST_PENDING_DEBUG, 0);
	vmx_load_segments(&cpu->segments);
	if (enter(state, entry, &cpu->core.miee))
		vmx_decode(exit);
	else
		vmx_decode_refusal(exit);
	vmx_take_segments(&cpu->segments);
	vmcs_write(GUEST_RSP, 0);
	vmcs_write(GUEST_RIP, 0);
	vmcs_write(GUEST_RFLAGS, 0);
}

static struct os_mode os_mode(struct cpu *cpu)
{
	const bool long_mode = vmcs_read(GUEST_EFER) & EFER_LMA;

	(void)cpu;
	return (struct os_mode){
		.cr3 = vmcs_read(GUEST_CR3),
		.cr4 = vmcs_read(GUEST_CR4) & ~CR4_VMXE,
		.long_mode = long_mode,
		.code_64 = long_mode && vmcs_read(SEGMENT_FIELD(GUEST_RIGHTS, CS)) & RIGHTS_64_BIT,
	};
}

static void complete(struct cpu *cpu)
{
	vmcs_change(GUEST_BLOCKING, BLOCKING_SHADOW, 0);
	if (cpu->core.os.rflags & FLAGS_TF)
		vmcs_change(GUEST_PENDING_DEBUG, 0, DR6_STEP);
}

/* The exit has consumed the NMI, and blocks others until the handler's `iret`. */
static void take_nmi(void)
{
	struct state *state = this_cpu()->vendor_state;

	__asm__ volatile("int $2" : : : "memory");
	state->interrupted = false;
}

/* `hlt` would miss an NMI that came just before it. `mwait` does not, as the handler stores. */
static void idle(void)
{
	struct state *state = this_cpu()->vendor_state;

	while (!atomic_exchange(&state->interrupted, false)) {
		if (has_monitor)
			__asm__ volatile("monitor" : : "a"(&state->interrupted), "c"(0), "d"(0));
		if (has_monitor && !state->interrupted)
			__asm__ volatile("mwait" : : "a"(0), "c"(0));
		relax();
	}
}

const struct vendor vmx_vendor = {
	.name = "VMX",
	.nested_format = &ept_format,
	.cpu_state_size = sizeof(struct state),
	.present = vmx_present,
	.boot = boot,
	.enable = enable,
	.start_os = start_os,
	.run_os = run_os,
	.run_miee = run_miee,
	.os_mode = os_mode,
	.complete = complete,
	.raise = vmx_raise,
	.take_nmi = take_nmi,
	.note_nmi = note_nmi,
	.idle = idle,
};
