#include "process.h"

#include "host/os_tables.h"

/* The page tables come first in physical memory, and the arena follows. */
#define TABLE_PAGES MB_BATCH_PAGES
#define GIANT_PAGE_LEVEL 3

static const struct core_caller caller = { .cr3 = 0, .levels = 4 };

static uint64_t read_word(uint64_t physical)
{
	return *(const uint64_t *)(kvm_memory() + physical);
}

static void write_word(uint64_t physical, uint64_t value)
{
	*(uint64_t *)(kvm_memory() + physical) = value;
}

const char *kvm_process_open(uint64_t arena_pages, const uint8_t *root,
			     const struct core_anchor_store *anchor_store)
{
	const struct core_range ram = { .pages = TABLE_PAGES + arena_pages };
	const struct kvm_config config = { ram.pages, &ram, 1, root, anchor_store };
	struct os_tables tables = { caller, caller.cr3 + MB_PAGE_SIZE, read_word, write_word };
	const char *failure = kvm_open(&config);

	if (failure)
		return failure;
	for (uint64_t at = 0; at < ram.pages * MB_PAGE_SIZE; at += entry_span(GIANT_PAGE_LEVEL))
		os_tables_map(&tables, (uintptr_t)kvm_memory() + at, at, GIANT_PAGE_LEVEL,
			      OS_TABLES_USER_RW);
	return NULL;
}

uint8_t *kvm_process_arena(void)
{
	return kvm_memory() + TABLE_PAGES * MB_PAGE_SIZE;
}

enum mb_status kvm_process_hypercall(struct kvm_cpu *cpu, uint64_t number,
				     const union mb_arguments *arguments, union mb_results *results)
{
	const uint64_t *words = arguments->words;
	struct mb_registers registers = { .rax = number,
					  .rdi = words[0],
					  .rsi = words[1],
					  .rdx = words[2],
					  .r10 = words[3],
					  .r8 = words[4],
					  .r9 = words[5] };

	kvm_hypercall(cpu, caller, &registers);
	*results = (union mb_results){ { registers.rdi, registers.rsi, registers.rdx,
					 registers.r10 } };
	return (enum mb_status)registers.rax;
}
