/* The buffers of one step. They lie apart in an arena that is otherwise all marker. */
#include "canary.h"

#define GAP 128
#define ALLOWANCES 32

static _Alignas(16) char arena[1 << 20];
static size_t used, marked;

static struct {
	void *bytes;
	size_t size;
} allowances[ALLOWANCES];
static size_t allowance_count;

bool is_all(const void *bytes, size_t size, char byte)
{
	const uint64_t wanted = (uint8_t)byte * 0x0101010101010101UL;
	const char *at = bytes;

	for (uint64_t word; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
		__builtin_memcpy(&word, at, sizeof(word));
		if (word != wanted)
			return false;
	}
	while (size--)
		if (*at++ != byte)
			return false;
	return true;
}

void *guarded(size_t size)
{
	const size_t start = (used + GAP + 15) & -16UL;

	used = start + size;
	CHECK(used + PAGE <= sizeof(arena));
	if (used + PAGE > marked) {
		memset(arena + marked, MARKER, used + PAGE - marked);
		marked = used + PAGE;
	}
	return arena + start;
}

void allow(void *bytes, long size)
{
	if (size <= 0)
		return;
	CHECK(allowance_count < ALLOWANCES);
	allowances[allowance_count].bytes = bytes;
	allowances[allowance_count++].size = size;
}

void *allowed(size_t size)
{
	void *bytes = guarded(size);

	allow(bytes, (long)size);
	return bytes;
}

void *open_bytes(size_t size)
{
	return memset(allowed(size), 'a' + (int)below(26), size);
}

char *open_text(const char *text)
{
	return memcpy(allowed(strlen(text) + 1), text, strlen(text) + 1);
}

void guards_check(void)
{
	while (allowance_count > 0) {
		allowance_count--;
		memset(allowances[allowance_count].bytes, MARKER, allowances[allowance_count].size);
	}
	CHECK(!used || is_all(arena, used + PAGE, MARKER));
	used = 0;
}
