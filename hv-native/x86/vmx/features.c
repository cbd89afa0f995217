/* Derives the controls from the capability MSRs (appendix A), and enters VMX operation. */
#include "vmx.h"

#define CPUID_VMX BIT(5)

#define FEATURE_CONTROL_VMX BIT(2)

#define MSR_BASIC 0x480
#define MSR_MISC 0x485
#define MSR_CR0_FIXED 0x486
#define MSR_CR4_FIXED 0x488
#define MSR_SECONDARY 0x48b
#define MSR_EPT 0x48c
#define MSR_TRUE_PIN 0x48d
#define MSR_TRUE_PRIMARY 0x48e
#define MSR_TRUE_EXIT 0x48f
#define MSR_TRUE_ENTRY 0x490

#define BASIC_REVISION 0x7fffffffU
#define BASIC_TRUE_CONTROLS BIT(55)
#define MISC_TIMER_SHIFT 0x1fU

#define ALLOWED(controls) ((uint64_t)(controls) << 32)

struct capabilities vmx_capabilities;

/* In an order in which each MSR exists, given the rows above it. */
static const struct need {
	uint32_t msr;
	uint64_t bits;
	const char *name;
} needs[] = {
	{ MSR_BASIC, BASIC_TRUE_CONTROLS, "adjustable default controls" },
	{ MSR_TRUE_PRIMARY, ALLOWED(PRIMARY_SECONDARY), "secondary controls" },
	{ MSR_SECONDARY, ALLOWED(SECONDARY_EPT), "EPT" },
	{ MSR_SECONDARY, ALLOWED(SECONDARY_VPID), "VPID" },
	{ MSR_SECONDARY, ALLOWED(SECONDARY_UNRESTRICTED), "unrestricted guests" },
	{ MSR_TRUE_PIN, ALLOWED(PIN_TIMER), "the preemption timer" },
	{ MSR_TRUE_PIN, ALLOWED(PIN_VIRTUAL_NMIS), "virtual NMIs" },
	{ MSR_TRUE_PRIMARY, ALLOWED(PRIMARY_NMI_WINDOW), "NMI-window exits" },
	{ MSR_EPT, BIT(6) | BIT(14), "four-level, write-back EPT" },
	{ MSR_EPT, BIT(16) | BIT(17), "EPT pages of 2 MiB and 1 GiB" },
	{ MSR_EPT, BIT(20) | BIT(25), "single-context INVEPT" },
};

bool vmx_present(void)
{
	return cpuid(1, 0).ecx & CPUID_VMX;
}

/* The MSR's low half has the controls that must be set, and its high half those that may. */
static uint32_t derive(uint32_t msr, uint32_t needed, uint32_t welcome)
{
	const uint64_t capability = read_msr(msr);
	const uint32_t allowed = capability >> 32;

	if (needed & ~allowed)
		panic("this CPU's VMX lacks the controls %lx of MSR %lx",
		      (uint64_t)(needed & ~allowed), (uint64_t)msr);
	return (uint32_t)capability | needed | (welcome & allowed);
}

/* Adds what both guests need. Without a `welcome` control, its instruction raises #UD. */
static struct controls derive_all(struct controls own, uint32_t welcome)
{
	const uint32_t on_exit =
		ON_EXIT_SAVE_DEBUG | ON_EXIT_64_BIT | ON_EXIT_SWAP_PAT | ON_EXIT_SWAP_EFER;
	const uint32_t on_entry = ON_ENTRY_LOAD_DEBUG | ON_ENTRY_LOAD_PAT | ON_ENTRY_LOAD_EFER;

	return (struct controls){
		.pin = derive(MSR_TRUE_PIN, own.pin | PIN_NMIS | PIN_VIRTUAL_NMIS, 0),
		.primary = derive(MSR_TRUE_PRIMARY, own.primary | PRIMARY_SECONDARY, 0),
		.secondary = derive(MSR_SECONDARY, own.secondary | SECONDARY_EPT | SECONDARY_VPID,
				    welcome | SECONDARY_RDTSCP),
		.exit = derive(MSR_TRUE_EXIT, on_exit, 0),
		.entry = derive(MSR_TRUE_ENTRY, own.entry | on_entry, 0),
	};
}

void vmx_find_capabilities(void)
{
	const struct controls os = { .primary = PRIMARY_IO_BITMAPS | PRIMARY_MSR_BITMAP,
				     .secondary = SECONDARY_UNRESTRICTED };
	/* With no MSR bitmap, every MSR exits. */
	const struct controls miee = { .pin = PIN_INTERRUPTS | PIN_TIMER,
				       .primary = PRIMARY_HLT | PRIMARY_MWAIT | PRIMARY_CR8_LOAD |
						  PRIMARY_MOV_DR | PRIMARY_ALL_PORTS,
				       .entry = ON_ENTRY_LONG_MODE };

	for (const struct need *need = needs; need < needs + COUNT(needs); need++) {
		if ((read_msr(need->msr) & need->bits) != need->bits)
			panic("this CPU's VMX lacks %s", need->name);
	}
	vmx_capabilities = (struct capabilities){
		.os = derive_all(os, SECONDARY_INVPCID),
		.miee = derive_all(miee, 0),
		.revision = read_msr(MSR_BASIC) & BASIC_REVISION,
		.timer_shift = read_msr(MSR_MISC) & MISC_TIMER_SHIFT,
	};
}

/* Section 24.7. */
void vmx_switch_on(uint32_t *region)
{
	const uint64_t control = read_msr(MSR_FEATURE_CONTROL);
	bool failed;

	if (!(control & FEATURE_CONTROL_LOCKED))
		write_msr(MSR_FEATURE_CONTROL,
			  control | FEATURE_CONTROL_VMX | FEATURE_CONTROL_LOCKED);
	else if (!(control & FEATURE_CONTROL_VMX))
		panic("VMX is switched off in the firmware's settings");
	WRITE_REGISTER(cr0, READ_REGISTER(cr0) | read_msr(MSR_CR0_FIXED));
	WRITE_REGISTER(cr4, READ_REGISTER(cr4) | read_msr(MSR_CR4_FIXED));
	*region = vmx_capabilities.revision;
	__asm__ volatile("vmxon %1" : "=@ccbe"(failed) : "m"(region) : "memory");
	if (failed)
		panic("the CPU refused to enter VMX operation");
}
