/*
 * What SVM and VMX each supply. Vendor files decode, shared code decides: they hold no policy.
 *
 * There are two guests on each CPU, the OS and an MIEE, and a vendor keeps a control block for
 * each. The OS owns the interrupts, the local APIC and the devices. Shared code swaps the vector
 * state and XCR0; a vendor keeps all other state of one guest from the other and from the host.
 *
 * The host runs in ring 0 with interrupts off, with physical memory mapped one to one, so a pointer
 * is a physical address. Its FS base is the `struct cpu`, which an exit must restore, with TR.
 */
#ifndef X86_VENDOR_H
#define X86_VENDOR_H

#include "cpu.h"
#include "memory.h"

enum exit_reason {
	/* A failed entry, or an exit not named below. It is zero, as are the gaps of a table. */
	EXIT_UNKNOWN = 0,
	/* Nothing to decide: a window opened, or the vendor dealt with a register of its own. */
	EXIT_NONE,

	/* Instructions, not yet executed, with their `length`. */
	EXIT_HYPERCALL,
	EXIT_CPUID,
	EXIT_READ_MSR,
	EXIT_WRITE_MSR,
	EXIT_PORT,
	EXIT_XSETBV,
	EXIT_INVD,
	/* Any other instruction of the virtualization or secure-launch extensions. */
	EXIT_HIDDEN_INSTRUCTION,

	/* The nested tables denied an access. An event that was being delivered is kept. */
	EXIT_MEMORY,
	/* From an MIEE, or from the OS with `trap_exceptions`. It is not delivered. */
	EXIT_EXCEPTION,
	/* Shared code calls `take_nmi` next. */
	EXIT_NMI,
	/* From an MIEE only. The interrupt stays pending in the APIC. */
	EXIT_INTERRUPT,
	EXIT_TIMER,
	/* An INIT signal, which is no longer pending. */
	EXIT_INIT,
	/* A triple fault. */
	EXIT_SHUTDOWN,
};

struct exit {
	enum exit_reason reason;
	unsigned length;
	/* EXIT_MEMORY: the physical address. EXIT_EXCEPTION: a page fault's virtual address. */
	uint64_t address;
	/* EXIT_PORT. `size` is in bytes, and `string` is for `ins` and `outs`. */
	bool write;
	uint16_t port;
	unsigned size;
	bool string;
	/* EXIT_EXCEPTION. */
	unsigned vector;
	/* Every exit from an MIEE: whether it was in ring 0, on its way back from `syscall`. */
	bool in_ring_0;
	/* EXIT_UNKNOWN: a few words, and the vendor's number for it. */
	const char *words;
	uint64_t code;
};

/*
 * How one of the OS's CPUs starts, with its general registers in `cpu->core.os`. What is not named
 * here is as after INIT, but with caches on. No event is pending, and NMIs are not blocked.
 */
struct os_start {
	/*
	 * Real mode, with CS at `segment`; or else protected mode without paging, with flat 32-bit
	 * segments OS_START_CS and OS_START_DS from the GDT at `gdt`.
	 */
	bool real_mode;
	uint16_t segment;
	uint32_t gdt;
};

#define OS_START_CS 0x10
#define OS_START_DS 0x18
#define OS_START_GDT_LIMIT 0x1f

/* As the OS sees them, at its last exit. */
struct os_mode {
	uint64_t cr3;
	uint64_t cr4;
	bool long_mode;
	bool code_64;
};

struct entry {
	/* Which of `nested_tables`: an MIEE's slot, or DOMAIN_OS. */
	unsigned domain;
	/* First drop every translation that this CPU has cached for the domain. */
	bool flush;

	/* The OS: inject no NMI, and exit at any exception. A debug trap leaves no mark in DR6. */
	bool trap_exceptions;

	/* An MIEE: its CR3, and the time stamp by which to exit. Early is harmless. */
	uint64_t cr3;
	uint64_t deadline_tsc;
};

struct vendor {
	const char *name;
	const struct table_format *nested_format;
	/* How many bytes `cpu->vendor_state` needs. They are zeroed and page-aligned. */
	size_t cpu_state_size;

	/* Whether CPUID offers this extension. */
	bool (*present)(void);
	/* Once, on the first CPU, when the traps below are known. A missing feature panics. */
	void (*boot)(void);
	/* Once on each CPU, with the host's tables, control registers and MSRs final. */
	void (*enable)(struct cpu *cpu);

	/* Before the first `run_os`, and again whenever the OS restarts this CPU. */
	void (*start_os)(struct cpu *cpu, const struct os_start *start);
	/*
	 * Run the OS from `cpu->core.os` until an exit, and store its registers there. `exit` comes
	 * zeroed. Interrupts do not exit; NMIs always do. While `cpu->nmi_for_os` is set, clear it
	 * and inject an NMI if the OS can take one, and otherwise arrange an exit for when it can.
	 */
	void (*run_os)(struct cpu *cpu, const struct entry *entry, struct exit *exit);
	/*
	 * The same for an MIEE, with `cpu->core.miee` and `cpu->segments`. It always starts in ring
	 * 3 as miee.h describes, with no event pending and no interrupt shadow. Every interrupt,
	 * port and MSR exits, and every exception but #BP and #OF: those two, like `int N`, meet
	 * the empty IDT and exit as #GP. None of its registers may stay in the control block.
	 */
	void (*run_miee)(struct cpu *cpu, const struct entry *entry, struct exit *exit);

	/* These three concern the OS, and are called only after `run_os`, before any `run_miee`. */
	struct os_mode (*os_mode)(struct cpu *cpu);
	/* An instruction has been emulated: end its interrupt shadow, and trap if TF is set. */
	void (*complete)(struct cpu *cpu);
	/* Raise #UD, or #GP with an error code of zero. */
	void (*raise)(struct cpu *cpu, enum mb_vector vector);

	/* After EXIT_NMI: have the host's NMI handler run once, which also unblocks NMIs. */
	void (*take_nmi)(void);
	/* Halt until the host's NMI handler has run. */
	void (*idle)(void);
	/* If not NULL, that handler calls it last. Under VMX it can run at any instruction. */
	void (*note_nmi)(void);
};

extern const struct vendor svm_vendor, vmx_vendor;
/* The one that is present. */
extern const struct vendor *vendor;

/* What shared code wants to hear of. MSRs that a vendor's bitmap cannot name must exit too. */
bool msr_trapped(uint32_t msr, bool write);
/* One bit for each port that must exit, in three pages; both vendors read this format. */
extern uint8_t ports_trapped[3 * MB_PAGE_SIZE];

#endif
