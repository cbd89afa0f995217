/*
 * AMD's SVM: the manual, volume 2, chapter 15.
 *
 * - Each CPU has one control block for the OS and one for whichever MIEE it runs.
 * - Each domain has its own ASID, so a switch flushes nothing.
 * - The global interrupt flag is clear in the host, which holds NMI and INIT pending.
 * - The hardware needs EFER.SVME set in a guest, so the OS's accesses to EFER are emulated here.
 */
#include "svm.h"

#include "x86/miee.h"

#define HAS_SVM BIT(2)
#define CPUID_SVM 0x8000000a
#define HAS_NESTED_PAGING BIT(0)
#define HAS_NEXT_RIP BIT(3)
#define HAS_CLEAN_BITS BIT(5)
#define HAS_FLUSH_BY_ASID BIT(6)

#define MSR_VM_CR 0xc0010114
#define VM_CR_REDIRECT_INIT BIT(1)
#define VM_CR_DISABLED BIT(4)
#define MSR_HOST_SAVE 0xc0010117
#define MSR_TSC_AUX 0xc0000103
#define EFER_SVME BIT(12)
/* SCE, LME, LMA, NXE, FFXSR, TCE and automatic IBRS, as far as the CPU has them. */
#define EFER_FOR_OS 0x20cd01UL

/* ASID 0 is the host's. */
#define ASID_OF(domain) ((domain) + 1)
#define MSRS_PER_RANGE 0x2000
#define REAL_MODE_LIMIT 0xffff

#define SHARED_INTERCEPTS \
	(INTERCEPT(NMI) | INTERCEPT(INIT) | INTERCEPT(INVD) | INTERCEPT(INVLPGA) | \
	 INTERCEPT(IOIO) | INTERCEPT(MSR) | INTERCEPT(SHUTDOWN) | INTERCEPT(VMRUN) | \
	 INTERCEPT(VMMCALL) | INTERCEPT(VMLOAD) | INTERCEPT(VMSAVE) | INTERCEPT(STGI) | \
	 INTERCEPT(CLGI) | INTERCEPT(SKINIT))
#define MIEE_EXCEPTIONS (UINT32_MAX & ~(BIT(MB_VECTOR_BREAKPOINT) | BIT(MB_VECTOR_OVERFLOW)))

/* The CPU blocks no NMI after one that was injected, so that is tracked here. */
enum nmi_blocking {
	NMI_OPEN,
	NMI_IN_HANDLER,
	/* The handler's `iret` has exited, but has yet to be executed. */
	NMI_AT_IRET,
};

struct state {
	struct vmcb os;
	struct vmcb miee;
	/* What `vmload` restores for the host, and where the CPU keeps the rest. */
	struct vmcb host;
	struct vmcb host_save;
	enum nmi_blocking nmi_blocking;
	uint64_t iret_address;
};

static uint32_t features;
static _Alignas(MB_PAGE_SIZE) uint8_t os_msr_bitmap[2 * MB_PAGE_SIZE];
/* For an MIEE's ports and its MSRs. */
static _Alignas(MB_PAGE_SIZE) uint8_t all_ones[3 * MB_PAGE_SIZE];

static struct state *state_of(const struct cpu *cpu)
{
	return cpu->vendor_state;
}

static bool present(void)
{
	return cpuid(CPUID_EXTENDED, 0).ecx & HAS_SVM;
}

/* Each MSR has two bits, for reading and for writing. */
static void fill_msr_bitmap(void)
{
	static const uint32_t ranges[] = { 0, 0xc0000000, 0xc0010000 };

	for (uint32_t bit = 0; bit < COUNT(ranges) * MSRS_PER_RANGE * 2; bit++) {
		uint32_t msr = ranges[bit / 2 / MSRS_PER_RANGE] + bit / 2 % MSRS_PER_RANGE;

		if (msr == MSR_EFER || msr_trapped(msr, bit % 2))
			os_msr_bitmap[bit / 8] |= BIT(bit % 8);
	}
}

static void boot(void)
{
	features = cpuid(CPUID_SVM, 0).edx;
	if (read_msr(MSR_VM_CR) & VM_CR_DISABLED)
		panic("the firmware has switched SVM off");
	if (!(features & HAS_NESTED_PAGING))
		panic("the CPU lacks nested paging");
	if (cpuid(CPUID_SVM, 0).ebx <= ASID_OF(DOMAIN_OS))
		panic("the CPU lacks an ASID for each MIEE");
	fill_msr_bitmap();
	memset(all_ones, UINT8_MAX, sizeof(all_ones));
	svm_timer_boot();
}

