/*
 * A monitor that this process can call itself. All its modules share one arena.
 *
 * Functions that can fail return NULL, or one line that names the cause.
 */
#ifndef HOST_MACHINE_H
#define HOST_MACHINE_H

#include "broker/transport.h"
#include "link.h"

#define CHUNK_SIZE (MB_BATCH_PAGES * MB_PAGE_SIZE)
/* A module's share of the arena: its memory, and a chunk for its buffer and configuration. */
#define SHARE_CHUNKS (MB_MODULE_MEMORY_LIMIT / CHUNK_SIZE + 1)
#define ARENA_PAGES (MB_SLOTS * SHARE_CHUNKS * MB_BATCH_PAGES)

struct machine {
	/*
	 * `attach` comes before each module and `detach` after it, under one lock. They see the
	 * count of the other modules in `users`.
	 */
	const char *(*attach)(struct machine *machine, const char *state, bool needs_root);
	void (*detach)(struct machine *machine);
	/* A thread makes hypercalls only between these, if there are any. Pairs may nest. */
	const char *(*enter)(void);
	void (*leave)(void);
	enum mb_status (*hypercall)(uint64_t number, const union mb_arguments *arguments,
				    union mb_results *results);
	/* As a transport's. `pin` may be NULL. */
	const char *(*pin)(uint64_t chunk);
	void (*unpin)(uint64_t chunk);

	struct transport transport;
	/* A bit for each share of the arena that is taken. */
	unsigned users;
};

/* The monitor under this Linux. */
extern struct machine machine_native;
/* Whether this Linux looks as if it had one. */
bool machine_native_expected(void);

extern struct machine machine_kvm;

#endif
