/*
 * A host's way to one module, which knows nothing of gates. Either this process is the module's RE,
 * or it talks to one that is.
 *
 * Whatever fails here returns NULL or false, and leaves its line for minibox_error().
 */
#ifndef HOST_LINK_H
#define HOST_LINK_H

#include "broker/errors.h"

#include <minibox/hypercalls.h>
#include <minibox/module.h>

struct link_settings {
	const char *backend;
	/* NULL for the default. */
	const char *state;
	int image_fd;
	uint32_t buffer_pages;
	uint64_t memory;
};

struct link {
	/* A thread makes requests only between `enter` and `leave`. Pairs may nest. */
	bool (*enter)(struct link *link);
	void (*leave)(struct link *link);
	/* Any request but LOAD. The bytes, in both ways, are at the start of the buffer. */
	bool (*ask)(struct link *link, const struct mb_link_request *request,
		    struct mb_link_answer *answer);
	/* Destroys the module and frees the link. */
	void (*close)(struct link *link);
	uint8_t *buffer;
	size_t buffer_size;
	uint8_t identity[MB_DIGEST_SIZE];
};

struct machine;

/* This process becomes the RE, on that machine. */
struct link *link_open_local(struct machine *machine, const struct link_settings *settings);
/* `minibox module serve` is the RE, or reaches one. */
struct link *link_open_remote(const struct link_settings *settings);

/* Reads the header of a module's file. */
bool link_read_header(int image_fd, struct mb_module_header *header);

/* How often this process or an ancestor has come out of a fork. No link is of use after one. */
unsigned link_forks(void);

#endif
