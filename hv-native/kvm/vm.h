/* One virtual machine, with one virtual CPU, for one MIEE. */
#ifndef KVM_VM_H
#define KVM_VM_H

#include <linux/kvm.h>
#include <signal.h>

#include "core/core.h"

/* It ends KVM_RUN. It is always blocked outside, so it needs no handler and disturbs no one. */
#define KICK_SIGNAL SIGRTMAX

#define VM_WINDOWS 256

struct vm {
	int machine_fd;
	int cpu_fd;
	struct kvm_run *run;
	/* The pages of layout.h, and their physical address. */
	uint8_t *port;
	uint64_t port_address;
	/* The contents of the MIEE's frames, each at its physical address. All else here is zero.
	 */
	uint8_t *memory;
	/* Of the MIEE's page tables, once it is prepared. */
	struct paddr root;
	/* Which parts of `memory` have a memory slot. */
	bool window_open[VM_WINDOWS];
	/* How many memory slots lead to shared pages. */
	unsigned shared_runs;
};

/* By slot. */
extern struct vm vms[MB_SLOTS];

/* Open /dev/kvm for machines with this much physical memory, and probe it. NULL or the cause. */
const char *vm_system_open(uint64_t memory_size);
void vm_system_close(void);

/* On failure errno tells why. */
bool vm_create(struct vm *vm);
void vm_destroy(struct vm *vm);
/* As platform_miee_prepare. */
uint64_t vm_prepare(struct vm *vm, struct paddr root, struct miee_address syscall_entry);
/* Make sure that the VM can reach this part of its memory. */
void vm_open_window(struct vm *vm, struct paddr frame);
/* The physical address of every VM's shared pages. */
struct paddr vm_shared_window(void);
/* Empty that window, and then fill a part of it with bytes of this process. */
void vm_unshare(struct vm *vm);
void vm_share(struct vm *vm, size_t first_page, size_t pages, const uint8_t *bytes);

/* Page-aligned zeros that cost nothing until touched, or NULL. */
void *vm_reserve(uint64_t size, uint64_t alignment);
/* "What: errno's text", in a buffer that the next call overwrites. */
const char *vm_failure(const char *what);

/* pages.c */

void pages_write_tables(const struct vm *vm);
void pages_write_probe(const struct vm *vm);
/* Returns the root's entry that leads to the port's pages. */
uint64_t pages_write_for_miee(const struct vm *vm, struct miee_address syscall_entry);

/* vcpu.c */

/* Give a new virtual CPU the host's features, and put it in 64-bit ring 3. */
bool vcpu_configure(struct vm *vm, const struct kvm_cpuid2 *cpuid);
bool vcpu_set_syscall(struct vm *vm, uint64_t address, uint64_t cleared_flags);
/* These take effect at the next run. */
void vcpu_set_ring_3(struct vm *vm);
void vcpu_set_root(struct vm *vm, struct paddr root);
void vcpu_set_tls(struct vm *vm, uint64_t fs, uint64_t gs);

/* exits.c */

struct vcpu_exit {
	enum {
		EXIT_HYPERCALL,
		EXIT_FAULT,
		/* A signal came between two of the MIEE's instructions. */
		EXIT_SIGNAL,
		/* A signal came in the midst of an exception or of ring 0's code: run it further.
		 */
		EXIT_UNSETTLED,
	} reason;
	enum mb_vector vector;
	uint64_t address;
};

void vcpu_load(struct vm *vm, const struct mb_registers *registers);
struct vcpu_exit vcpu_run(struct vm *vm, struct mb_registers *registers);
/* Turn a fault into the one that Linux gives on real hardware for the same act. */
void vcpu_correct_fault(struct core_cpu *cpu, struct vcpu_exit *exit);

#endif
