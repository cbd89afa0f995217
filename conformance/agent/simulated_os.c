#include "simulated_os.h"

#include "host/os_tables.h"

#define FIRST_RAM_PAGE 16
#define AFTER_ROOTS ((OS_FIRST_TABLE_PAGE + MB_PROCESSES) * MB_PAGE_SIZE)
#define PCID_BITS 0xfffU

const struct core_range os_ram[OS_RAM_RANGES] = {
	{ { FIRST_RAM_PAGE * MB_PAGE_SIZE }, MB_DEVICE_PAGE - FIRST_RAM_PAGE },
	{ { OS_FIRST_TABLE_PAGE * MB_PAGE_SIZE }, OS_PAGES - OS_FIRST_TABLE_PAGE },
};

static const struct target *machine;
/* The processes' roots come first, then their other tables. All lie below the pool. */
static uint64_t *next_table;
static unsigned most_levels;

static struct mb_wire_access word_at(uint64_t physical)
{
	return (struct mb_wire_access){ 0, physical / MB_PAGE_SIZE, physical % MB_PAGE_SIZE,
					sizeof(uint64_t) };
}

static uint64_t read_word(uint64_t physical)
{
	struct mb_wire_access access = word_at(physical);
	uint64_t word = 0;

	machine->read(&access, &word);
	return word;
}

static void write_word(uint64_t physical, uint64_t word)
{
	struct mb_wire_access access = word_at(physical);

	machine->write(&access, &word);
}

static struct core_caller caller_of(unsigned process)
{
	return (struct core_caller){ (OS_FIRST_TABLE_PAGE + process) * MB_PAGE_SIZE,
				     process == MB_PROCESSES - 1 ? most_levels : 4 };
}

struct core_caller os_caller(const struct target_call *call)
{
	struct core_caller caller = caller_of(call->process);

	caller.cr3 |= call->seed & PCID_BITS;
	return caller;
}

static uint64_t find_entry(unsigned process, uint64_t address, unsigned level)
{
	struct os_tables tables = { caller_of(process), *next_table, read_word, write_word };

	if (*next_table / MB_PAGE_SIZE + tables.caller.levels > OS_SPARE_PAGE)
		agent_fail("the steps map pages in more places than the OS has tables for");
	uint64_t place = os_tables_entry(&tables, address, level);

	*next_table = tables.next_table;
	return place;
}

void os_resume(const struct target *target, unsigned levels, uint64_t *kept)
{
	machine = target;
	most_levels = levels;
	next_table = kept;
}

void os_boot(const struct target *target)
{
	static uint64_t kept;

	kept = AFTER_ROOTS;
	os_resume(target, 5, &kept);
}

void os_unmap_all(void)
{
	static const uint8_t zeros[MB_PAGE_SIZE];

	for (uint32_t page = OS_FIRST_TABLE_PAGE; page < *next_table / MB_PAGE_SIZE; page++)
		machine->write(&(struct mb_wire_access){ 0, page, 0, MB_PAGE_SIZE }, zeros);
	*next_table = AFTER_ROOTS;
}

void os_map(const struct mb_wire_map *map)
{
	/* Each entry lacks just one bit, so that a walk which forgets that bit accepts it. */
	static const uint64_t lacks[] = {
		[MB_WIRE_RIGHTS_NONE] = ENTRY_PRESENT,
		[MB_WIRE_RIGHTS_READ_ONLY] = ENTRY_WRITABLE,
		[MB_WIRE_RIGHTS_WRITABLE] = 0,
		[MB_WIRE_RIGHTS_KERNEL] = ENTRY_USER,
	};
	uint64_t bits = (OS_TABLES_USER_RW | ENTRY_NO_EXECUTE) & ~lacks[map->rights];

	for (uint64_t i = 0; i < map->pages; i++)
		write_word(find_entry(map->process, map->address + i * MB_PAGE_SIZE, 1),
			   (map->page + i) * MB_PAGE_SIZE | bits);
}

void os_set_entry(const struct mb_wire_entry *entry)
{
	uint64_t place = find_entry(entry->process, entry->address, entry->level);

	write_word(place, (read_word(place) & entry->keep) | entry->bits);
}
