#include "message.h"

#include <string.h>

#define WORD sizeof(uint64_t)
#define ROOM_ALIGNMENT 16

static bool has_bytes(const struct minibox_value *value)
{
	return value->type == MINIBOX_BYTES || value->type == MINIBOX_TEXT;
}

/* Of a size. */
static uint64_t most(const struct minibox_value *value, const struct minibox_slot *slots)
{
	if (slots && value->bound >= 0 && slots[value->bound].word < value->high)
		return slots[value->bound].word;
	return value->high;
}

static bool is_within(const struct minibox_value *value, const struct minibox_slot *slots,
		      uint64_t word)
{
	/* Flipping the sign bit gives signed words the order of unsigned ones. */
	const uint64_t sign = (uint64_t)(value->type == MINIBOX_SIGNED) << 63;

	if ((word ^ sign) < (value->low ^ sign) || (word ^ sign) > (value->high ^ sign))
		return false;
	return value->bound < 0 || word & sign || word <= slots[value->bound].word;
}

static size_t words_size(const struct minibox_function *function, enum minibox_way way)
{
	size_t size = 0;

	for (unsigned at = 0; at < function->count; at++)
		size += function->values[at].ways & way ? WORD : 0;
	return size;
}

size_t message_room(const struct minibox_function *function, enum minibox_way way,
		    const struct minibox_slot *slots)
{
	size_t size = words_size(function, way);

	for (unsigned at = 0; at < function->count; at++) {
		const struct minibox_value *value = &function->values[at];

		if (value->ways & way && has_bytes(value))
			size += most(value, slots);
	}
	return size;
}

const struct minibox_value *message_pack(const struct minibox_function *function,
					 enum minibox_way way, const struct minibox_slot *slots,
					 uint8_t *message, size_t *size)
{
	uint8_t *words = message;

	*size = words_size(function, way);
	for (unsigned at = 0; at < function->count; at++) {
		const struct minibox_value *value = &function->values[at];
		const void *bytes = slots[at].bytes;
		uint64_t word = slots[at].word;

		/* Only a request's own bytes may be absent, and then they must be none. */
		if (has_bytes(value) && !bytes &&
		    (word || value->type == MINIBOX_TEXT || value->ways & MINIBOX_REPLY))
			return value;
		if (!(value->ways & way))
			continue;
		if (value->type == MINIBOX_TEXT)
			word = strnlen(bytes, most(value, slots) + 1);
		if (!is_within(value, slots, word))
			return value;
		memcpy(words, &word, WORD);
		words += WORD;
		if (has_bytes(value) && bytes) {
			memcpy(message + *size, bytes, word);
			*size += word;
		}
	}
	return NULL;
}

static const struct minibox_value *validate(const struct minibox_function *function,
					    enum minibox_way way, const uint8_t *message,
					    size_t size, struct minibox_slot *slots)
{
	const uint8_t *words = message;
	size_t used = words_size(function, way);

	for (unsigned at = 0; at < function->count; at++) {
		const struct minibox_value *value = &function->values[at];
		uint64_t word;

		if (!(value->ways & way))
			continue;
		if (used > size)
			return value;
		memcpy(&word, words, WORD);
		words += WORD;
		if (!is_within(value, slots, word) || (has_bytes(value) && word > size - used))
			return value;
		if (value->type == MINIBOX_TEXT && memchr(message + used, 0, word))
			return value;
		used += has_bytes(value) ? word : 0;
		slots[at].word = word;
	}
	return NULL;
}

const struct minibox_value *message_unpack(const struct minibox_function *function,
					   enum minibox_way way, const uint8_t *message,
					   size_t size, struct minibox_slot *slots)
{
	const struct minibox_value *invalid = validate(function, way, message, size, slots);
	size_t used = words_size(function, way);

	for (unsigned at = 0; !invalid && at < function->count; at++) {
		const struct minibox_value *value = &function->values[at];

		if (!(value->ways & way) || !has_bytes(value))
			continue;
		memcpy(slots[at].bytes, message + used, slots[at].word);
		used += slots[at].word;
		if (value->type == MINIBOX_TEXT)
			((char *)slots[at].bytes)[slots[at].word] = 0;
	}
	return invalid;
}

/* With a byte for a text's terminator. */
static size_t room_of(const struct minibox_value *value)
{
	return has_bytes(value) ? (value->high / ROOM_ALIGNMENT + 1) * ROOM_ALIGNMENT : 0;
}

void message_furnish(const struct minibox_function *function, struct minibox_slot *slots,
		     uint8_t *rooms)
{
	for (unsigned at = 0; at < function->count; at++) {
		const struct minibox_value *value = &function->values[at];
		const bool is_fixed = has_bytes(value) && value->low == value->high;

		slots[at] = (struct minibox_slot){ is_fixed ? value->high : 0, rooms };
		/* What the callee leaves unwritten must not hold an earlier call's bytes. */
		if (value->ways & MINIBOX_REPLY)
			memset(rooms, 0, room_of(value));
		rooms += room_of(value);
	}
}

size_t message_rooms_size(const struct minibox_function *function)
{
	size_t size = 0;

	for (unsigned at = 0; at < function->count; at++)
		size += room_of(&function->values[at]);
	return size;
}
