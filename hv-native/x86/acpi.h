/* The firmware's ACPI tables (version 6.5, chapter 5). They are read at boot only. */
#ifndef X86_ACPI_H
#define X86_ACPI_H

#include "hardware.h"

struct __attribute__((packed)) acpi_table {
	char signature[4];
	uint32_t length;
	uint8_t revision;
	uint8_t checksum;
	uint8_t maker[26];
};

/* What the FADT and the DSDT say of power. A port or an address of zero is absent. */
struct acpi_power {
	uint16_t timer_port;
	/* The PM1a and PM1b control registers, and the sleep type in each that means off, or -1. */
	uint16_t control_ports[2];
	int off_types[2];
	/* The reset register is one of these. */
	uint16_t reset_port;
	uint64_t reset_address;
	uint8_t reset_value;
};

/* The address of a valid root pointer in these bytes, or zero. */
uint64_t acpi_search(uint64_t start, uint64_t size);
void acpi_boot(uint64_t root_pointer);

/* The first table with this signature, or the one after so many; or NULL. */
struct acpi_table *acpi_find(const char *signature, unsigned skipped);

/* A little-endian field, or zero if it does not lie wholly in the table. */
uint64_t acpi_field(const struct acpi_table *table, size_t offset, size_t size);

/* Rename a table, so that the OS passes over it. */
void acpi_hide(struct acpi_table *table);

/* Store the distinct APIC ids of up to `most` enabled CPUs, and return how many. Panics at more. */
unsigned acpi_cpus(uint32_t *apic_ids, unsigned most);

extern struct acpi_power acpi_power;

/* Fill that in, and rename the objects that offer the OS the sleep states S1 to S4. */
void acpi_take_power(void);

#endif
