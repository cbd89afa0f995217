/*
 * What a conformance target supplies to the agent. Its main() fills in a `struct target` and calls
 * agent_serve(). wire.py, from which <conformance/wire.h> is generated, explains the numbering of
 * pages, processes and CPUs.
 *
 * A target plays the OS and knows nothing of scenarios or of the puppet. The agent checks every
 * number before it passes it on, and calls only what the target's capabilities promise. A function
 * that cannot do its job calls agent_fail().
 */
#ifndef AGENT_TARGET_H
#define AGENT_TARGET_H

#include <conformance/wire.h>
#include <minibox/anchors.h>
#include <minibox/hypercalls.h>

#define TARGET_VECTOR_SIZE 64

/*
 * The calling thread's state. A target loads as much of it as it can just before the hypercall and
 * stores the same parts just after. It leaves the other parts as they are, and the agent compares.
 */
struct target_context {
	/* RFLAGS may have any bit of MB_FLAGS_USER but TF. Leave RIP alone. */
	struct mb_registers registers;
	/* Canonical, and never valid pointers. */
	uint64_t fs;
	uint64_t gs;
	/* Stands for all x87 and vector state: puppet/vector.inc loads and checks it. */
	uint8_t vector[TARGET_VECTOR_SIZE];
	/* MB_WIRE_CHANGE_* bits, for changes that the members above cannot show. */
	uint32_t changed;
};

struct target_call {
	unsigned process;
	unsigned cpu;
	/* Chooses whatever must not matter, such as PCID bits. */
	uint32_t seed;
	/* Whether the agent will resume. A target with no interrupts of its own may make some. */
	bool persist;
	struct target_context context;
	/* Only the arguments, the status and the results matter, so a target may skip the rest. */
	bool plain;
	/* The other CPU is about to make a call too. A target may use agent_meet. */
	bool races;
};

struct target {
	/* MB_CAPABILITY_* bits. */
	uint32_t capabilities;
	/* One line for the report: the CPU, the monitor, what is emulated. */
	const char *description;

	/* Leave every process's window empty. No MIEE exists. */
	void (*unmap_all)(void);
	/* On return the page tables hold the mapping. The pages may be an MIEE's: do not touch. */
	void (*map)(const struct mb_wire_map *map);
	/* Plain accesses. Whatever a device is denied must not read as bytes of an earlier access.
	 */
	void (*read)(const struct mb_wire_access *access, void *bytes);
	void (*write)(const struct mb_wire_access *access, const void *bytes);
	/* One hypercall, made once, by that process on that CPU. */
	void (*hypercall)(struct target_call *call);

	/*
	 * SECOND_CPU: a hypercall on CPU 1 that goes on while the agent uses CPU 0, also from the
	 * same process. `returned` must not wait. `finish` waits, and may interrupt CPU 1 first.
	 */
	void (*begin)(struct target_call *call);
	bool (*returned)(void);
	void (*finish)(void);
	/* Optional: a hypercall on each CPU at once, if the three above cannot bring that about. */
	void (*race)(struct target_call calls[MB_CPUS]);

	/* REBOOT. */
	void (*boot)(const struct mb_wire_boot *boot);
	/* RESTART. RAM and the processes' mappings stay. */
	void (*restart)(void);
	/* PAGE_TABLES. */
	void (*set_entry)(const struct mb_wire_entry *entry);
	/* DISK or INDEX. `change` is NULL, or for the index. */
	void (*set_storage)(const struct mb_wire_storage *state,
			    const struct mb_anchor_change *change);
	/* CONSOLE. The second forgets what it returns, which is at most MB_CONSOLE_ROOM bytes. */
	void (*type)(uint32_t room, const uint8_t *keys, size_t size);
	const uint8_t *(*take_screen)(uint32_t *unread_keys, size_t *size);
	/* EXACT_TIME. */
	void (*advance)(uint64_t nanoseconds);
	uint64_t (*clock_ns)(void);
	/* INSPECTION: a slot or MB_WIRE_OWNER_*; and the first rule that the core broke, or NULL.
	 */
	uint8_t (*owner)(uint32_t page);
	const char *(*violation)(void);
};

/* Answer requests on a byte stream until it ends. A terminal must be in raw mode. */
void agent_serve(const struct target *target, int input, int output);

/*
 * Wait until both CPUs have come here with a call that `races`, then for a moment that its seed
 * chooses. `arrivals` starts at zero, in memory that both share.
 */
void agent_meet(_Atomic unsigned *arrivals, const struct target_call *call);

/* Give up the current request, with one line for the user. Call it on the agent's own thread. */
_Noreturn void agent_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
