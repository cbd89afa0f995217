/* The MIEE as its RE sees it: built from an image, fed with memory, entered, and destroyed. */
#ifndef BROKER_MIEE_H
#define BROKER_MIEE_H

#include "image.h"

#include <minibox/channel.h>

/* Opens the transport. `root` and `anchors_fd` are as in struct transport_request. */
const char *miee_open(const struct image *image, uint64_t memory, const uint8_t *root,
		      int anchors_fd, bool with_ring);

/*
 * These return false if the MIEE cannot go on. miee_problem() then says why, or is NULL if the
 * MIEE has ended because the OS touched one of its pages.
 */
bool miee_load(const struct image *image, uint64_t identity[4]);
bool miee_start(struct mb_stopped *stopped);
bool miee_resume(struct mb_stopped *stopped);
bool miee_reply(struct mb_stopped *stopped);
const char *miee_problem(void);

/* MB_OS_BUFFER_PAGES long. */
uint8_t *miee_buffer(void);
/* MB_RING_PAGES long, if it was opened with a ring. */
uint8_t *miee_ring(void);

/* Donates at least so many pages. False past the limit, with none donated, or if the host is full.
 */
bool miee_donate(uint64_t pages);

/* Takes back every chunk whose pages are all spare. */
void miee_reclaim(void);
/* For a debugger, where the transport can. */
void miee_patch(uint64_t address, const uint8_t *bytes, size_t size);

/* Destroys the MIEE, if there is one, and closes the transport. */
void miee_close(void);

#endif
