/*
 * The state of a virtual CPU besides its general registers. Bits and numbers are from AMD's manual,
 * volume 2, chapters 3, 4 and 6.
 *
 * KVM copies the system registers to the shared page at each exit, and back when they are marked
 * dirty, so changing them costs no system call. It switches all of the vector state itself.
 */
#include <string.h>
#include <sys/ioctl.h>

#include "layout.h"
#include "vm.h"

/* PE, MP, ET, NE, WP, AM and PG, as under Linux. */
#define CR0_VALUE 0x80050033
/* PAE, OSFXSR and OSXMMEXCPT. */
#define CR4_BASE 0x620
#define CR4_FSGSBASE 0x10000
#define CR4_OSXSAVE 0x40000
/* SCE, LME, LMA and NXE. */
#define EFER_VALUE 0xd01
/*
 * x87, SSE, AVX, AVX-512 and PKRU: what a Linux process has without asking. The box has no use for
 * PKRU, but KVM rewrites XCR0 twice for each exit unless it is the same as the host's.
 */
#define XCR0_USER 0x2e7

#define CPUID_FEATURES 7
#define CPUID_FEATURES_FSGSBASE 1
#define CPUID_XSAVE 13

#define MSR_STAR 0xc0000081
#define MSR_LSTAR 0xc0000082
#define MSR_SFMASK 0xc0000084

#define TYPE_CODE 11
#define TYPE_DATA 3
#define TYPE_BUSY_TSS 11
#define TSS_LIMIT 103
#define GDT_LIMIT (USER_CS | 7)
#define IDT_LIMIT (PORT_VECTORS * 16 - 1)

static struct kvm_sregs *change_system_registers(struct vm *vm)
{
	vm->run->kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
	return &vm->run->s.regs.sregs;
}

void vcpu_set_ring_3(struct vm *vm)
{
	const struct kvm_segment flat = { .limit = ~0U, .present = 1, .dpl = 3, .s = 1, .g = 1 };
	struct kvm_sregs *system = change_system_registers(vm);

	system->cs = flat;
	system->cs.selector = USER_CS;
	system->cs.type = TYPE_CODE;
	system->cs.l = 1;
	system->ss = flat;
	system->ss.selector = USER_SS;
	system->ss.type = TYPE_DATA;
	system->ss.db = 1;
}

void vcpu_set_root(struct vm *vm, struct paddr root)
{
	change_system_registers(vm)->cr3 = root.value;
}

void vcpu_set_tls(struct vm *vm, uint64_t fs, uint64_t gs)
{
	change_system_registers(vm)->fs.base = fs;
	change_system_registers(vm)->gs.base = gs;
}

bool vcpu_set_syscall(struct vm *vm, uint64_t address, uint64_t cleared_flags)
{
	const struct kvm_msr_entry entries[] = {
		{ .index = MSR_STAR, .data = (USER_CS - 16UL) << 48 | (uint64_t)KERNEL_CS << 32 },
		{ .index = MSR_LSTAR, .data = address },
		{ .index = MSR_SFMASK, .data = cleared_flags },
	};
	union {
		struct kvm_msrs list;
		uint8_t room[sizeof(struct kvm_msrs) + sizeof(entries)];
	} msrs = { .list.nmsrs = sizeof(entries) / sizeof(entries[0]) };

	memcpy(msrs.room + sizeof(msrs.list), entries, sizeof(entries));
	return ioctl(vm->cpu_fd, KVM_SET_MSRS, &msrs) == (int)msrs.list.nmsrs;
}

static struct kvm_cpuid_entry2 cpuid_leaf(const struct kvm_cpuid2 *cpuid, uint32_t function)
{
	for (uint32_t i = 0; i < cpuid->nent; i++) {
		if (cpuid->entries[i].function == function && cpuid->entries[i].index == 0)
			return cpuid->entries[i];
	}
	return (struct kvm_cpuid_entry2){ 0 };
}

bool vcpu_configure(struct vm *vm, const struct kvm_cpuid2 *cpuid)
{
	const struct kvm_segment unusable = { .unusable = 1 };
	uint64_t xcr0 = cpuid_leaf(cpuid, CPUID_XSAVE).eax & XCR0_USER;
	struct kvm_xcrs xcrs = { .nr_xcrs = 1, .xcrs[0].value = xcr0 };
	struct kvm_sregs *system = change_system_registers(vm);

	if (ioctl(vm->cpu_fd, KVM_SET_CPUID2, cpuid) != 0 ||
	    (xcr0 != 0 && ioctl(vm->cpu_fd, KVM_SET_XCRS, &xcrs) != 0))
		return false;

	*system = (struct kvm_sregs){
		.ds = unusable,
		.es = unusable,
		.fs = unusable,
		.gs = unusable,
		.ldt = unusable,
		.tr = { .base = MB_MIEE_END + PORT_TSS,
			.limit = TSS_LIMIT,
			.selector = TSS_SELECTOR,
			.type = TYPE_BUSY_TSS,
			.present = 1 },
		.gdt = { .base = MB_MIEE_END + PORT_GDT, .limit = GDT_LIMIT },
		.idt = { .base = MB_MIEE_END + PORT_IDT, .limit = IDT_LIMIT },
		.cr0 = CR0_VALUE,
		.cr4 = CR4_BASE | (xcr0 != 0 ? CR4_OSXSAVE : 0),
		.efer = EFER_VALUE,
	};
	if (cpuid_leaf(cpuid, CPUID_FEATURES).ebx & CPUID_FEATURES_FSGSBASE)
		system->cr4 |= CR4_FSGSBASE;
	vcpu_set_ring_3(vm);
	vm->run->kvm_valid_regs = KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS;
	return true;
}
