/*
 * Started by a Multiboot loader (version 0.6.96, section 3.3). The first module is the kernel and
 * the second, if any, its initramfs. Linux's command line follows the word `--` in the
 * hypervisor's.
 */
#include "boot.h"
#include "x86/acpi.h"
#include "x86/map.h"

#define HAS_COMMAND_LINE BIT(2)
#define HAS_MODULES BIT(3)
#define HAS_MAP BIT(6)

/* Where a BIOS may keep ACPI's root pointer. */
#define EXTENDED_DATA_SEGMENT 0x40e
#define EXTENDED_DATA_SIZE 1024
#define BIOS_START 0xe0000

struct information {
	uint32_t flags;
	uint32_t unused[3];
	uint32_t command_line;
	uint32_t module_count;
	uint32_t modules;
	uint32_t symbols[4];
	uint32_t map_size;
	uint32_t map;
};

struct module {
	uint32_t start;
	uint32_t end;
	uint32_t unused[2];
};

struct __attribute__((packed)) map_entry {
	/* Of the rest of the entry. */
	uint32_t size;
	uint64_t start;
	uint64_t length;
	uint32_t type;
};

static void read_map(const struct information *information)
{
	const struct map_entry *entry;

	if (!(information->flags & HAS_MAP))
		panic("the loader gave no memory map");
	for (uint64_t at = 0; at < information->map_size; at += sizeof(entry->size) + entry->size) {
		entry = (const struct map_entry *)(information->map + at);
		map_report(&machine_map, entry->start, entry->length, entry->type);
	}
}

static struct file take_module(const struct information *information, unsigned index)
{
	const struct module *module =
		(const struct module *)(uintptr_t)information->modules + index;

	if (!(information->flags & HAS_MODULES) || index >= information->module_count)
		return (struct file){ NULL, 0 };
	map_set(&machine_map, module->start, module->end - module->start, RANGE_LOADED);
	return (struct file){ (const uint8_t *)(uintptr_t)module->start,
			      module->end - module->start };
}

/* Some loaders put the image's name first and some do not, hence the separator. */
static const char *after_separator(const char *line)
{
	for (const char *at = line; *at; at++) {
		if ((at == line || at[-1] == ' ') && at[0] == '-' && at[1] == '-' && at[2] == ' ')
			return at + 3;
	}
	return "";
}

_Noreturn void multiboot_main(const struct information *information)
{
	static struct loaded loaded;
	const volatile uint16_t *segment = (const uint16_t *)EXTENDED_DATA_SEGMENT;

	console_boot(COM1);
	read_map(information);
	loaded.kernel = take_module(information, 0);
	loaded.initramfs = take_module(information, 1);
	if (!loaded.kernel.bytes)
		panic("the loader gave no kernel: it must be the first module");
	if (information->flags & HAS_COMMAND_LINE)
		boot_set_command_line(
			&loaded,
			after_separator((const char *)(uintptr_t)information->command_line),
			SIZE_MAX);
	loaded.acpi_pointer = acpi_search((uint64_t)*segment << 4, EXTENDED_DATA_SIZE);
	if (!loaded.acpi_pointer)
		loaded.acpi_pointer = acpi_search(BIOS_START, MIB - BIOS_START);
	boot_machine(&loaded);
}
