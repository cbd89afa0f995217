/*
 * The C broker's loader, over a monitor that only checks what it is given. The input is the memory
 * limit in pages, the file's size, which calls of `add` lack tables, and the start of the file.
 */
#include <minibox/osrecords.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"
#include "miee.h"
#include "transport.h"

#define ARENA 0x40000000UL
#define ARENA_CHUNKS 256
#define CHUNK_SIZE (MB_BATCH_PAGES * MB_PAGE_SIZE)
#define FILE_LIMIT ((MB_BATCH_PAGES + 64) * MB_PAGE_SIZE)

static int file;
static uint64_t arena_pages;
static bool pinned[ARENA_CHUNKS];
static uint64_t lacks_tables;
static uint64_t added_end, added_pages;

void *__real_calloc(size_t count, size_t size);

/* The broker never frees its record of the pool. libFuzzer's own calls come between inputs. */
void *__wrap_calloc(size_t count, size_t size)
{
	return size == sizeof(bool) ? allocate(count) : __real_calloc(count, size);
}

const char *transport_open(const struct transport_request *request, struct transport *transport)
{
	if (request->arena_pages > ARENA_CHUNKS * MB_BATCH_PAGES)
		return "too large";
	arena_pages = request->arena_pages;
	transport->arena = (uint8_t *)ARENA;
	return NULL;
}

const char *transport_pin(uint64_t chunk)
{
	ENSURE(chunk < arena_pages / MB_BATCH_PAGES && !pinned[chunk]);
	pinned[chunk] = true;
	return NULL;
}

void transport_unpin(uint64_t chunk)
{
	ENSURE(pinned[chunk]);
	pinned[chunk] = false;
}

void transport_close(void)
{
}

static void check_given(uint64_t source, uint64_t pages)
{
	ENSURE(source % MB_PAGE_SIZE == 0 && pages > 0 && pages <= MB_BATCH_PAGES);
	ENSURE(source >= ARENA + MB_OS_BUFFER_PAGES * MB_PAGE_SIZE);
	ENSURE(source + pages * MB_PAGE_SIZE <= ARENA + arena_pages * MB_PAGE_SIZE);
	ENSURE(pinned[(source - ARENA) / CHUNK_SIZE]);
	ENSURE(pinned[(source + pages * MB_PAGE_SIZE - 1 - ARENA) / CHUNK_SIZE]);
}

static enum mb_status add(uint64_t source, uint64_t pages, uint64_t permissions)
{
	const bool lacks = lacks_tables & 1;

	check_given(source, pages);
	ENSURE(source >= added_end);
	lacks_tables >>= 1;
	if (permissions > 7)
		return MB_STATUS_BAD_PERMISSIONS;
	if (lacks)
		return MB_STATUS_NO_MEMORY;
	added_end = source + pages * MB_PAGE_SIZE;
	added_pages += pages;
	return MB_STATUS_OK;
}

enum mb_status mb_hypercall(uint64_t number, const union mb_arguments *arguments,
			    union mb_results *results)
{
	(void)results;
	if (number == MB_HYPERCALL_ADD)
		return add(arguments->add.source, arguments->add.pages, arguments->add.permissions);
	if (number == MB_HYPERCALL_DONATE)
		check_given(arguments->donate.source, arguments->donate.pages);
	return MB_STATUS_OK;
}

void target_open(void)
{
	file = memfd_create("image", MFD_CLOEXEC);
	ENSURE(file >= 0);
	reserve_at(ARENA, ARENA_CHUNKS * CHUNK_SIZE);
}

bool target_run(struct input input)
{
	const uint64_t memory = take_number(&input, 2) * MB_PAGE_SIZE;
	const uint64_t size = take_number(&input, 4) % FILE_LIMIT;
	struct image *image = allocate(sizeof(*image));
	uint64_t identity[4];
	bool loaded;

	lacks_tables = take_number(&input, 1);
	ENSURE(ftruncate(file, 0) == 0 && pwrite(file, input.at, input.size, 0) >= 0);
	ENSURE(ftruncate(file, (off_t)size) == 0);
	if (image_parse(file, image))
		return false;
	ENSURE(image->header.unpinned_offset <= size);
	ENSURE(image->header.unpinned_size <= size - image->header.unpinned_offset);
	/* Regions may share their contents, so a small file can ask for much copying. */
	if (image->pages > 2 * MB_BATCH_PAGES || miee_open(image, memory, NULL, -1, false))
		return false;
	loaded = miee_load(image, identity);
	ENSURE(loaded ? added_pages == image->pages : miee_problem() != NULL);
	/* The file was checked, and has not changed since. */
	ENSURE(loaded || !strstr(miee_problem(), "ends within"));
	miee_close();
	return loaded;
}
