/* The handlers of the OS calls. Each returns a result or a failure, as errors.h says. */
#ifndef BROKER_CALLS_H
#define BROKER_CALLS_H

#include "network.h"
#include "walk.h"

#include <fcntl.h>
#include <minibox/oscalls.h>

/* A request whose shape has been checked. Index the arrays with the MB_AT_ constants. */
struct call {
	uint64_t integers[MB_PARAMETERS];
	/* In the buffer, which the MIEE may share: copy whatever is checked or decided by. */
	struct {
		void *data;
		size_t size;
	} bytes[MB_PARAMETERS];

	/* Each is set if the call has such a parameter. */
	uint32_t flags;
	uint32_t mode;
	struct handle *handle;
	struct place place;
	struct place new_place;
	char target[MB_PATH_SIZE + 1];
	/* Its text is empty if the call has no address. */
	struct target to;
};

#define DECLARE_HANDLER(name, NAME) int64_t serve_##name(const struct call *call);
MB_EACH_OS_CALL(DECLARE_HANDLER)
#undef DECLARE_HANDLER

/* `write` with MB_HELD_WRITES for a handle. */
int64_t serve_held_writes(const struct call *call);

#define O_UNNAMED (O_TMPFILE & ~O_DIRECTORY)
#define O_CREATING (O_CREAT | O_UNNAMED)

/* The flags of `open` that count. */
uint32_t open_flags(uint32_t flags);

#endif
