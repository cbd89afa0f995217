/*
 * The firmware's tables, through everything that reads them at boot. The input is a byte that picks
 * the kind of root, and then one table in each part.
 *
 * The firmware is trusted with addresses and with each table's own length, so those are made true.
 */
#include <sanitizer/asan_interface.h>

#include "harness.h"
#include "x86/acpi.h"
#include "x86/iommu/iommu.h"
#include "x86/memory.h"
#include "x86/os.h"

#define MOST_TABLES 16
#define MOST_CPUS 8
#define RED_ZONE 64
#define FADT_DSDT 40
#define FADT_WIDE_DSDT 140
/* Some addresses have 32 bits. The registers have room for 256 buses past the last base. */
#define TABLES 0x30000000UL
#define TABLES_SIZE (64UL << 10)
#define REGISTERS 0x40000000UL
#define REGISTER_PAGES 128
#define REGISTERS_SIZE (257 * MIB)

struct map machine_map;
static uint64_t tables_end = TABLES;

void panic(const char *format, ...)
{
	(void)format;
	give_up();
}

void map_set(struct map *map, uint64_t start, uint64_t size, enum range_kind kind)
{
	(void)map, (void)kind;
	ENSURE(size > 0 && start >= REGISTERS && start + size <= REGISTERS + REGISTERS_SIZE);
}

void *memory_take(uint64_t size)
{
	(void)size;
	return allocate(1);
}

uint64_t __real_acpi_field(const struct acpi_table *table, size_t offset, size_t size);

/* Outside acpi.c, each field of eight bytes is the address of some registers. */
uint64_t __wrap_acpi_field(const struct acpi_table *table, size_t offset, size_t size)
{
	const uint64_t value = __real_acpi_field(table, offset, size);

	return size == 8 && value ? REGISTERS + value % REGISTER_PAGES * MB_PAGE_SIZE : value;
}

void target_open(void)
{
	static const uint64_t patterns[] = { UINT64_MAX, BIT(9) | BIT(1), 0x06000602, 0x08060000 };
	uint64_t *words = reserve_at(REGISTERS, REGISTERS_SIZE);

	reserve_at(TABLES, TABLES_SIZE);
	for (size_t i = 0; i < COUNT(patterns) * MB_PAGE_SIZE / sizeof(*words); i++)
		words[i] = patterns[i * sizeof(*words) / MB_PAGE_SIZE];
}

static void *put(const void *bytes, size_t size)
{
	void *place = (void *)tables_end;

	tables_end += (size + RED_ZONE) & -16UL;
	if (tables_end > TABLES + TABLES_SIZE)
		give_up();
	ASAN_UNPOISON_MEMORY_REGION(place, size);
	return memcpy(place, bytes, size);
}

static struct acpi_table *put_table(struct input part)
{
	struct acpi_table *table;

	if (part.size < sizeof(*table))
		give_up();
	table = put(part.at, part.size);
	table->length = part.size;
	return table;
}

static void point_at(struct acpi_table *table, size_t offset, size_t size, const void *target)
{
	for (size_t at = offset; at < offset + size && at < table->length; at++) {
		if (((uint8_t *)table)[at] && offset + size <= table->length)
			memcpy((uint8_t *)table + offset, &target, size);
	}
}

static void boot_with(struct acpi_table **tables, size_t count, bool wide)
{
	const size_t entry_size = wide ? 8 : 4;
	uint8_t root[sizeof(struct acpi_table) + MOST_TABLES * sizeof(uint64_t)] = { 0 };
	uint8_t pointer[36] = "RSD PTR ";
	const void *place;

	for (size_t i = 0; i < count; i++)
		memcpy(root + sizeof(struct acpi_table) + i * entry_size, &tables[i], entry_size);
	place = put_table((struct input){ root, sizeof(struct acpi_table) + count * entry_size });
	pointer[15] = wide ? 2 : 0;
	memcpy(pointer + (wide ? 24 : 16), &place, entry_size);
	acpi_boot((uintptr_t)put(pointer, wide ? sizeof(pointer) : 20));
}

static uint8_t sum_of(struct acpi_table **tables, size_t count)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < count; i++) {
		for (size_t at = 0; at < tables[i]->length; at++)
			sum += ((const uint8_t *)tables[i])[at];
	}
	return sum;
}

bool target_run(struct input input)
{
	const bool wide = take_number(&input, 1) & 1;
	struct acpi_table *tables[MOST_TABLES];
	size_t count = 0;
	uint8_t sum;

	ASAN_POISON_MEMORY_REGION((void *)TABLES, TABLES_SIZE);
	acpi_search((uintptr_t)exact_copy(input), input.size);
	while (input.size > 0 && count < MOST_TABLES)
		tables[count++] = put_table(take_part(&input));
	/* The last table serves as the DSDT. */
	for (size_t i = 0; i < count; i++) {
		if (memcmp(tables[i]->signature, "FACP", 4) == 0) {
			point_at(tables[i], FADT_DSDT, 4, i + 1 < count ? tables[count - 1] : NULL);
			point_at(tables[i], FADT_WIDE_DSDT, 8,
				 i + 1 < count ? tables[count - 1] : NULL);
		}
	}
	boot_with(tables, count, wide);
	sum = sum_of(tables, count);

	ENSURE(acpi_cpus(allocate(MOST_CPUS * sizeof(uint32_t)), MOST_CPUS) <= MOST_CPUS);
	acpi_take_power();
	pci_boot();
	iommu_find();
	ENSURE(sum_of(tables, count) == sum);
	return acpi_power.off_types[0] >= 0;
}