static bool redirects_init(void)
{
	return read_msr(MSR_VM_CR) & VM_CR_REDIRECT_INIT;
}

static void prepare_for_miees(struct vmcb *vmcb)
{
	vmcb->intercepts =
		SHARED_INTERCEPTS | INTERCEPT(INTR) | INTERCEPT(XSETBV) | INTERCEPT(ICEBP);
	vmcb->exception_intercepts = MIEE_EXCEPTIONS;
	vmcb->port_bitmap = (uintptr_t)all_ones;
	vmcb->msr_bitmap = (uintptr_t)all_ones;
	vmcb->interrupt_control = HOST_MASKS_INTERRUPTS;
	vmcb->nested_paging = 1;
	vmcb->gdt = (struct segment){ .limit = MIEE_GDT_LIMIT, .base = MIEE_GDT };
	vmcb->tr.attributes = SEGMENT_TSS;
	vmcb->efer = MIEE_EFER | EFER_SVME;
	vmcb->cr0 = MIEE_CR0;
	vmcb->cr4 = miee_cr4;
	vmcb->dr7 = DR7_RESET;
	vmcb->star = MIEE_STAR;
	vmcb->lstar = MIEE_LSTAR;
	vmcb->fmask = MIEE_FMASK;
	vmcb->pat = PAT_RESET;
}

static void enable(struct cpu *cpu)
{
	struct state *state = state_of(cpu);

	write_msr(MSR_EFER, read_msr(MSR_EFER) | EFER_SVME);
	write_msr(MSR_HOST_SAVE, (uintptr_t)&state->host_save);
	try_write_msr(MSR_VM_CR, read_msr(MSR_VM_CR) | VM_CR_REDIRECT_INIT);
	__asm__ volatile("clgi; vmsave %0" : : "a"(&state->host) : "memory");
	prepare_for_miees(&state->miee);
	if (cpu == cpus && !redirects_init())
		console_say("the CPU cannot redirect INIT: a device can reset it");
}

static void start_os(struct cpu *cpu, const struct os_start *start)
{
	const struct segment real_data = { 0, SEGMENT_REAL_DATA, REAL_MODE_LIMIT, 0 };
	const struct segment flat_data = { OS_START_DS, SEGMENT_DATA, UINT32_MAX, 0 };
	struct vmcb *vmcb = &state_of(cpu)->os;

	state_of(cpu)->nmi_blocking = NMI_OPEN;
	memset(vmcb, 0, sizeof(*vmcb));
	vmcb->port_bitmap = (uintptr_t)ports_trapped;
	vmcb->msr_bitmap = (uintptr_t)os_msr_bitmap;
	vmcb->nested_paging = 1;
	vmcb->ds = start->real_mode ? real_data : flat_data;
	vmcb->es = vmcb->ss = vmcb->fs = vmcb->gs = vmcb->ds;
	vmcb->gdt.limit = vmcb->idt.limit = REAL_MODE_LIMIT;
	vmcb->ldt = (struct segment){ 0, SEGMENT_LDT, REAL_MODE_LIMIT, 0 };
	vmcb->tr = (struct segment){ 0, SEGMENT_TSS, REAL_MODE_LIMIT, 0 };
	vmcb->efer = EFER_SVME;
	vmcb->cr0 = CR0_ET;
	vmcb->dr6 = DR6_RESET;
	vmcb->dr7 = DR7_RESET;
	vmcb->pat = PAT_RESET;
	if (start->real_mode) {
		vmcb->cs = (struct segment){ start->segment, SEGMENT_REAL_CODE, REAL_MODE_LIMIT,
					     (uint64_t)start->segment << 4 };
	} else {
		vmcb->cs = (struct segment){ OS_START_CS, SEGMENT_CODE_32, UINT32_MAX, 0 };
		vmcb->gdt = (struct segment){ .limit = OS_START_GDT_LIMIT, .base = start->gdt };
		vmcb->cr0 |= CR0_PE;
	}
}

/* An NMI or INIT that is pending goes to the host's handler. */
static void take_nmi(void)
{
	__asm__ volatile("stgi; clgi" : : : "memory");
}

static void idle(void)
{
	__asm__ volatile("stgi; hlt; clgi" : : : "memory");
}

