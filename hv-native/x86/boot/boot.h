/* From a loader to Linux. */
#ifndef X86_BOOT_H
#define X86_BOOT_H

/* Where a Multiboot loader puts the image. UEFI puts it anywhere. */
#define MULTIBOOT_ADDRESS 0x800000

/* Offsets in the page from which the other CPUs start. */
#define STARTER_PARAMETERS 0x80

#ifndef __ASSEMBLER__
#include "x86/vendor.h"

#define COMMAND_LINE_SIZE 2048

struct file {
	const uint8_t *bytes;
	uint64_t size;
};

/* What a loader found. It has filled `machine_map` too, where these files are RANGE_LOADED. */
struct loaded {
	struct file kernel;
	struct file initramfs;
	char command_line[COMMAND_LINE_SIZE];
	uint64_t acpi_pointer;
	/* The firmware's, if it has measured the hypervisor. */
	struct file event_log;
};

/* Take Linux's command line, up to a NUL or the end of a line. */
void boot_set_command_line(struct loaded *loaded, const char *text, size_t size);

/* Call it in 64-bit mode with interrupts off, and with no more need of the firmware. */
_Noreturn void boot_machine(const struct loaded *loaded);

/* Bring every CPU under the hypervisor. The others then wait for the OS to start them. */
void smp_boot_first(void);
void smp_boot_others(void);

/* Put the kernel in its place; and, once the map is final, make this CPU start it. */
void linux_load(const struct loaded *loaded);
void linux_start(struct cpu *cpu);
#endif

#endif
