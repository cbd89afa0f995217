/* Intel's Virtualization Technology for Directed I/O specification, chapters 6, 8, 9 and 11. */
#include "driver.h"
#include "x86/memory.h"

#define DMAR_STRUCTURES 48
#define DRHD_TYPE 0
#define DRHD_LENGTH 2
#define DRHD_SIZE 5
#define DRHD_REGISTERS 8

#define REGISTER_CAPABILITIES 0x08
#define REGISTER_EXTENSIONS 0x10
#define REGISTER_COMMAND 0x18
#define REGISTER_STATUS 0x1c
#define REGISTER_ROOT 0x20
#define REGISTER_FAULTS 0x34
#define REGISTER_PROTECTED_MEMORY 0x64
#define REGISTER_TAIL 0x88
#define REGISTER_RING 0x90

#define HAS_3_LEVELS BIT(9)
#define HAS_4_LEVELS BIT(10)
#define HAS_2_MIB_PAGES BIT(34)
#define HAS_1_GIB_PAGES BIT(35)
#define EXTENSION_COHERENT BIT(0)
#define EXTENSION_RING BIT(1)

/* In the command and the status register alike. A command repeats the bits that last. */
#define GLOBAL_TRANSLATE BIT(31)
#define GLOBAL_SET_ROOT BIT(30)
#define GLOBAL_RING BIT(26)
#define GLOBAL_REMAP_INTERRUPTS BIT(25)
#define GLOBAL_LASTING 0x96ffffffU

#define ENTRY_READ 1
#define ENTRY_WRITE 2
/* A root table and a context table, each with 256 entries of two words. */
#define UNIT_TABLE_WORDS 512
/* The translation type stays zero, which refuses ATS. */
#define CONTEXT_LOGS_NO_FAULTS 2
#define CONTEXT_DOMAIN BIT(8)

#define COMMAND_FORGET_CONTEXTS 0x11
/* Of every domain, and drain reads and writes. */
#define COMMAND_FORGET_PAGES 0xd2
/* With a fence, and a store of 1. */
#define COMMAND_WAIT (0x65 | BIT(32))

static void fit_format(const struct unit *unit, struct table_format *format)
{
	uint64_t capabilities = *unit_register64(unit, REGISTER_CAPABILITIES);
	uint64_t extensions = *unit_register64(unit, REGISTER_EXTENSIONS);

	if (!(capabilities & (HAS_3_LEVELS | HAS_4_LEVELS)) || !(extensions & EXTENSION_RING))
		panic("a VT-d IOMMU lacks queued invalidation, or tables of three or four levels");
	if (!(capabilities & HAS_1_GIB_PAGES) && format->largest_level > 2)
		format->largest_level = 2;
	if (!(capabilities & HAS_2_MIB_PAGES))
		format->largest_level = 1;
	format->incoherent |= !(extensions & EXTENSION_COHERENT);
}

static void find(const struct acpi_table *table, struct table_format *format)
{
	*format = (struct table_format){ .largest_level = 3,
					 .link = ENTRY_READ | ENTRY_WRITE,
					 .page = ENTRY_READ,
					 .large = ENTRY_LARGE,
					 .writable = ENTRY_WRITE };
	for (size_t at = DMAR_STRUCTURES, size; (size = acpi_field(table, at + DRHD_LENGTH, 2));
	     at += size) {
		struct unit *unit = NULL;

		if (acpi_field(table, at, 2) == DRHD_TYPE)
			unit = unit_add(unit_address(table, at + DRHD_REGISTERS),
					MB_PAGE_SIZE
						<< (acpi_field(table, at + DRHD_SIZE, 1) & 0xf));
		if (unit) {
			unit->tables = memory_take(2 * MB_PAGE_SIZE);
			fit_format(unit, format);
		}
	}
}

static void command(const struct unit *unit, uint32_t bit, bool on)
{
	uint32_t others = *unit_register32(unit, REGISTER_STATUS) & GLOBAL_LASTING & ~bit;

	*unit_register32(unit, REGISTER_COMMAND) = others | (on ? bit : 0);
	unit_wait(unit_register32(unit, REGISTER_STATUS), bit, on ? bit : 0);
}

/* Every bus has the same context table. A unit with three levels gets the first 512 GiB. */
static void fill_tables(const struct unit *unit, const struct tables *tables)
{
	bool four_levels = *unit_register64(unit, REGISTER_CAPABILITIES) & HAS_4_LEVELS;
	uint64_t top = four_levels ? tables_root(tables) : tables->pool[0][0] & ENTRY_FRAME;
	uint64_t *contexts = unit->tables + UNIT_TABLE_WORDS;

	for (unsigned word = 0; word < UNIT_TABLE_WORDS; word += 2) {
		unit->tables[word] = (uintptr_t)contexts | ENTRY_PRESENT;
		contexts[word] = top | CONTEXT_LOGS_NO_FAULTS | ENTRY_PRESENT;
		contexts[word + 1] = CONTEXT_DOMAIN | (four_levels ? 2 : 1);
	}
	cache_flush(unit->tables, 2 * MB_PAGE_SIZE);
}

static void enable(struct unit *unit, const struct tables *tables)
{
	fill_tables(unit, tables);
	/* The firmware may have left the unit running. */
	command(unit, GLOBAL_REMAP_INTERRUPTS, false);
	command(unit, GLOBAL_TRANSLATE, false);
	command(unit, GLOBAL_RING, false);
	*unit_register32(unit, REGISTER_FAULTS) = *unit_register32(unit, REGISTER_FAULTS);

	*unit_register64(unit, REGISTER_TAIL) = 0;
	*unit_register64(unit, REGISTER_RING) = (uintptr_t)unit->ring;
	command(unit, GLOBAL_RING, true);
	*unit_register64(unit, REGISTER_ROOT) = (uintptr_t)unit->tables;
	command(unit, GLOBAL_SET_ROOT, true);
	unit_queue(unit, COMMAND_FORGET_CONTEXTS, 0);
	unit_flush(unit);
	command(unit, GLOBAL_TRANSLATE, true);
	/* The ranges that the firmware closed to DMA are the OS's now. */
	*unit_register32(unit, REGISTER_PROTECTED_MEMORY) = 0;
}

static void queue_flush(struct unit *unit)
{
	unit_queue(unit, COMMAND_FORGET_PAGES, 0);
	unit_queue(unit, COMMAND_WAIT, (uintptr_t)&unit->done);
}

const struct iommu_driver vt_d_driver = {
	"VT-d", "DMAR", REGISTER_TAIL, find, enable, queue_flush
};
