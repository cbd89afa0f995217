#include <stdlib.h>

void empty_repeat(uint32_t count)
{
	while (count--) {
		if (host_nothing())
			abort();
	}
}
