/* AMD's I/O Virtualization Technology specification (48882), chapters 2, 3 and 5. */
#include "driver.h"
#include "x86/memory.h"

#define IVRS_BLOCKS 48
#define IVHD_FLAGS 1
#define IVHD_LENGTH 2
#define IVHD_REGISTERS 8

#define REGISTER_DEVICE_TABLE 0x00
#define REGISTER_RING 0x08
#define REGISTER_CONTROL 0x18
#define REGISTER_EXCLUSION_BASE 0x20
#define REGISTER_FEATURES 0x30
#define REGISTER_HEAD 0x2000
#define REGISTER_TAIL 0x2008
#define REGISTERS_SIZE 0x4000
#define REGISTERS_SIZE_WITH_COUNTERS 0x80000
#define FEATURE_COUNTERS BIT(9)
#define RING_OF_256 (8UL << 56)
#define CONTROL_ENABLE BIT(0)
#define CONTROL_COHERENT BIT(10)
#define CONTROL_RING BIT(12)

/* In device table entries and page table entries alike. */
#define ENTRY_LEVEL BIT(9)
#define ENTRY_FORCE_COHERENT BIT(60)
#define ENTRY_READ BIT(61)
#define ENTRY_WRITE BIT(62)

/* The IOTLB bit stays clear, which refuses ATS. Interrupts pass as they are. */
#define DEVICES 0x10000UL
#define DEVICE_WORDS 4
#define DEVICE_TABLE_SIZE (DEVICES * DEVICE_WORDS * sizeof(uint64_t))
#define DEVICE_VALID 3
#define DEVICE_LOGS_NO_FAULTS BIT(34)
#define DEVICE_PASSES_INTX BIT(41)
#define DOMAIN 1UL

#define COMMAND_WAIT (1UL << 60)
#define COMMAND_FORGET_DEVICE (2UL << 60)
#define COMMAND_FORGET_PAGES (3UL << 60)
#define WAIT_STORES 1
/* The whole address space, with the upper levels. */
#define EVERY_PAGE 0x7ffffffffffff003UL

static uint64_t *device_table;

static void find(const struct acpi_table *table, struct table_format *format)
{
	for (size_t at = IVRS_BLOCKS, size; (size = acpi_field(table, at + IVHD_LENGTH, 2));
	     at += size) {
		uint64_t type = acpi_field(table, at, 1);
		uint64_t registers;
		struct unit *unit;

		/* A unit may be described once in each of three formats. */
		if (type != 0x10 && type != 0x11 && type != 0x40)
			continue;
		registers = unit_address(table, at + IVHD_REGISTERS);
		unit = unit_add(registers, *(volatile uint64_t *)(registers + REGISTER_FEATURES) &
							   FEATURE_COUNTERS
						   ? REGISTERS_SIZE_WITH_COUNTERS
						   : REGISTERS_SIZE);
		if (unit)
			unit->flags = acpi_field(table, at + IVHD_FLAGS, 1);
	}
	device_table = memory_take(DEVICE_TABLE_SIZE);
	*format = (struct table_format){ .largest_level = 3,
					 .link = ENTRY_PRESENT | ENTRY_READ | ENTRY_WRITE,
					 .link_level = ENTRY_LEVEL,
					 .page = ENTRY_PRESENT | ENTRY_READ | ENTRY_FORCE_COHERENT,
					 .writable = ENTRY_WRITE };
}

/* The firmware's four advised settings, HtTunEn, PassPW, ResPassPW and Isoc, as control bits. */
static uint64_t advised_control(unsigned flags)
{
	return (flags & 1) << 1 | (flags & 6) << 7 | (flags & 8) << 8;
}

static void enable(struct unit *unit, const struct tables *tables)
{
	for (size_t device = 0; device < DEVICES; device++) {
		uint64_t *entry = &device_table[device * DEVICE_WORDS];

		entry[1] = DOMAIN | DEVICE_LOGS_NO_FAULTS | DEVICE_PASSES_INTX;
		entry[0] = tables_root(tables) | DEVICE_VALID | TABLES_LEVELS * ENTRY_LEVEL |
			   ENTRY_READ | ENTRY_WRITE;
	}
	cache_flush_all();
	*unit_register64(unit, REGISTER_CONTROL) = 0;
	*unit_register64(unit, REGISTER_EXCLUSION_BASE) = 0;
	*unit_register64(unit, REGISTER_DEVICE_TABLE) =
		(uintptr_t)device_table | (DEVICE_TABLE_SIZE / MB_PAGE_SIZE - 1);
	*unit_register64(unit, REGISTER_RING) = (uintptr_t)unit->ring | RING_OF_256;
	*unit_register64(unit, REGISTER_HEAD) = 0;
	*unit_register64(unit, REGISTER_TAIL) = 0;
	*unit_register64(unit, REGISTER_CONTROL) =
		advised_control(unit->flags) | CONTROL_COHERENT | CONTROL_RING | CONTROL_ENABLE;

	/* The firmware may have used the unit with a table of its own. */
	for (size_t device = 0; device < DEVICES; device++) {
		unit_queue(unit, COMMAND_FORGET_DEVICE | device, 0);
		if ((device + 1) % (RING_COMMANDS / 2) == 0)
			unit_flush(unit);
	}
}

static void queue_flush(struct unit *unit)
{
	unit_queue(unit, COMMAND_FORGET_PAGES | DOMAIN << 32, EVERY_PAGE);
	unit_queue(unit, COMMAND_WAIT | (uintptr_t)&unit->done | WAIT_STORES, 1);
}

const struct iommu_driver amd_vi_driver = { "AMD-Vi", "IVRS", REGISTER_TAIL,
					    find,     enable, queue_flush };
