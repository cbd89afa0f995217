/* What every file of the runtime needs: arithmetic, bytes, the boot data and the ways to end. */
#ifndef SERVICE_BASE_H
#define SERVICE_BASE_H

/* Nothing is linked later, so every address can be relative to RIP. */
#pragma GCC visibility push(hidden)

#include <minibox/hypercall_stubs.h>
#include <minibox/image.h>
#include <minibox/osrecords.h>

#include "core/linux.h"

#define PAGE MB_PAGE_SIZE
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define BOOT ((const struct mb_boot *)MB_BOOT_ADDRESS)

/* What the program inherits from its caller. The OS chose all of it. */
extern struct mb_start inherited;

static inline uint64_t min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t add_saturating(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t page_down(uint64_t address)
{
	return address & ~(PAGE - 1);
}

/* Wraps to zero within the last page, as Linux's PAGE_ALIGN does. */
static inline uint64_t page_up(uint64_t address)
{
	return page_down(address + PAGE - 1);
}

// NOLINTBEGIN(readability-redundant-declaration): BearSSL brings in <string.h>
void *memcpy(void *target, const void *source, size_t size);
void *memmove(void *target, const void *source, size_t size);
void *memset(void *target, int byte, size_t size);
int memcmp(const void *left, const void *right, size_t size);
size_t strlen(const char *text);
// NOLINTEND(readability-redundant-declaration)
/* The index of the first such byte, or `size` if there is none. */
size_t bytes_find(const void *bytes, size_t size, char byte);
/* These write no terminator, and return how many bytes they wrote. */
size_t text_put(char *target, const char *text);
size_t text_put_number(char *target, uint64_t number);
size_t text_put_hex(char *target, uint64_t number, size_t least_digits);

static inline bool is_zero(const void *bytes, size_t size)
{
	return size == 0 ||
	       (!*(const char *)bytes && !memcmp(bytes, (const char *)bytes + 1, size - 1));
}

_Noreturn static inline void end_box(enum mb_ending ending, uint32_t detail)
{
	for (;;)
		mb_exit((uint64_t)ending << MB_ENDING_SHIFT | detail);
}

/* For what only a bug in the runtime, or a program that overwrote it, can make false. */
static inline void require(bool condition)
{
	if (!condition)
		end_box(MB_ENDING_BUG, 0);
}

/* For hypercalls that cannot be refused. */
static inline void must(enum mb_status status)
{
	require(status == MB_STATUS_OK);
}

#endif
