#include "iommu.h"

#include "driver.h"
#include "x86/memory.h"

#define MOST_UNITS 64
/* Seconds at least. Counted in rounds, since time passes while an emulator is not running. */
#define PATIENCE BIT(30)

static const struct iommu_driver *const drivers[] = { &amd_vi_driver, &vt_d_driver };

static const struct iommu_driver *driver;
static struct unit units[MOST_UNITS];
static unsigned unit_count;
static struct table_format format;
static struct tables tables = { .format = &format };

uint64_t unit_address(const struct acpi_table *table, size_t offset)
{
	uint64_t address = acpi_field(table, offset, sizeof(address));

	if (!address)
		panic("ACPI gives no address for one of the %s IOMMUs", driver->name);
	return address;
}

struct unit *unit_add(uint64_t registers, uint64_t size)
{
	for (unsigned i = 0; i < unit_count; i++) {
		if (units[i].registers == registers)
			return NULL;
	}
	if (unit_count == MOST_UNITS)
		panic("the machine has more than %lu IOMMUs", (uint64_t)MOST_UNITS);
	map_set(&machine_map, registers, size, RANGE_HIDDEN);
	units[unit_count] =
		(struct unit){ .registers = registers, .ring = memory_take(MB_PAGE_SIZE) };
	return &units[unit_count++];
}

void unit_queue(struct unit *unit, uint64_t low, uint64_t high)
{
	unit->ring[unit->tail][0] = low;
	unit->ring[unit->tail][1] = high;
	cache_flush(unit->ring[unit->tail], sizeof(*unit->ring));
	unit->tail = (unit->tail + 1) % RING_COMMANDS;
}

void unit_wait(const volatile uint32_t *word, uint32_t mask, uint32_t value)
{
	for (uint64_t round = 0; (*word & mask) != value; round++) {
		if (round == PATIENCE)
			panic("the %s IOMMU does not answer", driver->name);
		relax();
	}
}

void unit_flush(struct unit *unit)
{
	unit->done = 0;
	driver->queue_flush(unit);
	*unit_register32(unit, driver->tail_register) = unit->tail * sizeof(*unit->ring);
	unit_wait((const volatile uint32_t *)&unit->done, 1, 1);
}

struct tables *iommu_find(void)
{
	for (size_t i = 0; i < COUNT(drivers) && unit_count == 0; i++) {
		struct acpi_table *table = acpi_find(drivers[i]->signature, 0);

		if (table) {
			driver = drivers[i];
			driver->find(table, &format);
			acpi_hide(table);
		}
	}
	return unit_count ? &tables : NULL;
}

const char *iommu_enable(void)
{
	for (unsigned i = 0; i < unit_count; i++)
		driver->enable(&units[i], &tables);
	return unit_count ? driver->name : NULL;
}

void iommu_flush(void)
{
	for (unsigned i = 0; i < unit_count; i++)
		unit_flush(&units[i]);
}
