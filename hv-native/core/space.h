/* An MIEE's address space: real page tables, in frames of its own. */
#ifndef CORE_SPACE_H
#define CORE_SPACE_H

#include "frames.h"

#define SPACE_READ ((unsigned)MB_PERMISSION_READ)
#define SPACE_WRITE ((unsigned)MB_PERMISSION_WRITE)
#define SPACE_EXECUTE ((unsigned)MB_PERMISSION_EXECUTE)
#define SPACE_CODE (SPACE_READ | SPACE_EXECUTE)

#define SPACE_RECENT_PAGES 16

/* A page that the core has copied to or from. */
struct recent_page {
	uint64_t number;
	unsigned permissions;
	uint8_t *bytes;
};

struct space {
	struct holding *holding;
	/* The first table that it takes. Until then this names no table of its own. */
	struct paddr root;
	/* By page number. Calls use the same few pages over and over, and a walk is costly. */
	struct recent_page recent[SPACE_RECENT_PAGES];
};

struct space_page {
	bool mapped;
	unsigned permissions;
	struct paddr frame;
};

/* None, R or RW: what a page may have without being measured. */
static inline bool space_is_data(uint64_t permissions)
{
	return permissions == 0 || permissions == SPACE_READ ||
	       permissions == (SPACE_READ | SPACE_WRITE);
}

static inline struct miee_address space_page_after(struct miee_address start, uint64_t pages)
{
	return (struct miee_address){ start.value + pages * MB_PAGE_SIZE };
}

/* Whether 1 to MB_BATCH_PAGES pages are aligned, and between MB_MIEE_START and MB_MIEE_END. */
bool space_range_valid(struct miee_address start, uint64_t pages);

/* These take only valid ranges. */
struct space_page space_find(const struct space *space, struct miee_address address);
uint64_t space_tables_lacking(const struct space *space, struct miee_address start, uint64_t pages);

/* Take the tables that an address lacks from the spare queue, from the root down. */
void space_add_tables(struct space *space, struct miee_address address);
/* Change one page that has its tables. If it was mapped, the caller must flush its old frame. */
void space_set(struct space *space, struct miee_address address, struct space_page page);
void space_set_port_entry(struct space *space, uint64_t entry);

/* Whether the MIEE itself may use every byte of any range in that way. */
bool space_allows(struct space *space, struct miee_address start, uint64_t size,
		  unsigned permission);

/*
 * Copy as the MIEE could, and return whether it could. A failure may leave a part copied, so a
 * hypercall asks space_allows before it writes anything.
 */
bool space_read(struct space *space, struct miee_address start, void *bytes, uint64_t size);
bool space_write(struct space *space, struct miee_address start, const void *bytes, uint64_t size);

#endif
