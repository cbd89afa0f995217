/*
 * The runtime's checks of replies. Each part of the input is one OS call: its number, the size of
 * each parameter whose size varies, the OS's result, and the bytes that come in.
 *
 * What the caller gets is held to the contract again here, as its users rely on it.
 */
#include "box.h"
#include "core/os.h"
#include "signals/outside.h"

#define MOST_CALLS 16
#define MOST_BYTES 8192
#define UNTOUCHED 0

static struct input reply;
static uint32_t handles[MOST_CALLS];
static size_t handle_count;

void outside_signals_raise(uint64_t set)
{
	ENSURE(!(set & ~MB_OUTSIDE_SIGNALS));
}

static bool comes_in(const struct mb_parameter *parameter)
{
	return parameter->kind == MB_KIND_IN || parameter->kind == MB_KIND_OUT_IN;
}

int64_t box_call_out(const struct mb_descriptor *call)
{
	const int64_t result = (int64_t)take_number(&reply, 8);

	for (size_t at = 0; at < MB_PARAMETERS; at++)
		if (comes_in(&call->parameters[at]))
			take_bytes(&reply, bytes_of(call, at), call->parameters[at].size);
	return result;
}

static struct mb_descriptor describe(struct input *part)
{
	struct mb_descriptor call = { .number = take_number(part, 1) % MB_OS_CALLS };

	for (size_t at = 0; at < MB_PARAMETERS; at++) {
		const struct mb_parameter_contract *contract =
			&mb_os_contracts[call.number].parameters[at];
		struct mb_parameter *parameter = &call.parameters[at];

		*parameter = (struct mb_parameter){ contract->kind, contract->least, 0 };
		if (contract->least != contract->most && comes_in(parameter))
			parameter->size = min(take_number(part, 2) % MOST_BYTES, contract->most) /
					  contract->unit * contract->unit;
		if (contract->most)
			parameter->value = (uintptr_t)allocate(parameter->size);
	}
	if (call.number == MB_OS_CLOSE && handle_count > 0)
		call.parameters[MB_AT_CLOSE_HANDLE].value = handles[--handle_count];
	return call;
}

static void check_entries(const char *entries, size_t size)
{
	for (size_t length; size > 0; entries += length, size -= length) {
		length = *(const uint16_t *)(entries + DIRENT_LENGTH);
		ENSURE(length <= size);

		const size_t name_size = strlen(entries + DIRENT_NAME);

		ENSURE(name_size > 0 && name_size <= 255 && DIRENT_NAME + name_size < length);
		ENSURE(bytes_find(entries + DIRENT_NAME, name_size, '/') == name_size);
	}
}

/* The first `taken` bytes are the reply's, and the others are as the caller left them. */
static void check_bytes(const struct mb_parameter *parameter, enum mb_contents rule, size_t taken)
{
	const char *bytes = (const char *)parameter->value;
	const struct mb_wait_item *items = (const void *)bytes;

	ENSURE(taken <= parameter->size);
	for (size_t at = taken; at < parameter->size; at++)
		ENSURE(bytes[at] == UNTOUCHED);
	if (rule == MB_CONTENTS_TEXT || rule == MB_CONTENTS_ABSOLUTE_PATH)
		ENSURE(taken > 0 && bytes_find(bytes, taken, 0) == taken);
	if (rule == MB_CONTENTS_ABSOLUTE_PATH)
		ENSURE(bytes[0] == '/');
	if (rule == MB_CONTENTS_DIRECTORY_ENTRIES)
		check_entries(bytes, taken);
	for (size_t i = 0; rule == MB_CONTENTS_WAIT_ITEMS && i < taken / sizeof(*items); i++)
		ENSURE(!items[i].handle && !items[i].events &&
		       !(items[i].ready & ~(POLLERR | POLLHUP | POLLNVAL)));
}

static void note_handle(int64_t handle)
{
	ENSURE(handle < (int64_t)MB_HANDLES);
	for (size_t i = 0; i < handle_count; i++)
		ENSURE(handles[i] != handle);
	handles[handle_count++] = handle;
}

static void check(const struct mb_descriptor *call, int64_t result)
{
	const struct mb_os_contract *contract = &mb_os_contracts[call->number];
	bool counted = contract->returns == MB_RETURNS_COUNT;

	ENSURE(result >= 0 || mb_errno_listed(contract, -(uint64_t)result));
	ENSURE(result <= 0 || contract->returns != MB_RETURNS_ZERO);
	if (result >= 0 && contract->returns == MB_RETURNS_HANDLE)
		note_handle(result);
	for (size_t at = 0; at < MB_PARAMETERS; at++) {
		const struct mb_parameter *parameter = &call->parameters[at];

		if (!contract->parameters[at].most)
			continue;
		if (result < 0 || !comes_in(parameter))
			check_bytes(parameter, MB_CONTENTS_ANY, result > 0 && counted ? result : 0);
		else
			check_bytes(parameter, contract->parameters[at].contents,
				    counted ? (size_t)result : parameter->size);
		counted = false;
	}
}

bool target_run(struct input input)
{
	box_boot();
	for (size_t i = 0; i < MOST_CALLS && input.size > 0; i++) {
		reply = take_part(&input);

		const struct mb_descriptor call = describe(&reply);

		check(&call, os_call(&call));
	}
	return reply.at;
}
