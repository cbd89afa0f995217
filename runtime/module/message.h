/*
 * Requests and replies, and the validator. A module and a C host each link their own copy.
 *
 * Packing and unpacking hold every value to its limits, and return the first that breaks them, or
 * NULL. A text's slot needs no size: its bytes are terminated.
 */
#ifndef MODULE_MESSAGE_H
#define MODULE_MESSAGE_H

#include <minibox_gates.h>

/* The largest message of this way: for any call, or with `slots` for that request. */
size_t message_room(const struct minibox_function *function, enum minibox_way way,
		    const struct minibox_slot *slots);

const struct minibox_value *message_pack(const struct minibox_function *function,
					 enum minibox_way way, const struct minibox_slot *slots,
					 uint8_t *message, size_t *size);

/* The message must be a private copy. No slot's bytes change unless all of it is valid. */
const struct minibox_value *message_unpack(const struct minibox_function *function,
					   enum minibox_way way, const uint8_t *message,
					   size_t size, struct minibox_slot *slots);

/* Gives the side that is called zeroed slots, with their bytes in `rooms`. */
void message_furnish(const struct minibox_function *function, struct minibox_slot *slots,
		     uint8_t *rooms);
size_t message_rooms_size(const struct minibox_function *function);

#endif