static void run(struct cpu *cpu, struct vmcb *vmcb, struct mb_registers *registers,
		const struct entry *entry, struct exit *exit)
{
	const uint32_t flush = features & HAS_FLUSH_BY_ASID ? FLUSH_THIS_ASID : FLUSH_EVERY_ASID;

	vmcb->nested_cr3 = tables_root(&nested_tables[entry->domain]);
	vmcb->asid = ASID_OF(entry->domain);
	vmcb->tlb_control = entry->flush ? flush : 0;
	vmcb->rax = registers->rax;
	vmcb->rsp = registers->rsp;
	vmcb->rip = registers->rip;
	vmcb->rflags = registers->rflags;
	svm_run(registers, vmcb, &state_of(cpu)->host);
	registers->rax = vmcb->rax;
	registers->rsp = vmcb->rsp;
	registers->rip = vmcb->rip;
	registers->rflags = vmcb->rflags;

	svm_decode(vmcb, features & HAS_NEXT_RIP, exit);
	/* INIT stays pending. Unless it becomes an exception, taking it would reset this CPU. */
	if (exit->reason == EXIT_INIT && redirects_init())
		take_nmi();
	else if (exit->reason == EXIT_INIT)
		exit->reason = EXIT_SHUTDOWN;
}

static void complete(struct cpu *cpu)
{
	struct vmcb *vmcb = &state_of(cpu)->os;

	vmcb->interrupt_shadow = 0;
	if (cpu->core.os.rflags & FLAGS_TF) {
		vmcb->dr6 |= DR6_STEP;
		vmcb->event = EVENT_VALID | EVENT_EXCEPTION | MB_VECTOR_DEBUG;
	}
}

static void raise(struct cpu *cpu, enum mb_vector vector)
{
	struct vmcb *vmcb = &state_of(cpu)->os;
	bool has_error_code = vector == MB_VECTOR_PROTECTION && vmcb->cr0 & CR0_PE;

	vmcb->event = EVENT_VALID | EVENT_EXCEPTION | vector |
		      (has_error_code ? EVENT_HAS_ERROR_CODE : 0);
}

/* The host's own EFER shows which bits this CPU accepts. */
static bool is_valid_efer(const struct vmcb *vmcb, uint64_t value)
{
	uint64_t host = read_msr(MSR_EFER);
	bool valid = !(value & ~EFER_FOR_OS) && try_write_msr(MSR_EFER, host | value);

	write_msr(MSR_EFER, host);
	return valid && !(vmcb->cr0 & CR0_PG && (value ^ vmcb->efer) & EFER_LME);
}

static void access_efer(struct cpu *cpu, struct exit *exit)
{
	struct vmcb *vmcb = &state_of(cpu)->os;
	struct mb_registers *registers = &cpu->core.os;
	uint64_t value = edx_eax(registers);
	bool write = exit->reason == EXIT_WRITE_MSR;

	exit->reason = EXIT_NONE;
	if (!write) {
		registers->rax = vmcb->efer & ~EFER_SVME;
		registers->rdx = 0;
	} else if (is_valid_efer(vmcb, value)) {
		vmcb->efer = (value & ~EFER_LMA) | (vmcb->efer & EFER_LMA) | EFER_SVME;
		cpu->stale_domains |= BIT(DOMAIN_OS);
	} else {
		raise(cpu, MB_VECTOR_PROTECTION);
		return;
	}
	registers->rip += exit->length;
	complete(cpu);
}

/* An NMI that must wait goes in at a later exit: at the latest, when interrupts are enabled. */
static void offer_nmi(struct cpu *cpu, struct state *state)
{
	struct vmcb *vmcb = &state->os;

	if (state->nmi_blocking == NMI_AT_IRET && cpu->core.os.rip != state->iret_address)
		state->nmi_blocking = NMI_OPEN;
	if (!cpu->nmi_for_os || state->nmi_blocking == NMI_IN_HANDLER)
		return;
	if (state->nmi_blocking == NMI_OPEN && !(vmcb->event & EVENT_VALID) &&
	    !vmcb->interrupt_shadow) {
		cpu->nmi_for_os = false;
		vmcb->event = EVENT_VALID | EVENT_NMI;
		state->nmi_blocking = NMI_IN_HANDLER;
	} else {
		vmcb->interrupt_control = VIRTUAL_INTERRUPT;
	}
}

/* An event that an instruction raised comes again when that instruction does. */
static uint64_t event_to_repeat(uint64_t event)
{
	uint64_t kind = event & (EVENT_TYPE | UINT8_MAX);
	bool by_instruction = (event & EVENT_TYPE) == EVENT_SOFTWARE ||
			      kind == (EVENT_EXCEPTION | MB_VECTOR_BREAKPOINT) ||
			      kind == (EVENT_EXCEPTION | MB_VECTOR_OVERFLOW);

	return event & EVENT_VALID && !by_instruction ? event : 0;
}

