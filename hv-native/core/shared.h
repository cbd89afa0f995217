/* The pages that an MIEE shares with its RE. */
#ifndef CORE_SHARED_H
#define CORE_SHARED_H

#include "core.h"

struct sharing {
	struct re_address source;
	uint64_t offered_pages;
	struct miee_address start;
	uint64_t mapped_pages;
	/* Of the offered pages. They mean nothing unless the MIEE runs, and then they are lent. */
	struct paddr frames[MB_SHARED_PAGES];
	/* What the port has behind the window. */
	struct paddr shown[MB_SHARED_PAGES];
};

/* Translate them for an entry. Returns the first condition that they or the buffer fail. */
enum mb_status shared_translate(struct sharing *sharing, struct core_caller caller,
				enum mb_status of_buffer);

/* Put the frames that were translated behind the window, before the MIEE goes on. */
void shared_enter(struct sharing *sharing, unsigned slot);

/* Whether a valid range holds a shared address. */
bool shared_overlap(const struct sharing *sharing, struct miee_address start, uint64_t pages);

#endif
