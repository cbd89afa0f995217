/*
 * The OS may read every MSR but those of virtualization, and write only those listed here. Any
 * other write is dropped without a fault, since kernels write many and check few.
 *
 * A list of dangerous MSRs could never be complete: they set memory types, move RAM, SMRAM and PCI
 * configuration space, load microcode, set the time stamp and the voltage, trace other guests, and
 * name physical buffers that the CPU writes to. Each model adds some.
 */
#include "apic.h"
#include "os.h"

struct msr_range {
	uint32_t first;
	uint32_t last;
};

static const struct msr_range writable[] = {
	/* Each guest has its own: SYSENTER, PAT, EFER and SYSCALL, FS and GS. */
	{ 0x174, 0x176 },
	{ MSR_PAT, MSR_PAT },
	{ MSR_EFER, 0xc0000084 },
	{ MSR_FS_BASE, 0xc0000102 },
	/* The number that `rdtscp` gives, and the faults on first use of AMX. */
	{ 0xc0000103, 0xc0000103 },
	{ 0x1c4, 0x1c5 },
	/* Speculation controls and barriers. */
	{ 0x48, 0x49 },
	{ 0x10b, 0x10b },
	/* Machine checks. */
	{ 0x17a, 0x17b },
	{ 0x280, 0x29f },
	{ 0x400, 0x47f },
	/* Requests for a speed, within what the firmware allows. */
	{ 0x199, 0x199 },
	{ 0x1b0, 0x1b0 },
	{ 0x770, 0x770 },
	{ 0x774, 0x774 },
	{ 0xc0010062, 0xc0010062 },
	/* The APIC's deadline, and the x2APIC but for its command register. */
	{ 0x6e0, 0x6e0 },
	{ APIC_MSR(0), APIC_MSR(APIC_COMMAND) - 1 },
	{ APIC_MSR(APIC_COMMAND) + 1, 0x8ff },
};

/* These fault, as on a CPU that has neither extension. */
static const struct msr_range absent[] = {
	/* VMX: its capabilities, and its monitor of SMM. */
	{ 0x480, 0x49f },
	{ 0x9b, 0x9b },
	/* SVM: from VM_CR to the AVIC's doorbell, and the time stamp's ratio. */
	{ 0xc0010114, 0xc001011b },
	{ 0xc0000104, 0xc0000104 },
};

static bool is_in(uint32_t msr, const struct msr_range *ranges, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (msr >= ranges[i].first && msr <= ranges[i].last)
			return true;
	}
	return false;
}

bool msr_trapped(uint32_t msr, bool write)
{
	if (write)
		return !is_in(msr, writable, COUNT(writable));
	return msr == MSR_FEATURE_CONTROL || is_in(msr, absent, COUNT(absent));
}

bool msr_os_read(struct mb_registers *registers)
{
	const uint32_t msr = registers->rcx;
	uint64_t value;

	if (is_in(msr, absent, COUNT(absent)) || !try_read_msr(msr, &value))
		return false;
	if (msr == MSR_FEATURE_CONTROL)
		value = FEATURE_CONTROL_LOCKED;
	registers->rax = (uint32_t)value;
	registers->rdx = value >> 32;
	return true;
}

bool msr_os_write(struct cpu *cpu, uint32_t msr, uint64_t value)
{
	if (msr == APIC_MSR(APIC_COMMAND))
		return apic_os_write_command(cpu, value);
	if (msr == MSR_APIC_BASE)
		return apic_os_write_base(cpu, value);
	return !msr_trapped(msr, false);
}
