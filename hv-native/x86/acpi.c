/* The firmware is trusted, but it has bugs: no read or loop here passes the end of a table. */
#include "acpi.h"

#define POINTER_SIZE 20
#define POINTER_ALIGNMENT 16
#define POINTER_REVISION 15
#define POINTER_RSDT 16
#define POINTER_XSDT 24

#define MADT_ENTRIES 44
#define MADT_APIC 0
#define MADT_X2APIC 9
#define MADT_ENABLED 1

#define FADT_DSDT 40
#define FADT_CONTROL 64
#define FADT_TIMER 76
#define FADT_FLAGS 112
#define FADT_RESET 116
#define FADT_RESET_VALUE 128
#define FADT_WIDE_DSDT 140
#define FADT_WIDE_CONTROL 172
#define FADT_WIDE_TIMER 208
#define FLAG_HAS_RESET 0x400

/* A generic address: its space, three bytes of widths, and the address. */
#define ADDRESS_SIZE 12
#define SPACE_MEMORY 0
#define SPACE_PORTS 1

#define AML_NAME 0x08
#define AML_BYTE 0x0a
#define AML_PACKAGE 0x12
#define AML_ROOT '\\'

struct acpi_power acpi_power;

static struct acpi_table *root;
static size_t root_entry_size;

static uint8_t sum_of(const void *start, size_t size)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum += ((const uint8_t *)start)[i];
	return sum;
}

uint64_t acpi_search(uint64_t start, uint64_t size)
{
	for (uint64_t at = start; at + POINTER_SIZE <= start + size; at += POINTER_ALIGNMENT) {
		if (memcmp((void *)at, "RSD PTR ", 8) == 0 && sum_of((void *)at, POINTER_SIZE) == 0)
			return at;
	}
	return 0;
}

void acpi_boot(uint64_t root_pointer)
{
	const uint8_t *pointer = (const uint8_t *)root_pointer;
	uint64_t address = 0;

	if (!pointer)
		panic("the firmware has no ACPI tables");
	if (pointer[POINTER_REVISION] >= 2)
		memcpy(&address, pointer + POINTER_XSDT, sizeof(uint64_t));
	root_entry_size = address ? sizeof(uint64_t) : sizeof(uint32_t);
	if (!address)
		memcpy(&address, pointer + POINTER_RSDT, sizeof(uint32_t));
	root = (struct acpi_table *)address;
}

uint64_t acpi_field(const struct acpi_table *table, size_t offset, size_t size)
{
	uint64_t value = 0;

	if (table && offset + size <= table->length)
		memcpy(&value, (const uint8_t *)table + offset, size);
	return value;
}

struct acpi_table *acpi_find(const char *signature, unsigned skipped)
{
	for (size_t at = sizeof(*root); root && at < root->length; at += root_entry_size) {
		struct acpi_table *table = (void *)acpi_field(root, at, root_entry_size);

		if (table && memcmp(table->signature, signature, 4) == 0 && skipped-- == 0)
			return table;
	}
	return NULL;
}

static void rename_at(struct acpi_table *table, size_t offset)
{
	uint8_t *letter = (uint8_t *)table + offset;

	table->checksum += *letter - 'X';
	*letter = 'X';
}

void acpi_hide(struct acpi_table *table)
{
	rename_at(table, 0);
}

static bool is_among(uint32_t id, const uint32_t *ids, unsigned count)
{
	while (count > 0 && ids[count - 1] != id)
		count--;
	return count > 0;
}

unsigned acpi_cpus(uint32_t *apic_ids, unsigned most)
{
	const struct acpi_table *madt = acpi_find("APIC", 0);
	unsigned count = 0;

	for (size_t at = MADT_ENTRIES, size; (size = acpi_field(madt, at + 1, 1)); at += size) {
		uint64_t type = acpi_field(madt, at, 1);
		bool wide = type == MADT_X2APIC;
		uint32_t id = wide ? acpi_field(madt, at + 4, 4) : acpi_field(madt, at + 3, 1);

		if ((type != MADT_APIC && !wide) ||
		    !(acpi_field(madt, at + (wide ? 8 : 4), 4) & MADT_ENABLED) ||
		    is_among(id, apic_ids, count))
			continue;
		if (count == most)
			panic("the machine has more than %lu CPUs", (uint64_t)most);
		apic_ids[count++] = id;
	}
	return count;
}

static uint64_t address_in(const struct acpi_table *fadt, size_t offset, unsigned space)
{
	return acpi_field(fadt, offset, 1) == space ? acpi_field(fadt, offset + 4, 8) : 0;
}

static uint16_t port_of(const struct acpi_table *fadt, size_t wide, size_t narrow)
{
	return acpi_field(fadt, wide + 4, 8) ? address_in(fadt, wide, SPACE_PORTS)
					     : acpi_field(fadt, narrow, 4);
}

/* If `Name (_Sn_, Package ...)` has its name at this offset, the digit n; else zero. */
static int sleep_state_at(const struct acpi_table *table, size_t at)
{
	const char *name = (const char *)table + at;

	if (name[0] != '_' || name[1] != 'S' || name[3] != '_' || name[4] != AML_PACKAGE)
		return 0;
	return name[name[-1] == AML_ROOT ? -2 : -1] == AML_NAME ? (uint8_t)name[2] : 0;
}

/* A package is a length of one to four bytes, a count, and elements. 0 and 1 are bare bytes. */
static void read_off_types(const struct acpi_table *table, size_t at, int *types)
{
	at += 1 + (acpi_field(table, at, 1) >> 6) + 1;
	for (unsigned i = 0; i < 2; i++) {
		at += acpi_field(table, at, 1) == AML_BYTE;
		types[i] = (int)acpi_field(table, at++, 1) & 7;
	}
}

static void take_sleep_states(struct acpi_table *table)
{
	for (size_t at = sizeof(*table); at + 5 <= table->length; at++) {
		int state = sleep_state_at(table, at);

		if (state >= '1' && state <= '4')
			rename_at(table, at);
		else if (state == '5')
			read_off_types(table, at + 5, acpi_power.off_types);
	}
}

void acpi_take_power(void)
{
	const struct acpi_table *fadt = acpi_find("FACP", 0);
	const uint64_t dsdt = acpi_field(fadt, FADT_WIDE_DSDT, 8) ?: acpi_field(fadt, FADT_DSDT, 4);

	acpi_power = (struct acpi_power){
		.timer_port = port_of(fadt, FADT_WIDE_TIMER, FADT_TIMER),
		.control_ports = { port_of(fadt, FADT_WIDE_CONTROL, FADT_CONTROL),
				   port_of(fadt, FADT_WIDE_CONTROL + ADDRESS_SIZE,
					   FADT_CONTROL + 4) },
		.off_types = { -1, -1 },
	};

	if (!acpi_power.timer_port || !acpi_power.control_ports[0])
		panic("ACPI names no ports for its timer and its sleep control");
	if (acpi_field(fadt, FADT_FLAGS, 4) & FLAG_HAS_RESET) {
		acpi_power.reset_port = address_in(fadt, FADT_RESET, SPACE_PORTS);
		acpi_power.reset_address = address_in(fadt, FADT_RESET, SPACE_MEMORY);
		acpi_power.reset_value = acpi_field(fadt, FADT_RESET_VALUE, 1);
	}
	if (dsdt)
		take_sleep_states((struct acpi_table *)dsdt);
	for (unsigned i = 0; acpi_find("SSDT", i); i++)
		take_sleep_states(acpi_find("SSDT", i));
}
