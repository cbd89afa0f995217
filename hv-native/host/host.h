/*
 * The host-test port: the core on a simulated machine, in a plain process.
 *
 * The caller plays the OS, the devices and the MIEEs, one step at a time. The machine is as
 * unforgiving as hardware may be: a cached translation lives until the core flushes that very
 * frame. It also audits the core (host_violation). One thread may drive each CPU.
 *
 * os_tables.h builds the OS's page tables.
 */
#ifndef HOST_HOST_H
#define HOST_HOST_H

#include "core/core.h"

#define HOST_CPUS 2

struct host_config {
	/* Pages from address 0. Those outside `ram` stand for the monitor's memory and devices. */
	uint64_t pages;
	const struct core_range *ram;
	size_t ram_count;
	/* MB_ROOT_SIZE bytes, or NULL. */
	const uint8_t *root;
	/* Equal seeds give equal tokens, handles and random bytes. */
	uint64_t seed;
	/* Keep MIEEs' frames in private memory, as the QEMU and KVM ports do. */
	bool moves_contents;
	bool has_console;
};

/* Power on, with zeros in RAM and the clock at 1. A machine that is on is shut down first. */
void host_boot(const struct host_config *config);
/* A restart that the guest asks for: the core wipes and boots again, and RAM stays as it is. */
void host_restart(void);
void host_shutdown(void);

/* The index of anchors. host_boot zeroes it, and a restart leaves it. Change it between events. */
extern struct host_index {
	struct mb_anchor_change change;
	bool unreadable;
	bool unwritable;
} host_index;

#define HOST_CONSOLE_SIZE 4096

/* The console's device. host_boot zeroes it, and a restart leaves it. Change it between events. */
extern struct host_console {
	uint8_t keys[HOST_CONSOLE_SIZE];
	size_t unread;
	uint8_t screen[HOST_CONSOLE_SIZE];
	size_t shown;
	/* How many more bytes it takes. */
	size_t room;
} host_console;

/* The first broken rule since boot, such as a frame handed over unflushed or unscrubbed; or NULL.
 */
const char *host_violation(void);
/* The slot that a physical page is granted to, or one of these. */
#define HOST_OWNER_OS (-1)
#define HOST_OWNER_NONE (-2)
int host_owner(uint64_t physical);

/* Time passes only here. No timer fires by itself: see host_timer. */
void host_advance(uint64_t nanoseconds);
uint64_t host_clock_ns(void);

/*
 * Physical accesses by the OS, on a CPU that is not in an MIEE, and by a device. What is denied
 * reads as zeros and drops writes; a CPU's access to an MIEE's page is a touch.
 */
void host_os_read(unsigned cpu, uint64_t physical, void *bytes, size_t size);
void host_os_write(unsigned cpu, uint64_t physical, const void *bytes, size_t size);
void host_dma_read(uint64_t physical, void *bytes, size_t size);
void host_dma_write(uint64_t physical, const void *bytes, size_t size);

/*
 * If set, the thread of a CPU calls this wherever the other CPU could get in between: around the
 * core's lock, and before the core reaches or moves a frame. It is `blocked` while the lock is
 * taken.
 */
extern void (*host_pause)(bool blocked);

/* A CPU's registers, whichever world it is in. Read and change them freely between events. */
struct host_state {
	struct mb_registers registers;
	uint64_t fs;
	uint64_t gs;
	/* Stands for all vector state. It is zero in a new MIEE. */
	uint8_t vector[64];
};
struct host_state *host_state(unsigned cpu);

/* The slot of the MIEE that a CPU is in, or HOST_OWNER_OS. */
int host_world(unsigned cpu);
/* When the core wants host_timer. */
uint64_t host_deadline_ns(unsigned cpu);

/*
 * Events. Each returns the world that the CPU is in afterwards. Back in the OS, the registers hold
 * the outcome of the RE's hypercall.
 */

/* From the OS: `vmcall`, with the number and arguments in the registers. */
enum core_next host_re_hypercall(unsigned cpu, struct core_caller caller);
/* From an MIEE: a jump to the gate, with the return address in RCX. */
enum core_next host_miee_hypercall(unsigned cpu);
enum core_next host_fault(unsigned cpu, enum mb_vector vector, uint64_t address);
enum core_next host_timer(unsigned cpu);
enum core_next host_interrupt(unsigned cpu);

/* From an MIEE: `syscall`, with RIP already past it. It sets RCX, R11 and RIP, and is no event. */
void host_syscall(unsigned cpu);

/*
 * Whether a touch from elsewhere has stopped this CPU's MIEE. Any event, such as host_interrupt,
 * then brings the CPU back to the OS with MB_STOP_KILLED.
 */
bool host_stopped(unsigned cpu);

enum host_access {
	HOST_LOAD,
	HOST_STORE,
	HOST_FETCH,
};

/*
 * An access by the MIEE that a CPU is in, through its TLB and its real page tables, in ascending
 * order. Returns how many bytes were moved. If that is short, the CPU is stopped or the next byte
 * faults; pass that on with host_fault if the MIEE is to see it.
 */
size_t host_miee_access(unsigned cpu, enum host_access access, uint64_t address, void *bytes,
			size_t size);

#endif
