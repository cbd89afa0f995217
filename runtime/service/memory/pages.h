/* The pages behind the program's mappings. Addresses are page-aligned. */
#ifndef SERVICE_PAGES_H
#define SERVICE_PAGES_H

#include "memory/mappings.h"
#include "memory/page_set.h"

struct inode;

/* Those that the monitor has mapped. */
extern union page_set present_pages;

/*
 * Brings in an absent page of a mapping, and perhaps its neighbours: up to `wanted_end` is known
 * to be needed. Fails if the page has no source, as past the end of a file.
 */
bool pages_populate(const struct mapping *mapping, uint64_t page, uint64_t wanted_end);
/* The page's leaf in the code tree, or a negative number. */
int64_t pages_leaf(const struct mapping *mapping, uint64_t page);
/* Gives up the present pages of a range. */
void pages_drop(uint64_t start, uint64_t end);
/* Gives a mapping's pages a new protection. Fails, with no change, unless new code is measured. */
bool pages_protect(const struct mapping *mapping, int protection);
/* Moves the present pages of a range to one that has none. */
void pages_move(uint64_t start, uint64_t end, uint64_t target);

/* Has the mappings that mirror these bytes of a file read them again. */
void pages_refresh_file(const struct inode *inode, uint64_t from, uint64_t to);
/* After a truncation: private copies past the new end are lost too. */
void pages_truncate_file(const struct inode *inode, uint64_t size);

#endif
