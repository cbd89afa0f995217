/*
 * The arena holds the parameter buffer, a page for the configuration, the ring if there is one, the
 * image's pages, and then, from the next chunk on, the pool. The pool is what the memory limit
 * leaves after the image. It is donated and reclaimed in whole chunks, of which the last may be
 * short.
 */
#include "miee.h"

#include "errors.h"
#include "transport.h"
#include "words.h"

#include <minibox/osrecords.h>
#include <minibox/ring.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define CONFIG_PAGE MB_OS_BUFFER_PAGES
#define RING_PAGE (CONFIG_PAGE + 1)

static struct transport transport;

static struct {
	bool exists;
	uint64_t handle[2];
	/* Set for good by the first hypercall that should not have failed. */
	bool broken;
	const char *problem;
	uint64_t memory;
	uint64_t ring_pages;
	uint64_t image_pages;
} miee;

/* Its chunks are counted from its own start. */
static struct {
	uint64_t first_chunk;
	uint64_t pages;
	uint64_t donated_pages;
	bool *donated;
	/* Every chunk below `full` is donated, and none from `used` on has ever been. */
	uint64_t full;
	uint64_t used;
} pool;

static bool stop_with(const char *problem)
{
	miee.broken = true;
	miee.problem = problem;
	return false;
}

static bool must(const char *name, enum mb_status status)
{
	if (status == MB_STATUS_OK)
		return true;
	if (status == MB_STATUS_ENDED)
		return stop_with(NULL);
	return stop_with(failure("the monitor refused %s: %s", name, status_name(status)));
}

static const char *too_small(void)
{
	return failure("--memory %lu: too small for the image, which takes %lu bytes and its page "
		       "tables",
		       miee.memory, miee.image_pages * MB_PAGE_SIZE);
}

static uint8_t *arena_page(uint64_t page)
{
	return transport.arena + page * MB_PAGE_SIZE;
}

static uint64_t chunk_address(uint64_t chunk)
{
	return (uintptr_t)arena_page((pool.first_chunk + chunk) * MB_BATCH_PAGES);
}

static uint64_t chunk_pages(uint64_t chunk)
{
	return MIN(MB_BATCH_PAGES, pool.pages - chunk * MB_BATCH_PAGES);
}

const char *miee_open(const struct image *image, uint64_t memory, const uint8_t *root,
		      int anchors_fd, bool with_ring)
{
	struct transport_request request = { .root = root, .anchors_fd = anchors_fd };
	uint64_t pool_chunks;

	miee.memory = memory;
	miee.ring_pages = with_ring ? MB_RING_PAGES : 0;
	miee.image_pages = image->pages;
	if (memory / MB_PAGE_SIZE <= image->pages)
		return too_small();
	pool.first_chunk = howmany(RING_PAGE + miee.ring_pages + image->pages, MB_BATCH_PAGES);
	pool.pages = memory / MB_PAGE_SIZE - image->pages;
	pool_chunks = howmany(pool.pages, MB_BATCH_PAGES);
	pool.donated = calloc(pool_chunks, sizeof(*pool.donated));
	if (!pool.donated)
		return cannot_start(ENOMEM);
	request.arena_pages = (pool.first_chunk + pool_chunks) * MB_BATCH_PAGES;
	return transport_open(&request, &transport);
}

/* Donates the lowest free chunk. Returns NULL, or why the host has no memory for it. */
static const char *donate_chunk(void)
{
	const char *problem;
	uint64_t chunk;

	while (pool.donated[pool.full])
		pool.full++;
	chunk = pool.full;
	problem = transport_pin(pool.first_chunk + chunk);
	if (problem)
		return problem;
	if (must("donate", mb_donate(miee.handle, chunk_address(chunk), chunk_pages(chunk)))) {
		pool.donated[chunk] = true;
		pool.donated_pages += chunk_pages(chunk);
		pool.used = MAX(pool.used, chunk + 1);
	}
	return NULL;
}

bool miee_donate(uint64_t pages)
{
	const uint64_t before = pool.donated_pages;

	if (pages > pool.pages - before)
		return false;
	while (pool.donated_pages - before < pages) {
		if (donate_chunk() || miee.broken)
			return false;
	}
	return true;
}