static void run_os(struct cpu *cpu, const struct entry *entry, struct exit *exit)
{
	struct state *state = state_of(cpu);
	struct vmcb *vmcb = &state->os;
	uint64_t dr6 = vmcb->dr6;

	vmcb->interrupt_control = 0;
	if (!entry->trap_exceptions)
		offer_nmi(cpu, state);
	vmcb->exception_intercepts = entry->trap_exceptions ? UINT32_MAX : 0;
	vmcb->intercepts = SHARED_INTERCEPTS | INTERCEPT(CPUID) | INTERCEPT(VINTR) |
			   (state->nmi_blocking == NMI_IN_HANDLER ? INTERCEPT(IRET) : 0);
	run(cpu, vmcb, &cpu->core.os, entry, exit);

	vmcb->clean = features & HAS_CLEAN_BITS ? CLEAN_FIXED_PARTS : 0;
	vmcb->interrupt_shadow &= 1;
	vmcb->event = event_to_repeat(vmcb->interrupted_event);
	if (exit->reason == EXIT_EXCEPTION)
		vmcb->dr6 = dr6;
	if (vmcb->exit_code == SVM_EXIT_IRET) {
		state->nmi_blocking = NMI_AT_IRET;
		state->iret_address = vmcb->rip;
	}
	if (vmcb->exit_code == SVM_EXIT_MSR && (uint32_t)cpu->core.os.rcx == MSR_EFER)
		access_efer(cpu, exit);
}

static struct segment user_data(uint16_t selector, uint64_t base)
{
	return (struct segment){ selector, selector > 3 ? SEGMENT_USER_DATA : 0, UINT32_MAX, base };
}

static void set_segments(struct vmcb *vmcb, const struct miee_segments *segments)
{
	vmcb->ds = user_data(segments->ds, 0);
	vmcb->es = user_data(segments->es, 0);
	vmcb->fs = user_data(segments->fs, segments->fs_base);
	vmcb->gs = user_data(segments->gs, segments->gs_base);
}

static void run_miee(struct cpu *cpu, const struct entry *entry, struct exit *exit)
{
	struct vmcb *vmcb = &state_of(cpu)->miee;
	/* `rdtscp` reads it, and the CPU does not switch it. */
	uint64_t os_tsc_aux = read_msr(MSR_TSC_AUX);
	struct timer_loan loan;

	set_segments(vmcb, &cpu->segments);
	vmcb->cs = (struct segment){ MIEE_CS, SEGMENT_USER_CODE, UINT32_MAX, 0 };
	vmcb->ss = user_data(MIEE_SS, 0);
	vmcb->cpl = 3;
	vmcb->cr3 = entry->cr3;
	vmcb->dr6 = DR6_RESET;
	vmcb->event = vmcb->interrupt_shadow = 0;

	loan = svm_timer_borrow(entry->deadline_tsc);
	write_msr(MSR_TSC_AUX, 0);
	run(cpu, vmcb, &cpu->core.miee, entry, exit);
	write_msr(MSR_TSC_AUX, os_tsc_aux);
	svm_timer_return(loan);

	exit->in_ring_0 = vmcb->cpl == 0;
	cpu->segments =
		(struct miee_segments){ vmcb->ds.selector, vmcb->es.selector, vmcb->fs.selector,
					vmcb->gs.selector, vmcb->fs.base,     vmcb->gs.base };
	set_segments(vmcb, &(struct miee_segments){ 0 });
	vmcb->rax = vmcb->rsp = vmcb->rip = vmcb->rflags = vmcb->next_rip = vmcb->cr2 = 0;
	vmcb->exit_info[1] = 0;
}

static struct os_mode os_mode(struct cpu *cpu)
{
	const struct vmcb *vmcb = &state_of(cpu)->os;
	bool long_mode = vmcb->efer & EFER_LMA;

	return (struct os_mode){ vmcb->cr3, vmcb->cr4, long_mode,
				 long_mode && vmcb->cs.attributes & SEGMENT_IS_64_BIT };
}

/* Every nested access counts as ring 3's. The firmware's MTRRs apply to it too. */
const struct vendor svm_vendor = {
	.name = "SVM",
	.nested_format = &tables_x86_format,
	.cpu_state_size = sizeof(struct state),
	.present = present,
	.boot = boot,
	.enable = enable,
	.start_os = start_os,
	.run_os = run_os,
	.run_miee = run_miee,
	.os_mode = os_mode,
	.complete = complete,
	.raise = raise,
	.take_nmi = take_nmi,
	.idle = idle,
};
