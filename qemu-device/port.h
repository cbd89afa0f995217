/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The monitor core as a QEMU device: what its files need from one another.
 *
 * The core's lock is QEMU's big lock. Frames change owner only while every other vCPU stands still
 * (events.c sees to that), so no function here ever waits for another CPU.
 */
#ifndef QEMU_DEVICE_PORT_H
#define QEMU_DEVICE_PORT_H

#include "qemu/osdep.h"

#include "chardev/char-fe.h"
#include "cpu.h"
#include "hw/qdev-core.h"

#include "core/platform.h"

#define TYPE_MINIBOX "minibox"
#define PAGE_START(address) ((address) & ~(MB_PAGE_SIZE - 1))

/* Tells a vCPU to report to the core. x86 has no other use for this request. */
#define CPU_INTERRUPT_MINIBOX CPU_INTERRUPT_TGT_EXT_0

/* vault.c: the OS's RAM, and the private RAM that holds the frames of MIEEs. */

/* The attributes with which an MIEE reaches the vault. Nothing else in an x86 machine sets both. */
#define VAULT_ATTRIBUTES ((MemTxAttrs){ .secure = 1, .user = 1 })

bool vault_create(Object *owner, Error **errp);
const struct core_range *vault_ram(size_t *count);
/* The slot's own page for the port's code. It is in the vault, and never the OS's. */
struct paddr vault_port_frame(unsigned slot);
bool vault_granted(unsigned slot, struct paddr frame);
/* Where the frame is in the machine's address space, for an access with VAULT_ATTRIBUTES. */
hwaddr vault_address(struct paddr frame);
/* The same for the OS's own bytes of a frame, whatever the chipset has laid over them. */
hwaddr vault_shared_address(struct paddr frame);
bool vault_has_touches(void);
/* Tell the core which hidden pages the OS has touched. Every other vCPU must stand still. */
void vault_report_touches(void);

/* paging.c: an MIEE's address space. */

#define PAGING_GDT_ADDRESS (MB_GATE_ADDRESS + 0x800)
/* Above any RAM. */
#define PAGING_SHARED_WINDOW (1UL << 51)
/* The selectors that a Linux process has. */
#define PAGING_DATA_SELECTOR 0x2b
#define PAGING_CODE_SELECTOR 0x33

struct mapping {
	hwaddr address;
	/* PAGE_READ, PAGE_WRITE and PAGE_EXEC; zero if nothing is mapped. */
	int protection;
};

void paging_write_port_page(unsigned slot, struct miee_address syscall_entry);
void paging_forget_shared(unsigned slot);
struct mapping paging_translate(unsigned slot, struct paddr root, struct miee_address address);

/* world.c: which world each vCPU is in, and the state of the other. */

struct world {
	struct core_cpu core;
	bool in_miee;
	/* The core has taken the MIEE away, and the vCPU has yet to report. */
	bool stopped;
	unsigned slot;
	QEMUTimer *timer;
	uint64_t os_dr7;
	CPUX86State os;
};

void world_create(void);
/* Forget what the vCPUs were running, because they are about to be reset. */
void world_reset(void);
struct world *world_of(CPUState *cpu);
/* Store the registers of the vCPU's present world for the core, and load those that it chose. */
void world_store(CPUState *cpu);
void world_load(CPUState *cpu, enum core_next next);
/* Drop what the vCPUs that are in this domain have cached. */
void world_flush(unsigned domain);

/* console.c: the trusted console. */

void console_connect(CharBackend *backend);

/* decoder.c: x86's translator, made safe against the instructions that it trips over. */

void decoder_translate(CPUState *cpu, TranslationBlock *block, int *limit, vaddr address,
		       void *host_address);

/* events.c: what TCG reports, turned into the core's events. */

void events_hook(void);

#endif
