/*
 * The KVM port: the core in an ordinary process, with one virtual machine for each MIEE.
 *
 * The process plays the OS. Its "physical memory" is one mapping, and its "processes" are x86-64
 * page tables that it writes there. Each thread that makes hypercalls is a CPU. An MIEE's pages
 * move to private memory, which is all that its VM holds. The process could still read that, so
 * the port reports no features.
 *
 * The port takes the signal SIGRTMAX in those threads. Others wait while an MIEE runs, which is at
 * most one slice. Functions that can fail return NULL, or one line that names the cause.
 */
#ifndef KVM_KVM_H
#define KVM_KVM_H

#include "core/core.h"

struct kvm_config {
	/* Pages of physical memory from address 0, and which of them are RAM. Untouched is free. */
	uint64_t pages;
	const struct core_range *ram;
	size_t ram_count;
	/* MB_ROOT_SIZE bytes, or NULL. */
	const uint8_t *root;
	/* As in struct core_boot. */
	const struct core_anchor_store *anchor_store;
};

/* Open /dev/kvm, prove that a guest runs, and boot the core. It opens no file afterwards. */
const char *kvm_open(const struct kvm_config *config);
/* Wipe the core and free everything. No thread may be in a hypercall. It can be opened again. */
void kvm_close(void);

/*
 * Physical address 0, aligned to 1 GiB. Nothing traps an access, so an OS that wants the effect of
 * touching an MIEE's page calls core_touch first, and treats false as "zeros, writes dropped".
 */
uint8_t *kvm_memory(void);

/* For a debugger: change a byte of an idle MIEE's own memory, whatever its permissions. */
void kvm_patch(unsigned slot, struct miee_address address, uint8_t byte);

/* A CPU, which belongs to the thread that opened it and must be closed by that thread. */
struct kvm_cpu;
const char *kvm_cpu_open(struct kvm_cpu **cpu);
void kvm_cpu_close(struct kvm_cpu *cpu);

/* Make an RE hypercall with these registers. One that runs an MIEE returns when that stops. */
void kvm_hypercall(struct kvm_cpu *cpu, struct core_caller caller, struct mb_registers *registers);

/* From any thread: an interrupt for the OS. It preempts the MIEE that the CPU is in, if any. */
void kvm_interrupt(struct kvm_cpu *cpu);

#endif
