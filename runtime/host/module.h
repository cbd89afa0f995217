/* A loaded module, as its C host has it. */
#ifndef HOST_MODULE_H
#define HOST_MODULE_H

#include "link.h"

#include <minibox_gates.h>
#include <minibox_host.h>
#include <pthread.h>

struct minibox_module {
	/* NULL once the module has ended. `ending` then says why. */
	struct link *link;
	char ending[256];
	/* Its `functions` are a copy. */
	struct minibox_host host;
	/* For the bytes of a host function's values. */
	uint8_t *rooms;
	double timeout;
	unsigned forks;
	/* Held during a call. It tells the thread that holds it so. */
	pthread_mutex_t lock;
	char identity[2 * MB_DIGEST_SIZE + 1];
};

/* Where a SuperCall's reply starts in the buffer. */
static inline size_t reply_offset(size_t request_size)
{
	return sizeof(struct mb_call_record) + (request_size + MB_PARAMETER_ALIGNMENT - 1) /
						       MB_PARAMETER_ALIGNMENT *
						       MB_PARAMETER_ALIGNMENT;
}

#endif
