/*
 * The one place where replies from the OS enter.
 *
 * Whatever comes in lands in the staging area. The caller's memory, which is often the program's,
 * is written only after the whole reply has passed: not at all on an error, and only as far as the
 * count. A reply that does not pass ends the box.
 */
#include "core/os.h"

#include <minibox/os_contracts.h>

#include "core/ring.h"
#include "files/write_behind.h"
#include "signals/outside.h"

#define ERRNO_MAX 4095
#define NAME_SIZE_MAX 255

struct mb_start inherited;
uint64_t os_news;

static _Alignas(MB_PARAMETER_ALIGNMENT) char staging[MB_IO_SIZE];
static bool has_ring;
static uint64_t live_handles[MB_HANDLES / 64];

static bool handle_is_live(uint64_t handle)
{
	return live_handles[handle / 64] >> (handle % 64) & 1;
}

static void handle_set_live(uint64_t handle, bool live)
{
	if (handle_is_live(handle) != live)
		live_handles[handle / 64] ^= 1UL << (handle % 64);
}

static bool comes_in(const struct mb_parameter *parameter)
{
	return parameter->kind == MB_KIND_IN || parameter->kind == MB_KIND_OUT_IN;
}

static bool is_text(const char *bytes, size_t size)
{
	return size > 0 && bytes_find(bytes, size, 0) == size;
}

static bool are_directory_entries(const char *bytes, size_t size)
{
	while (size > 0) {
		if (size <= DIRENT_NAME)
			return false;
		const size_t length = *(const uint16_t *)(bytes + DIRENT_LENGTH);

		if (length <= DIRENT_NAME || length > size || length % 8)
			return false;
		const char *name = bytes + DIRENT_NAME;
		const size_t name_size = bytes_find(name, length - DIRENT_NAME, 0);

		if (name_size == 0 || name_size > NAME_SIZE_MAX ||
		    name_size == length - DIRENT_NAME ||
		    bytes_find(name, name_size, '/') < name_size)
			return false;
		bytes += length;
		size -= length;
	}
	return true;
}

static bool are_answers(const struct mb_wait_item *answers, const struct mb_wait_item *asked,
			size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (answers[i].handle != asked[i].handle || answers[i].events != asked[i].events ||
		    answers[i].ready & ~(asked[i].events | POLLERR | POLLHUP | POLLNVAL))
			return false;
	return true;
}

static bool contents_hold(const struct mb_parameter_contract *contract, const void *bytes,
			  size_t size, const void *sent)
{
	for (size_t at = 0; contract->in_range && at < size; at += contract->unit)
		if (!contract->in_range((const char *)bytes + at))
			return false;

	switch (contract->contents) {
	case MB_CONTENTS_ANY:
		return true;
	case MB_CONTENTS_TEXT:
		return is_text(bytes, size);
	case MB_CONTENTS_ABSOLUTE_PATH:
		return is_text(bytes, size) && *(const char *)bytes == '/';
	case MB_CONTENTS_DIRECTORY_ENTRIES:
		return are_directory_entries(bytes, size);
	case MB_CONTENTS_WAIT_ITEMS:
		return are_answers(bytes, sent, size / sizeof(struct mb_wait_item));
	case MB_CONTENTS_OPENED:
		return ((const struct mb_opened *)bytes)->handle_class != MB_HANDLE_CLASS_CLOSED;
	}
	return false;
}

/* The parameter that a count refers to. */
static struct mb_parameter *first_bytes(struct mb_descriptor *call)
{
	struct mb_parameter *parameter = call->parameters;

	while (parameter->kind == MB_KIND_INTEGER)
		parameter++;
	return parameter;
}

