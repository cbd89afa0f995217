/* What the files of the VMX back end share. Section numbers are of Intel's manual, volume 3. */
#ifndef X86_VMX_VMX_H
#define X86_VMX_VMX_H

#include "vmcs.h"
#include "x86/vendor.h"

#define CR0_NE BIT(5)
#define CR0_NW BIT(29)
#define CR0_CD BIT(30)
#define CR4_VMXE BIT(13)
#define CR4_SMXE BIT(14)

struct controls {
	uint32_t pin, primary, secondary, exit, entry;
};

/* What this CPU's capability MSRs lead to. All CPUs of a machine are taken to be alike. */
struct capabilities {
	struct controls os, miee;
	uint32_t revision;
	/* The preemption timer counts the time stamp, shifted right by this. */
	unsigned timer_shift;
};

/* features.c */
extern struct capabilities vmx_capabilities;
bool vmx_present(void);
void vmx_find_capabilities(void);
/* Enter VMX operation on this CPU, with a page for the CPU's own use. */
void vmx_switch_on(uint32_t *region);

/* guests.c. These set up the current VMCS. */
void vmx_build_msr_bitmap(void);
void vmx_prepare_os(struct cpu *cpu);
void vmx_prepare_miee(struct cpu *cpu);
void vmx_reset_os(const struct os_start *start);
void vmx_load_segments(const struct miee_segments *segments);
/* Leaves none of them in the VMCS. */
void vmx_take_segments(struct miee_segments *segments);

/* exits.c. These read the current VMCS. */
void vmx_decode_refusal(struct exit *exit);
void vmx_decode(struct exit *exit);
/* It also readies the VMCS to go on where the exit came. */
void vmx_decode_os(struct cpu *cpu, struct exit *exit);
void vmx_raise(struct cpu *cpu, enum mb_vector vector);

/* enter.S. False means that the CPU refused the entry and loaded nothing. */
bool vmx_enter(struct mb_registers *registers, bool launched);
void vmx_exited(void);

#endif
