/* Lets the tests call the hypervisor's pure parts in a library, and see them panic. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "hardware.h"

static char panic_message[256];

static jmp_buf way_back;

void panic(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(panic_message, sizeof(panic_message), format, arguments);
	va_end(arguments);
	longjmp(way_back, 1);
}

void platform_panic(const char *reason)
{
	panic("%s", reason);
}

/* Returns the message if the function panics, and otherwise NULL. */
const char *panic_of(void (*function)(uint64_t, uint64_t, uint64_t, uint64_t), uint64_t first,
		     uint64_t second, uint64_t third, uint64_t fourth)
{
	if (setjmp(way_back))
		return panic_message;
	function(first, second, third, fourth);
	return NULL;
}