static bool result_holds(enum mb_returns rule, uint64_t result, struct mb_descriptor *call)
{
	switch (rule) {
	case MB_RETURNS_ZERO:
		return result == 0;
	case MB_RETURNS_COUNT:
		return result <= first_bytes(call)->size;
	case MB_RETURNS_OFFSET:
		return result <= INT64_MAX;
	case MB_RETURNS_HANDLE:
		return result < MB_HANDLES && !handle_is_live(result);
	case MB_RETURNS_SIGNALS:
		return !(result & ~MB_OUTSIDE_SIGNALS);
	}
	return false;
}

/* Points every parameter that comes in at the staging area. */
static void stage(struct mb_descriptor *call, const struct mb_os_contract *contract)
{
	size_t used = 0;

	for (size_t i = 0; i < MB_PARAMETERS && call->parameters[i].kind; i++) {
		struct mb_parameter *parameter = &call->parameters[i];

		require(parameter->size <= contract->parameters[i].most);
		if (!comes_in(parameter))
			continue;
		require(parameter->size <= sizeof(staging) - used);
		if (parameter->kind == MB_KIND_OUT_IN)
			memcpy(staging + used, (const void *)parameter->value, parameter->size);
		parameter->value = (uintptr_t)(staging + used);
		used += (parameter->size + MB_PARAMETER_ALIGNMENT - 1) & -MB_PARAMETER_ALIGNMENT;
	}
}

static void hand_over(const struct mb_descriptor *call, const struct mb_descriptor *staged,
		      const struct mb_os_contract *contract)
{
	const struct mb_parameter *from = staged->parameters, *to = call->parameters;

	for (size_t i = 0; i < MB_PARAMETERS && from[i].kind; i++)
		if (comes_in(&from[i]) &&
		    !contents_hold(&contract->parameters[i], (const void *)from[i].value,
				   from[i].size, (const void *)to[i].value))
			end_box(MB_ENDING_BAD_CONTENTS, call->number);
	for (size_t i = 0; i < MB_PARAMETERS && from[i].kind; i++)
		if (comes_in(&from[i]))
			memcpy((void *)to[i].value, (const void *)from[i].value, from[i].size);
}

int64_t os_call(const struct mb_descriptor *descriptor)
{
	const uint64_t number = descriptor->number;
	const struct mb_os_contract *contract = &mb_os_contracts[number];
	const bool on_ring = has_ring && contract->seen_by_policy;
	struct mb_descriptor staged = *descriptor;
	uint64_t result;

	write_behind_flush();
	stage(&staged, contract);
	if (on_ring)
		result = ring_call(&staged);
	else
		must(mb_call_out((uintptr_t)&staged, &result));

	if (number != MB_OS_MEMORY && (number != MB_OS_WRITE || (int64_t)result < 0))
		os_news++;
	/* As on Linux, a close that reports an error has closed all the same. */
	if (number == MB_OS_CLOSE)
		handle_set_live(descriptor->parameters[MB_AT_CLOSE_HANDLE].value, false);

	if (result >= (uint64_t)-ERRNO_MAX) {
		if (!mb_errno_listed(contract, -result))
			end_box(MB_ENDING_BAD_ERRNO, number);
		return result;
	}
	if (!result_holds(contract->returns, result, &staged))
		end_box(MB_ENDING_BAD_RESULT, number);
	if (contract->returns == MB_RETURNS_COUNT)
		first_bytes(&staged)->size = result;
	if (contract->returns == MB_RETURNS_HANDLE)
		handle_set_live(result, true);
	if (on_ring)
		ring_take_reply(&staged);
	hand_over(descriptor, &staged, contract);
	if (contract->returns != MB_RETURNS_SIGNALS)
		return result;
	outside_signals_raise(result);
	return 0;
}

void os_begin(void)
{
	os_start(&inherited);
	has_ring = ring_begin();
	for (size_t i = 0; i < MB_STREAMS; i++)
		handle_set_live(i, inherited.streams[i].handle_class != MB_HANDLE_CLASS_CLOSED);
	handle_set_live(MB_START_DIRECTORY, true);
}
