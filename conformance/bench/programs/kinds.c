/* The module of switches.c. */
#include <stdlib.h>

void kinds_repeat(uint8_t kind, uint32_t count)
{
	static uint8_t bytes[SIZE];
	int (*const with_bytes[])(uint8_t *) = { host_taken, host_swapped };

	while (count--) {
		if (kind == 0	? host_integer(count)
		    : kind == 1 ? host_given(bytes)
				: with_bytes[kind - 2](bytes))
			abort();
	}
}
