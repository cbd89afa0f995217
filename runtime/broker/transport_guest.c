/*
 * The transport to a monitor below this Linux.
 *
 * The monitor knows pages by their physical addresses, so Linux must not move, merge, swap or free
 * one that an MIEE holds. `mlock` does not promise that; registering it with io_uring does. Each
 * chunk is one buffer of a ring that the keeper also holds, so its pin outlives this process.
 */
#include "anchors.h"
#include "errors.h"
#include "guest/keeper.h"
#include "guest/monitor.h"
#include "transport.h"

#include <linux/io_uring.h>
#include <minibox/monitor.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define CHUNK_SIZE (MB_BATCH_PAGES * MB_PAGE_SIZE)
/* As many as Linux allows. */
#define RING_BUFFERS 16384
#define REMAP_ATTEMPTS 8
/* Every hypercall that can give NOT_MAPPED here has the RE's address right after the handle. */
#define SOURCE_WORD 2

const int transport_system_calls[] = { SYS_io_uring_register, SYS_madvise, SYS_close, -1 };

static uint8_t *arena;
static int keeper;
static int ring;

/* Ring operations bypass seccomp, so allow none: the ring can only change its table of buffers. */
static bool make_ring(void)
{
	static struct iovec empty[RING_BUFFERS];
	const struct io_uring_restriction only = { .opcode = IORING_RESTRICTION_REGISTER_OP,
						   .register_op = IORING_REGISTER_BUFFERS_UPDATE };
	struct io_uring_params parameters = { .flags = IORING_SETUP_R_DISABLED };

	ring = (int)syscall(SYS_io_uring_setup, 1, &parameters);
	return ring >= 0 &&
	       !syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, empty,
			RING_BUFFERS) &&
	       !syscall(SYS_io_uring_register, ring, IORING_REGISTER_RESTRICTIONS, &only, 1) &&
	       !syscall(SYS_io_uring_register, ring, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
}

static const char *meet_keeper(struct keeper_grant *grant)
{
	const char *given = getenv(KEEPER_VARIABLE);

	keeper = given ? (int)strtol(given, NULL, 10) : keeper_connect();
	if (keeper < 0 && errno == EACCES)
		return "this user may not run boxes; root allows a group with minibox-keeper --gid";
	if (keeper < 0)
		return failure("no keeper answers (%s); root must run minibox-keeper",
			       strerror(errno));
	int error = keeper_ask(keeper, KEEPER_NO_RING, grant);

	if (!error && !make_ring())
		return failure("cannot make an io_uring to pin memory with: %s", strerror(errno));
	if (!error)
		error = keeper_ask(keeper, ring, grant);
	return error ? failure("the keeper does not take this box: %s", strerror(error)) : NULL;
}

/* Aligned, so that a chunk can be one huge page. */
static const char *map_arena(size_t size)
{
	uint8_t *start = mmap(NULL, size + CHUNK_SIZE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (start == MAP_FAILED)
		return failure("cannot reserve the memory that --memory allows: %s",
			       strerror(errno));
	arena = start + -(uintptr_t)start % CHUNK_SIZE;
	madvise(arena, size, MADV_HUGEPAGE);
	/* A fork or a core dump would read the MIEE's pages, and so end it. */
	if (madvise(arena, size, MADV_DONTFORK) || madvise(arena, size, MADV_DONTDUMP))
		return cannot_start(errno);
	return NULL;
}

const char *transport_open(const struct transport_request *request, struct transport *transport)
{
	const uint64_t chunks = (request->arena_pages + MB_BATCH_PAGES - 1) / MB_BATCH_PAGES;
	struct keeper_grant grant = { .tag = 0 };
	const char *problem = monitor_find();

	if (!problem && request->root)
		problem = "--root-fd is of no use here: the monitor holds the root secret";
	if (!problem)
		problem = meet_keeper(&grant);
	if (!problem)
		problem = map_arena(chunks * CHUNK_SIZE);
	*transport =
		(struct transport){ arena, { grant.token[0], grant.token[1] }, .tag = grant.tag };
	anchors_open(request->anchors_fd, transport->token);
	return problem;
}

static bool set_buffer(uint64_t chunk, struct iovec buffer)
{
	struct io_uring_rsrc_update2 update = { .offset = (uint32_t)chunk,
						.data = (uintptr_t)&buffer,
						.nr = 1 };

	return TEMP_FAILURE_RETRY(syscall(SYS_io_uring_register, ring,
					  IORING_REGISTER_BUFFERS_UPDATE, &update,
					  sizeof(update))) == 1;
}

const char *transport_pin(uint64_t chunk)
{
	if (chunk >= RING_BUFFERS)
		return failure("cannot pin more than %lu GiB", RING_BUFFERS * CHUNK_SIZE >> 30);
	if (!set_buffer(chunk, (struct iovec){ arena + chunk * CHUNK_SIZE, CHUNK_SIZE }))
		return failure("cannot pin the box's memory: %s", strerror(errno));
	return NULL;
}

void transport_unpin(uint64_t chunk)
{
	if (set_buffer(chunk, (struct iovec){ NULL, 0 }))
		madvise(arena + chunk * CHUNK_SIZE, CHUNK_SIZE, MADV_DONTNEED);
}

void transport_close(void)
{
	close(ring);
	close(keeper);
}

/*
 * Linux may take even a pinned page out of the page tables for a while, to sample its use or in a
 * vain attempt to move it. Populating puts it back without touching it.
 */
enum mb_status mb_hypercall(uint64_t number, const union mb_arguments *arguments,
			    union mb_results *results)
{
	enum mb_status status = monitor_call(number, arguments, results);

	for (int left = REMAP_ATTEMPTS; left && status == MB_STATUS_NOT_MAPPED; left--) {
		madvise((void *)arguments->words[SOURCE_WORD], CHUNK_SIZE, MADV_POPULATE_WRITE);
		status = monitor_call(number, arguments, results);
	}
	return status;
}
