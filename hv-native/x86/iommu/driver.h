/* What each kind of IOMMU supplies. Neither depends on the CPU's vendor. */
#ifndef X86_IOMMU_DRIVER_H
#define X86_IOMMU_DRIVER_H

#include "x86/acpi.h"
#include "x86/tables.h"

/* Both kinds take commands of two words from a ring, which here is one page. */
#define RING_COMMANDS 256

struct unit {
	uintptr_t registers;
	/* The driver's own, from the ACPI table. */
	unsigned flags;
	/* Pages of the driver's own. */
	uint64_t *tables;
	uint64_t (*ring)[2];
	unsigned tail;
	/* The IOMMU writes here when it has done all earlier commands. */
	volatile uint64_t done;
};

struct iommu_driver {
	const char *name;
	/* Of its ACPI table. */
	const char *signature;
	/* Where the ring's tail is written, in bytes, among a unit's registers. */
	unsigned tail_register;
	/* Add every unit, reserve its memory, and choose a format that all of them can walk. */
	void (*find)(const struct acpi_table *table, struct table_format *format);
	/* Send every device's requests through these tables, and refuse those of ATS. */
	void (*enable)(struct unit *unit, const struct tables *tables);
	/* Queue commands that drop every translation, and then one that sets `done`. */
	void (*queue_flush)(struct unit *unit);
};

extern const struct iommu_driver amd_vi_driver;
extern const struct iommu_driver vt_d_driver;

/* The field that says where a unit's registers are. Panics if it is zero, or cut off. */
uint64_t unit_address(const struct acpi_table *table, size_t offset);
/* Hide a unit's registers and give it a ring. Returns NULL if it is known already. */
struct unit *unit_add(uint64_t registers, uint64_t size);

void unit_queue(struct unit *unit, uint64_t low, uint64_t high);
/* Have the unit do what is queued and then flush, and wait for that. */
void unit_flush(struct unit *unit);

static inline volatile uint32_t *unit_register32(const struct unit *unit, unsigned offset)
{
	return (volatile uint32_t *)(unit->registers + offset);
}

static inline volatile uint64_t *unit_register64(const struct unit *unit, unsigned offset)
{
	return (volatile uint64_t *)(unit->registers + offset);
}

/* Wait until the masked bits of a register or of memory have this value, or else panic. */
void unit_wait(const volatile uint32_t *word, uint32_t mask, uint32_t value);

#endif
