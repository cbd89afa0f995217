/* Turns an exit (chapter 28, appendix C) or a failed entry (chapter 27) into a neutral record. */
#include "vmx.h"

#define REASON_NUMBER 0xffffU
#define REASON_ENTRY_FAILED BIT(31)
#define REASON_CONTROL_REGISTER 28
#define REASON_BAD_GUEST_STATE 33
#define REASON_MACHINE_CHECK 41
#define REASON_EPT_MISCONFIGURED 49

/* Qualifications, section 28.2.1. */
#define CONTROL_REGISTER_NUMBER 0xfU
#define CONTROL_SOURCE_SHIFT 8
#define PORT_SIZE_LESS_ONE 7U
#define PORT_IN BIT(3)
#define PORT_STRING BIT(4)
#define PORT_NUMBER_SHIFT 16

/* Table C-1. */
static const enum exit_reason reasons[] = {
	[0] = EXIT_EXCEPTION, /* or an NMI */
	[1] = EXIT_INTERRUPT,
	[2] = EXIT_SHUTDOWN,
	[3] = EXIT_INIT,
	[8] = EXIT_NONE,     /* the NMI window */
	[9] = EXIT_SHUTDOWN, /* a task switch: VMX cannot allow one, and long mode has none */
	[10] = EXIT_CPUID,
	[11] = EXIT_HIDDEN_INSTRUCTION, /* getsec */
	[13] = EXIT_INVD,
	[18] = EXIT_HYPERCALL,
	[19 ... 27] = EXIT_HIDDEN_INSTRUCTION, /* vmclear to vmxon */
	[30] = EXIT_PORT,
	[31] = EXIT_READ_MSR,
	[32] = EXIT_WRITE_MSR,
	[48] = EXIT_MEMORY,
	[50] = EXIT_HIDDEN_INSTRUCTION, /* invept */
	[52] = EXIT_TIMER,
	[53] = EXIT_HIDDEN_INSTRUCTION, /* invvpid */
	[55] = EXIT_XSETBV,
	[76 ... 77] = EXIT_HIDDEN_INSTRUCTION, /* seamcall, tdcall */
};

/* Section 27.8. */
static const char *describe(uint32_t reason, uint64_t qualification)
{
	static const char *const causes[] = {
		[2] = "VM entry failed: the guest's PDPTEs are invalid",
		[3] = "VM entry failed: an NMI was injected in the shadow of STI",
		[4] = "VM entry failed: the VMCS link pointer is invalid",
	};

	if (reason == REASON_EPT_MISCONFIGURED)
		return "an EPT entry is malformed";
	if (!(reason & REASON_ENTRY_FAILED))
		return "an exit that the VMX back end does not know";
	if ((reason & REASON_NUMBER) == REASON_MACHINE_CHECK)
		return "VM entry failed: a machine check came";
	if ((reason & REASON_NUMBER) != REASON_BAD_GUEST_STATE)
		return "VM entry failed: an MSR could not be loaded";
	if (qualification < COUNT(causes) && causes[qualification])
		return causes[qualification];
	return "VM entry failed: the guest's state is invalid";
}

/* Section 31.4. */
void vmx_decode_refusal(struct exit *exit)
{
	static const char *const words[] = {
		[4] = "VM entry was refused: VMLAUNCH of a VMCS that is launched",
		[5] = "VM entry was refused: VMRESUME of a VMCS that is not launched",
		[6] = "VM entry was refused: VMRESUME after VMXOFF",
		[7] = "VM entry was refused: a control field is invalid",
		[8] = "VM entry was refused: a field of the host's state is invalid",
	};
	const uint64_t error = vmcs_read(INSTRUCTION_ERROR);

	exit->reason = EXIT_UNKNOWN;
	exit->code = error;
	exit->words = error < COUNT(words) && words[error] ? words[error] : "VM entry was refused";
}

