/*
 * How the broker reaches a monitor. The linker joins it to one transport: the KVM port in the same
 * process, or the hypercall instruction of a guest.
 *
 * A transport also defines mb_hypercall(). While an MIEE runs, that call returns within one time
 * slice. Functions that can fail return NULL on success, or one line that names the cause.
 */
#ifndef BROKER_TRANSPORT_H
#define BROKER_TRANSPORT_H

#include <minibox/hypercall_stubs.h>

struct transport_request {
	/* The platform's root secret, MB_ROOT_SIZE bytes, for a monitor in this process; or NULL.
	 */
	const uint8_t *root;
	/* The table of anchors: that monitor's own, else the copy that the OS stores; or -1. */
	int anchors_fd;
	/* How many pages the broker may ever give or lend. */
	uint64_t arena_pages;
};

struct transport {
	/* Page-aligned zeros. They cost nothing until they are pinned or written. */
	uint8_t *arena;
	/* For `create`. */
	uint64_t token[2];
	uint64_t tag;
	/* For a debugger: changes a byte of the MIEE's code. NULL if the monitor prevents that. */
	void (*patch)(uint64_t address, uint8_t byte);
};

/* Does all that needs files or privileges, so that the broker can confine itself afterwards. */
const char *transport_open(const struct transport_request *request, struct transport *transport);

/* The arena is pinned and unpinned in whole chunks of MB_BATCH_PAGES, counted from its start. */
const char *transport_pin(uint64_t chunk);

/* Call it only when no MIEE holds a page of the chunk. The chunk's memory goes back to Linux. */
void transport_unpin(uint64_t chunk);

/* Call it after the MIEE is destroyed. */
void transport_close(void);

/* The system calls that the transport makes once it is open, ending with -1. */
extern const int transport_system_calls[];

#endif
