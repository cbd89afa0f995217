/* Starts a bzImage by the 32-bit boot protocol: Documentation/arch/x86/boot.rst in Linux. */
#include <asm/bootparam.h>

#include "boot.h"
#include "x86/memory.h"
#include "x86/tpm/tpm.h"

#define HEADER_OFFSET offsetof(struct boot_params, hdr)
#define HEADER_MAGIC 0x53726448
/* The header's `jump` leads past its end. */
#define HEADER_JUMP_END 0x202
/* Linux 5.0: the first that can be told where ACPI's tables are. */
#define OLDEST_VERSION 0x20e
#define SECTOR_SIZE 512
#define UNKNOWN_LOADER 0xff

static struct handover {
	struct boot_params parameters;
	uint64_t gdt[(OS_START_GDT_LIMIT + 1) / 8];
	char command_line[COMMAND_LINE_SIZE];
} * handover;

/* A `struct setup_data`, which Linux keeps and shows in sysfs. The event log follows. */
static struct proof_node {
	uint64_t next;
	uint32_t type;
	uint32_t size;
	struct mb_boot_proof proof;
} * node;

static void load_event_log(struct file log)
{
	const uint32_t size = log.size <= MB_EVENT_LOG_SIZE ? log.size : 0;

	node = memory_claim(sizeof(*node) + size, MB_PAGE_SIZE, 4 * GIB, RANGE_LOADED);
	*node = (struct proof_node){ .type = MB_BOOT_PROOF_MAGIC,
				     .size = sizeof(node->proof) + size };
	if (size)
		memcpy(&node->proof + 1, log.bytes, size);
	handover->parameters.hdr.setup_data = (uintptr_t)node;
}

static void copy_header(struct file kernel)
{
	const struct setup_header *header = (const void *)(kernel.bytes + HEADER_OFFSET);

	if (kernel.size < sizeof(struct boot_params) || header->header != HEADER_MAGIC ||
	    header->kernel_alignment < MB_PAGE_SIZE ||
	    kernel.size <= (header->setup_sects + 1UL) * SECTOR_SIZE)
		panic("the kernel is not a bzImage");
	if (header->version < OLDEST_VERSION || !header->relocatable_kernel ||
	    !(header->xloadflags & XLF_KERNEL_64))
		panic("the kernel must be a relocatable 64-bit Linux, 5.0 or later");
	memcpy((uint8_t *)handover + HEADER_OFFSET, header,
	       HEADER_JUMP_END + (header->jump >> 8) - HEADER_OFFSET);
}

void linux_load(const struct loaded *loaded)
{
	struct setup_header *header;
	uint64_t setup_size;
	uint64_t size;
	void *place;

	handover = memory_claim(sizeof(*handover), MB_PAGE_SIZE, 4 * GIB, RANGE_LOADED);
	*handover = (struct handover){ .gdt = { [OS_START_CS / 8] = 0x00cf9b000000ffff,
						[OS_START_DS / 8] = 0x00cf93000000ffff } };
	copy_header(loaded->kernel);
	header = &handover->parameters.hdr;
	setup_size = (header->setup_sects + 1UL) * SECTOR_SIZE;
	size = loaded->kernel.size - setup_size;
	place = memory_claim(size > header->init_size ? size : header->init_size,
			     header->kernel_alignment, 4 * GIB, RANGE_LOADED);
	/* Below that address the kernel would move itself, over whatever lies there. */
	if ((uintptr_t)place < header->pref_address)
		panic("too little RAM for the kernel");
	memcpy(place, loaded->kernel.bytes + setup_size, size);
	memcpy(handover->command_line, loaded->command_line, COMMAND_LINE_SIZE);

	header->type_of_loader = UNKNOWN_LOADER;
	header->code32_start = (uintptr_t)place;
	header->cmd_line_ptr = (uintptr_t)handover->command_line;
	header->ramdisk_image = (uintptr_t)loaded->initramfs.bytes;
	header->ramdisk_size = loaded->initramfs.size;
	handover->parameters.acpi_rsdp_addr = loaded->acpi_pointer;
	load_event_log(loaded->event_log);
}

static void write_map(struct boot_params *parameters)
{
	struct boot_e820_entry *last = NULL;

	EACH_RANGE (range, &machine_map) {
		enum range_kind kind = map_kind_for_os(range.kind);

		if (kind == RANGE_HOLE)
			continue;
		if (!last || last->type != kind || last->addr + last->size != range.start) {
			if (parameters->e820_entries == E820_MAX_ENTRIES_ZEROPAGE)
				panic("the memory map has more ranges than Linux can be given");
			last = &parameters->e820_table[parameters->e820_entries++];
			*last = (struct boot_e820_entry){ .addr = range.start, .type = kind };
		}
		last->size = range.end - last->addr;
	}
}

void linux_start(struct cpu *cpu)
{
	tpm_prove(&node->proof);
	node->proof.log_size = node->size - sizeof(node->proof);
	write_map(&handover->parameters);
	cpu->core.os = (struct mb_registers){ .rip = handover->parameters.hdr.code32_start,
					      .rsi = (uintptr_t)&handover->parameters,
					      .rflags = FLAGS_ONE };
	vendor->start_os(cpu, &(struct os_start){ .gdt = (uintptr_t)handover->gdt });
}
