/*
 * What a port supplies, joined to the core by the linker. core.h has what a port calls.
 *
 * The core also needs memcpy, memset, memcmp and BearSSL. It calls everything here with the lock
 * held (or from core_boot), on the CPU that reported the event. Nothing may call back into the
 * core, and nothing may fail unless it says so: a port reserves what it needs at boot.
 *
 * Waiting for other CPUs. platform_flush and platform_stop wait with the lock held, while other
 * CPUs may be waiting for that lock. So they must wait only for a CPU to LEAVE ITS GUEST, never for
 * it to get the lock or to reach the core. On hardware: set the CPU's request flag, and if it is in
 * a guest, interrupt it and wait until it is not. Each CPU marks itself as in a guest, then looks
 * at its flags, then enters, with interrupts held off throughout.
 */
#ifndef CORE_PLATFORM_H
#define CORE_PLATFORM_H

#include <minibox/console.h>

#include "core.h"

/* One lock for the whole core. It should be fair, so that no MIEE can keep the OS waiting. */
void platform_lock(void);
void platform_unlock(void);

/* The core found a bug in itself or in the port. No guest's input leads here. */
_Noreturn void platform_panic(const char *reason);

/* Nanoseconds that the OS cannot set. The core hides small steps back, as between two CPUs. */
uint64_t platform_clock_ns(void);

/*
 * With MB_FEATURE_CONSOLE: a terminal that the OS cannot reach. Neither function waits. They return
 * false or MB_CONSOLE_NO_KEY instead.
 */
bool platform_console_put(uint8_t byte);
unsigned platform_console_get(void);

/*
 * These bracket every use of BearSSL, and do not nest. Between them the vector registers and the
 * stack protector's %fs:0x28 must be usable; afterwards the registers must be as they were.
 */
void platform_crypto_begin(void);
void platform_crypto_end(void);

/*
 * Memory. A domain is an MIEE's slot, from 0 to MB_SLOTS - 1, or the OS with all its devices. The
 * core passes only frames of `core_boot.ram`, and moves a batch of them in this order:
 *
 *   revoke(from), flush(from), scrub or copy, grant(to)
 */
#define DOMAIN_OS ((unsigned)MB_SLOTS)

/*
 * Where the core can reach a frame's 4,096 bytes, as that domain sees or will see them, whether or
 * not it is granted. A hypervisor gives the same place for every domain. A port may instead keep
 * MIEEs' frames in private memory: the core sees that the places differ, and copies or scrubs both.
 * The place must not change while the domain has the frame.
 */
void *platform_bytes(unsigned domain, struct paddr frame);

/* Take the frames out of the domain's nested and IOMMU tables. Cached entries may live on. */
void platform_revoke(unsigned domain, struct frames frames);

/*
 * On return, no CPU or device may use a translation to these frames that the domain cached earlier,
 * nested or (for an MIEE) from its own page tables. A CPU that is not in that domain now can put
 * the flush off until it next enters it. Flushing more is fine. One hypercall flushes at most once.
 *
 * With `before_scrub`, platform_scrub of the same frames comes next. A port whose scrub drops the
 * translations anyway need do nothing then.
 */
void platform_flush(unsigned domain, struct frames frames, bool before_scrub);

/* Make platform_bytes(domain, frame) hold zeros. */
void platform_scrub(unsigned domain, struct frames frames);

/* Let the domain reach the frames, at once: a port that caches denials drops them here. */
void platform_grant(unsigned domain, struct frames frames);

/*
 * From now on, page n of `core_boot.shared_window` leads this MIEE to the OS's own bytes of frame
 * n, to read and write, and no CPU has cached where it led before. Frames may repeat, and their
 * number is the same until the slot is destroyed. The MIEE is on no CPU, or on this one.
 */
void platform_share(unsigned slot, struct frames frames);

/*
 * MIEEs. The core keeps their general registers and their four-level page tables, whose entries
 * have the accessed and dirty bits set and use NX. The port keeps all other CPU state.
 */

/* A slot comes into use. False, if the port is out of some resource, refuses with NO_SLOT. */
bool platform_miee_create(unsigned slot);

/*
 * The MIEE is built. Set up its first state: 64-bit ring 3 with `root` in CR3, zero FS and GS
 * bases, vector state as in a new process, no debug registers, and `syscall` leading to
 * `syscall_entry` as MB_TRAMPOLINE_ADDRESS describes.
 *
 * Returns the root's entry for the 512 GiB from MB_MIEE_END, which leads to the port's own tables
 * for its gate, trampoline, GDT and IDT; or zero. The core stores it and never follows it.
 */
uint64_t platform_miee_prepare(unsigned slot, struct paddr root, struct miee_address syscall_entry);

/* The slot has no frame left, and is on no CPU. Wipe its state and drop all it has cached. */
void platform_miee_destroy(unsigned slot);

/*
 * This CPU goes from the OS to an MIEE, or back: swap the vector state, FS, GS and the debug
 * registers. They are not called for events after which the CPU stays in its world.
 *
 * Without `keep` the MIEE has ended. Discard its state, and do not touch the slot, which may be
 * another MIEE's by now.
 */
void platform_enter(struct core_cpu *cpu, unsigned slot);
void platform_leave(struct core_cpu *cpu, bool keep);

/* Set the FS and GS bases of the MIEE that this CPU has entered. */
void platform_set_tls(struct core_cpu *cpu, uint64_t fs, uint64_t gs);

/*
 * Stop the MIEE that another CPU has entered. On return that CPU executes no more of it and uses
 * nothing of its slot, even if it was told CORE_RUN_MIEE a moment ago and has yet to act on that.
 * It must soon report any core_miee_* event, whose answer will be CORE_RUN_OS.
 */
void platform_stop(struct core_cpu *cpu);

#endif