void vmx_decode(struct exit *exit)
{
	const uint32_t reason = vmcs_read(EXIT_REASON);
	const uint32_t number = reason & REASON_NUMBER;
	const uint64_t qualification = vmcs_read(QUALIFICATION);

	/* The table has none of the numbers that a failed entry gives. */
	exit->reason = number < COUNT(reasons) ? reasons[number] : EXIT_UNKNOWN;
	exit->code = reason;
	exit->length = vmcs_read(EXIT_LENGTH);
	exit->in_ring_0 = !(vmcs_read(SEGMENT_FIELD(GUEST_RIGHTS, SS)) & RIGHTS_RING_3);
	if (exit->reason == EXIT_EXCEPTION && (vmcs_read(EXIT_EVENT) & EVENT_TYPE) == EVENT_NMI) {
		exit->reason = EXIT_NMI;
	} else if (exit->reason == EXIT_EXCEPTION) {
		exit->vector = vmcs_read(EXIT_EVENT) & EVENT_VECTOR;
		exit->address = qualification;
	} else if (exit->reason == EXIT_MEMORY) {
		exit->address = vmcs_read(GUEST_PHYSICAL_ADDRESS);
	} else if (exit->reason == EXIT_PORT) {
		exit->port = qualification >> PORT_NUMBER_SHIFT;
		exit->size = (qualification & PORT_SIZE_LESS_ONE) + 1;
		exit->write = !(qualification & PORT_IN);
		exit->string = qualification & PORT_STRING;
	} else if (exit->reason == EXIT_UNKNOWN) {
		exit->words = describe(reason, qualification);
	}
}

void vmx_raise(struct cpu *cpu, enum mb_vector vector)
{
	const bool has_code = vector == MB_VECTOR_PROTECTION && vmcs_read(GUEST_CR0) & CR0_PE;

	(void)cpu;
	vmcs_write(ENTRY_EVENT,
		   EVENT_VALID | EVENT_EXCEPTION | vector | (has_code ? EVENT_HAS_ERROR_CODE : 0));
	vmcs_write(ENTRY_ERROR_CODE, 0);
}

/* Sections 28.2.3 and 28.2.4: the exit may have cut short the delivery of an event, or `iret`. */
static void undo_partial_work(const struct exit *exit)
{
	const uint32_t event = vmcs_read(VECTORING_EVENT);

	if (event & EVENT_VALID) {
		vmcs_write(ENTRY_EVENT, event & (EVENT_VALID | EVENT_HAS_ERROR_CODE | EVENT_TYPE |
						 EVENT_VECTOR));
		vmcs_write(ENTRY_ERROR_CODE, vmcs_read(VECTORING_ERROR_CODE));
		vmcs_write(ENTRY_LENGTH, exit->length);
		if ((event & EVENT_TYPE) == EVENT_NMI)
			vmcs_change(GUEST_BLOCKING, BLOCKING_NMI, 0);
	} else if (exit->reason == EXIT_MEMORY || exit->reason == EXIT_EXCEPTION) {
		const enum field told = exit->reason == EXIT_MEMORY ? QUALIFICATION : EXIT_EVENT;

		if (vmcs_read(told) & IRET_UNBLOCKED_NMIS)
			vmcs_change(GUEST_BLOCKING, 0, BLOCKING_NMI);
	}
}

/*
 * The write differs from the shadow in a masked bit. CR4's are reserved, as far as the OS knows.
 * Once CR0's shadow agrees, the OS repeats the write, and the CPU does the rest. Only a `mov` can
 * change these bits.
 */
static void write_control_register(struct cpu *cpu)
{
	const uint64_t qualification = vmcs_read(QUALIFICATION);
	const size_t source = qualification >> CONTROL_SOURCE_SHIFT & CONTROL_REGISTER_NUMBER;
	uint64_t value;

	/* The general registers lie in the order of their numbers. */
	memcpy(&value, (const uint8_t *)&cpu->core.os + source * sizeof(value), sizeof(value));
	if (qualification & CONTROL_REGISTER_NUMBER)
		vmx_raise(cpu, MB_VECTOR_PROTECTION);
	else
		vmcs_write(CR0_SHADOW, value);
}

void vmx_decode_os(struct cpu *cpu, struct exit *exit)
{
	vmx_decode(exit);
	undo_partial_work(exit);
	if (exit->code == REASON_CONTROL_REGISTER) {
		write_control_register(cpu);
		exit->reason = EXIT_NONE;
	} else if (exit->reason == EXIT_XSETBV && !exit->in_ring_0) {
		/* This exit may come before the check of privilege. */
		vmx_raise(cpu, MB_VECTOR_PROTECTION);
		exit->reason = EXIT_NONE;
	}
}
