/*
 * The port for a process that is its own RE, and the only one.
 *
 * The core finds an RE's pages through page tables, so the process gets some: they map the port's
 * memory, in pages of 1 GiB, at the addresses where the process has it.
 */
#ifndef KVM_PROCESS_H
#define KVM_PROCESS_H

#include <minibox/hypercalls.h>

#include "kvm.h"

/* As kvm_open, with an arena of so many pages, which is aligned to MB_BATCH_PAGES. */
const char *kvm_process_open(uint64_t arena_pages, const uint8_t *root,
			     const struct core_anchor_store *anchor_store);
uint8_t *kvm_process_arena(void);

enum mb_status kvm_process_hypercall(struct kvm_cpu *cpu, uint64_t number,
				     const union mb_arguments *arguments,
				     union mb_results *results);

#endif
