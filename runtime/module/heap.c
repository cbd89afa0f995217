/*
 * malloc, on pages that the module asks its host for by a SuperCall.
 *
 * That call's back gate is `map`. The module picks the address, and the monitor gives it only
 * scrubbed pages that nobody else can reach, so the host's word counts for nothing.
 *
 * Small blocks have sizes that are powers of two, and a free list for each. Others are whole pages,
 * which `free` unmaps for any later use.
 */
#include "module.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HEAP_PAGES (MB_MODULE_MEMORY_LIMIT / MB_PAGE_SIZE)
/* The most page tables that one batch of the heap can lack. */
#define TABLE_PAGES 3
#define SMALLEST_SHIFT 5
#define CLASSES 7
#define LARGEST_SMALL (1UL << (SMALLEST_SHIFT + CLASSES - 1))
#define REFILL_PAGES 4

struct block {
	/* With this header. */
	size_t size;
	/* The next free block; or, while it is in use, the block itself. */
	struct block *next;
};

static uint64_t pages_in_use[HEAP_PAGES / 64];
static size_t lowest_free_page;
static struct block *free_blocks[CLASSES];

static uint64_t address_of(size_t page)
{
	return MB_MODULE_HEAP + page * MB_PAGE_SIZE;
}

static bool is_in_use(size_t page)
{
	return pages_in_use[page / 64] >> page % 64 & 1;
}

static void flip(size_t first, size_t count)
{
	for (size_t page = first; page < first + count; page++)
		pages_in_use[page / 64] ^= 1UL << page % 64;
}

/* Returns the first page of the lowest free run, or HEAP_PAGES. */
static size_t find_pages(size_t count)
{
	size_t found = 0;

	while (lowest_free_page < HEAP_PAGES && is_in_use(lowest_free_page))
		lowest_free_page++;
	for (size_t page = lowest_free_page; page < HEAP_PAGES; page++) {
		found = is_in_use(page) ? 0 : found + 1;
		if (found == count)
			return page + 1 - count;
	}
	return HEAP_PAGES;
}

static bool map_batch(size_t first, size_t count)
{
	const uint64_t writable = MB_PERMISSION_READ | MB_PERMISSION_WRITE;
	const struct mb_descriptor request = {
		.number = MB_MODULE_MEMORY_CALL,
		.parameters = { { MB_KIND_INTEGER, 0, count + TABLE_PAGES } },
	};

	if (mb_map(address_of(first), count, writable) == MB_STATUS_OK)
		return true;
	module_call_out(&request);
	return mb_map(address_of(first), count, writable) == MB_STATUS_OK;
}

static void unmap(size_t first, size_t count)
{
	for (size_t done = 0; done < count; done += MB_BATCH_PAGES)
		mb_unmap(address_of(first + done), MIN(count - done, MB_BATCH_PAGES));
}

static void *take_pages(size_t count)
{
	const size_t first = find_pages(count);

	if (first == HEAP_PAGES)
		return NULL;
	for (size_t done = 0; done < count; done += MB_BATCH_PAGES) {
		if (!map_batch(first + done, MIN(count - done, MB_BATCH_PAGES))) {
			unmap(first, done);
			return NULL;
		}
	}
	flip(first, count);
	return (void *)address_of(first);
}

static void return_pages(struct block *block)
{
	const size_t first = ((uintptr_t)block - MB_MODULE_HEAP) / MB_PAGE_SIZE;
	const size_t count = block->size / MB_PAGE_SIZE;

	unmap(first, count);
	flip(first, count);
	lowest_free_page = MIN(lowest_free_page, first);
}

static unsigned class_of(size_t size)
{
	unsigned class = 0;

	while (1UL << (SMALLEST_SHIFT + class) < size)
		class += 1;
	return class;
}

static void put_small(struct block *block, size_t size)
{
	*block = (struct block){ size, free_blocks[class_of(size)] };
	free_blocks[class_of(size)] = block;
}

static struct block *take_small(unsigned class)
{
	const size_t size = 1UL << (SMALLEST_SHIFT + class);
	char *pages = free_blocks[class] ? NULL : take_pages(REFILL_PAGES);
	struct block *block;

	for (size_t at = 0; pages && at < REFILL_PAGES * MB_PAGE_SIZE; at += size)
		put_small((struct block *)(pages + at), size);
	block = free_blocks[class];
	if (block)
		free_blocks[class] = block->next;
	return block;
}

static struct block *take_large(size_t size)
{
	struct block *block = take_pages(howmany(size, MB_PAGE_SIZE));

	if (block)
		block->size = roundup(size, MB_PAGE_SIZE);
	return block;
}

static struct block *block_of(void *bytes)
{
	struct block *block = (struct block *)bytes - 1;

	if (block->next != block)
		abort();
	return block;
}

void *malloc(size_t size)
{
	struct block *block;

	if (size > MB_MODULE_MEMORY_LIMIT)
		return NULL;
	size += sizeof(*block);
	block = size <= LARGEST_SMALL ? take_small(class_of(size)) : take_large(size);
	if (!block)
		return NULL;
	block->next = block;
	return block + 1;
}

void free(void *bytes)
{
	if (!bytes)
		return;
	struct block *block = block_of(bytes);

	if (block->size <= LARGEST_SMALL)
		put_small(block, block->size);
	else
		return_pages(block);
}

void *calloc(size_t count, size_t each)
{
	size_t size;
	void *bytes = __builtin_mul_overflow(count, each, &size) ? NULL : malloc(size);

	/* Whole pages come scrubbed. */
	return bytes && size <= LARGEST_SMALL ? memset(bytes, 0, size) : bytes;
}

void *realloc(void *bytes, size_t size)
{
	if (!bytes)
		return malloc(size);
	const size_t room = block_of(bytes)->size - sizeof(struct block);

	if (size <= room && size >= room / 2)
		return bytes;
	void *moved = malloc(size);

	if (moved) {
		memcpy(moved, bytes, MIN(size, room));
		free(bytes);
	}
	return moved;
}
