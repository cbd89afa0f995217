/*
 * What generated gates are made of. Only they may use it: it changes from release to release.
 */
#ifndef MINIBOX_GATES_H
#define MINIBOX_GATES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum minibox_type {
	MINIBOX_UNSIGNED,
	MINIBOX_SIGNED,
	MINIBOX_BYTES,
	MINIBOX_TEXT
};

enum minibox_way {
	MINIBOX_REQUEST = 1,
	MINIBOX_REPLY = 2
};

/* A parameter or a result, as declared. */
struct minibox_value {
	const char *name;
	enum minibox_type type;
	/* Bits of enum minibox_way. */
	unsigned ways;
	/* Limits on the integer, or on the size. */
	uint64_t low;
	uint64_t high;
	/* The place of an earlier value of the request that is an upper limit too, or -1. */
	int bound;
};

struct minibox_function {
	const char *name;
	unsigned count;
	const struct minibox_value *values;
};

/* A value in one call: the integer, or the size of its bytes. */
struct minibox_slot {
	uint64_t word;
	void *bytes;
};

/* A function's parameters, and its result. */
#define MINIBOX_SLOTS 17

struct minibox_interface {
	uint8_t digest[32];
	unsigned entry_count;
	unsigned host_count;
	/* The entry points, then the host's functions. */
	const struct minibox_function *functions;
};

/* In a module. The gates define the first four, and its runtime the last. */

extern const struct minibox_interface minibox_interface;
/* Room for any message, and for the bytes of any entry point's values. */
extern uint8_t minibox_message[];
extern uint8_t minibox_rooms[];
void minibox_serve(unsigned entry, struct minibox_slot *slots);
/* Returns false, with the slots' bytes as they were, if the host's function failed. */
bool minibox_super_call(unsigned function, struct minibox_slot *slots);

/* In a host. */

struct minibox_module;
struct minibox_options;

struct minibox_host {
	const struct minibox_interface *interface;
	/* Calls one of `functions`, and returns zero unless that failed. */
	int (*serve)(unsigned function, struct minibox_slot *slots, const void *functions,
		     void *context);
	const void *functions;
	size_t functions_size;
	void *context;
};

struct minibox_module *minibox_gates_load(const char *path, const struct minibox_host *host,
					  const struct minibox_options *options);
int minibox_gates_call(struct minibox_module *module, const struct minibox_interface *interface,
		       unsigned entry, struct minibox_slot *slots);

#ifdef __cplusplus
}
#endif

#endif
