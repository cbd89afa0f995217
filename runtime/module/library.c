/* The rest of a module's C library. memcpy and its kin are the service runtime's. */
#include "module.h"

#include <minibox_module.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void minibox_random(void *bytes, size_t size)
{
	for (size_t done = 0; done < size; done += MB_RANDOM_SIZE) {
		if (mb_random((uintptr_t)bytes + done, MIN(size - done, MB_RANDOM_SIZE)))
			abort();
	}
}

void abort(void)
{
	module_end(MB_MODULE_ENDING_ABORT, 0);
}

void *memchr(const void *bytes, int byte, size_t size)
{
	for (const uint8_t *at = bytes; size--; at++) {
		if (*at == (uint8_t)byte)
			return (void *)at;
	}
	return NULL;
}

void explicit_bzero(void *bytes, size_t size)
{
	memset(bytes, 0, size);
	__asm__ volatile("" : : : "memory");
}

size_t strnlen(const char *text, size_t most)
{
	const char *end = memchr(text, 0, most);

	return end ? (size_t)(end - text) : most;
}

int strncmp(const char *left, const char *right, size_t most)
{
	for (; most; most--, left++, right++) {
		if (*left != *right || !*left)
			return (uint8_t)*left - (uint8_t)*right;
	}
	return 0;
}

int strcmp(const char *left, const char *right)
{
	return strncmp(left, right, SIZE_MAX);
}

char *strchr(const char *text, int character)
{
	return memchr(text, character, strlen(text) + 1);
}

char *strcpy(char *target, const char *text)
{
	return memcpy(target, text, strlen(text) + 1);
}

/* The compiler's and glibc's headers call these, in a module and in libraries such as BearSSL. */

_Noreturn void __stack_chk_fail(void)
{
	abort();
}

_Noreturn void __assert_fail(void)
{
	abort();
}

static size_t fitting(size_t size, size_t room)
{
	if (size > room)
		abort();
	return size;
}

void *__memcpy_chk(void *target, const void *source, size_t size, size_t room)
{
	return memcpy(target, source, fitting(size, room));
}

void *__memmove_chk(void *target, const void *source, size_t size, size_t room)
{
	return memmove(target, source, fitting(size, room));
}

void *__memset_chk(void *target, int byte, size_t size, size_t room)
{
	return memset(target, byte, fitting(size, room));
}