void miee_patch(uint64_t address, const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; transport.patch && at < size; at++)
		transport.patch(address + at, bytes[at]);
}

void miee_reclaim(void)
{
	for (uint64_t chunk = 0; chunk < pool.used; chunk++) {
		if (!pool.donated[chunk] || mb_reclaim(miee.handle, chunk_address(chunk),
						       chunk_pages(chunk)) != MB_STATUS_OK)
			continue;
		pool.donated[chunk] = false;
		pool.donated_pages -= chunk_pages(chunk);
		pool.full = MIN(pool.full, chunk);
		transport_unpin(pool.first_chunk + chunk);
	}
}

static bool donate_for_tables(void)
{
	const char *problem = pool.donated_pages == pool.pages ? too_small() : donate_chunk();

	return problem ? stop_with(problem) : !miee.broken;
}

static bool add_region(const struct image *image, uint32_t index, uint64_t page)
{
	const struct mb_image_region *region = &image->regions[index];

	for (uint64_t done = 0; done < region->pages; done += MB_BATCH_PAGES) {
		const uint64_t pages = MIN(MB_BATCH_PAGES, region->pages - done);
		const uint64_t skipped = done * MB_PAGE_SIZE;
		uint8_t *source = arena_page(page + done);
		enum mb_status status;

		if (!image_read(image, region->offset + skipped, source, pages * MB_PAGE_SIZE))
			return stop_with(failure("the image ends within region %u", index));
		do {
			status = mb_add(miee.handle, (uintptr_t)source, region->address + skipped,
					pages, region->permissions);
		} while (status == MB_STATUS_NO_MEMORY && donate_for_tables());
		if (miee.broken || !must("add", status))
			return false;
	}
	return true;
}

bool miee_load(const struct image *image, uint64_t identity[4])
{
	uint64_t page = RING_PAGE + miee.ring_pages;

	for (uint64_t chunk = 0; chunk < pool.first_chunk; chunk++) {
		const char *problem = transport_pin(chunk);

		if (problem)
			return stop_with(problem);
	}
	miee.exists = must("create", mb_create(transport.token, MB_PRIORITY_DEFAULT, transport.tag,
					       miee.handle));
	if (!miee.exists || !donate_for_tables())
		return false;
	for (uint32_t index = 0; index < image->header.region_count; index++) {
		if (!add_region(image, index, page))
			return false;
		page += image->regions[index].pages;
	}
	if (miee.ring_pages &&
	    !must("share", mb_share(miee.handle, (uintptr_t)miee_ring(), miee.ring_pages)))
		return false;
	memcpy(arena_page(CONFIG_PAGE), &image->header.config, sizeof(image->header.config));
	return must("finalize",
		    mb_finalize(miee.handle, (uintptr_t)arena_page(CONFIG_PAGE), identity));
}

uint8_t *miee_buffer(void)
{
	return transport.arena;
}

uint8_t *miee_ring(void)
{
	return arena_page(RING_PAGE);
}

bool miee_start(struct mb_stopped *stopped)
{
	return must("start", mb_start(miee.handle, (uintptr_t)miee_buffer(), MB_OS_BUFFER_PAGES, 0,
				      &stopped->stop, &stopped->value));
}

bool miee_resume(struct mb_stopped *stopped)
{
	return must("resume", mb_resume(miee.handle, (uintptr_t)miee_buffer(), MB_OS_BUFFER_PAGES,
					&stopped->stop, &stopped->value));
}

bool miee_reply(struct mb_stopped *stopped)
{
	return !miee.broken &&
	       must("reply", mb_reply(miee.handle, (uintptr_t)miee_buffer(), MB_OS_BUFFER_PAGES,
				      &stopped->stop, &stopped->value));
}

const char *miee_problem(void)
{
	return miee.problem;
}

void miee_close(void)
{
	uint64_t remaining = miee.exists;

	while (remaining) {
		/* Pages that are still protected must stay pinned, so leave the transport open. */
		if (!must("destroy", mb_destroy(miee.handle, &remaining)))
			return;
	}
	transport_close();
}
