/*
 * What a port calls. platform.h has what a port supplies.
 *
 * The core has no run loop and never waits for a guest. Each CPU is in one of two worlds: it runs
 * the OS, or one MIEE on behalf of an RE thread's hypercall. When something happens, the port
 * stores that world's general registers in the CPU's `struct core_cpu` and reports the event. The
 * core answers with the world in which to go on, and the port loads that world's registers.
 *
 * Any CPU may report at any time: every function but core_boot takes platform_lock() itself. None
 * may be called from within a platform function. A call needs up to 16 KiB of stack.
 */
#ifndef CORE_CORE_H
#define CORE_CORE_H

#include <minibox/anchors.h>
#include <minibox/hypercalls.h>

#include "address.h"

/* The core's record of one physical page. A port only reserves room for these. */
struct core_frame {
	uint32_t next;
	uint32_t previous;
	uint8_t state;
	uint8_t slot;
	bool marked;
};

struct core_range {
	struct paddr start;
	uint64_t pages;
};

/*
 * Anchors, on storage that the OS cannot reach. Each function returns OK or a failure of
 * `anchor_lease` or `anchor_swap`, and runs as those of platform.h do.
 */
struct core_anchor_store {
	/* These two keep out other monitors that share the store. If none does, they are NULL. */
	enum mb_status (*lock)(const struct mb_anchor_name *name);
	void (*unlock)(const struct mb_anchor_name *name);
	/* An anchor of zeros is one that is absent. */
	enum mb_status (*read)(const struct mb_anchor_name *name, struct mb_anchor *anchor);
	/* It follows a read that succeeded, and is durable on return. */
	enum mb_status (*write)(const struct mb_anchor_entry *entry);
};

/* One record that outlives a restart and that only this monitor can write. It starts as zeros. */
struct core_anchor_index {
	/* False if it is missing, or is not the one that was made with the root. */
	bool (*read)(struct mb_anchor_change *change);
	/* All or nothing, and durable if it returns true. */
	bool (*write)(const struct mb_anchor_change *change);
};

#define CORE_SEED_SIZE 32

struct core_boot {
	/*
	 * A zeroed record for each page from address 0 to the end of RAM; fewer than 2^32. The core
	 * writes only the records of holes and of pages that hypercalls name.
	 */
	struct core_frame *frames;
	uint64_t frame_count;
	/*
	 * The OS's ordinary RAM: page-aligned, ascending, not overlapping. The port has granted it
	 * to the OS already. All else (the monitor's memory, devices, holes) can never be given.
	 */
	const struct core_range *ram;
	size_t ram_count;
	/* MB_SHARED_PAGES of physical addresses outside `ram`, for platform_share. */
	struct paddr shared_window;
	/* CORE_SEED_SIZE bytes that the OS cannot know, and that differ at each boot. */
	const uint8_t *seed;
	/* The platform's root secret, MB_ROOT_SIZE bytes, or NULL if it has none. */
	const uint8_t *root;
	/* With a root, one of these. With an index, the OS stores the table. They are not copied.
	 */
	const struct core_anchor_store *anchor_store;
	const struct core_anchor_index *anchor_index;
	/* MB_FEATURE_* bits. */
	uint32_t features;
};

/*
 * Start with no MIEE and no token. Call it once, and again only after core_wipe, while no other CPU
 * is in the core. The core copies what it needs, so the port can wipe the seed and the root.
 */
void core_boot(const struct core_boot *boot);

/*
 * Before a restart: stop every MIEE, return all its pages scrubbed, and forget every secret. Until
 * the next core_boot each hypercall is unknown, so no CPU can bring a new secret into memory.
 * A CPU that was stopped holds its MIEE's registers until it reports, so wait for that.
 */
void core_wipe(void);

/* The two public keys that follow from the root, which must be there; MB_QUOTE_KEY_SIZE each. */
void core_public_keys(uint8_t *quote_key, uint8_t *sealing_key);

struct miee;

/* The port keeps one for each CPU, zeroed when the CPU is reset. Only that CPU uses it. */
struct core_cpu {
	/*
	 * The RE thread's registers, stored before core_re_hypercall and left alone until the
	 * answer is CORE_RUN_OS. The core reads and writes only RAX, RDI, RSI, RDX, R10, R8 and R9.
	 * Stepping over the hypercall instruction is the port's job.
	 */
	struct mb_registers os;
	/* The MIEE's registers: loaded at each CORE_RUN_MIEE, stored before each core_miee_*. */
	struct mb_registers miee;
	/* With CORE_RUN_MIEE: which one, and by when (in platform_clock_ns) to report the timer. */
	unsigned slot;
	uint64_t deadline_ns;

	/* The core's own. */
	struct miee *running;
	uint64_t slice_end_ns;
};

enum core_next {
	CORE_RUN_OS,
	CORE_RUN_MIEE,
};

/* The address space of a hypercall's caller. */
struct core_caller {
	/* As the CPU has it; the core masks the PCID and flag bits. */
	uint64_t cr3;
	/* 4 or 5. With any other number, as outside long mode, the caller has no page mapped. */
	unsigned levels;
};

/* The OS executed `vmcall` or `vmmcall`. */
enum core_next core_re_hypercall(struct core_cpu *cpu, struct core_caller caller);

/*
 * Whether the RE hypercall with this number can flush the OS or another CPU's MIEE. Besides these,
 * only core_touch and core_wipe can. It is for a port that must stop its other CPUs beforehand.
 */
bool core_hypercall_moves_frames(uint64_t number);

/* The MIEE reached MB_GATE_ADDRESS. The core takes the next RIP from RCX: no gate code returns. */
enum core_next core_miee_hypercall(struct core_cpu *cpu);

/*
 * The MIEE raised an exception, with RIP as the CPU would push it. `address` counts only for a page
 * fault. Whatever ring 3 may not do under Linux must be reported as the fault that it gives there.
 */
enum core_next core_miee_fault(struct core_cpu *cpu, enum mb_vector vector,
			       struct miee_address address);

/*
 * Copy up to `size` bytes of code from the MIEE's RIP, and return how many. It is for a port whose
 * CPU gives the wrong fault for some instruction, and is called before the fault is reported.
 */
size_t core_miee_fetch(struct core_cpu *cpu, uint8_t *bytes, size_t size);

/* The port's own timer fired, or the CPU left the MIEE for no reason. Too early is harmless. */
enum core_next core_miee_timer(struct core_cpu *cpu);

/* An interrupt or NMI for the OS is pending. The answer is always CORE_RUN_OS. */
enum core_next core_miee_interrupt(struct core_cpu *cpu);

/*
 * One of the OS's CPUs was denied access to a physical address. If an MIEE owns the page, the core
 * ends that MIEE and returns that page, scrubbed. True means that the page is the OS's now, so the
 * port retries the access. False means that it is not RAM of the OS: if it is the monitor's, the
 * port lets reads see zeros and drops writes. A device's access is just dropped, and not reported.
 */
bool core_touch(struct paddr address);

#endif
