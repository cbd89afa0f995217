/* The console's device, with the caller as its user. */
#include "machine.h"

#include <string.h>

struct host_console host_console;

bool platform_console_put(uint8_t byte)
{
	machine_audit(machine.config.has_console, "the core used a console that is not there");
	if (host_console.room == 0 || host_console.shown == sizeof(host_console.screen))
		return false;
	host_console.room--;
	host_console.screen[host_console.shown++] = byte;
	return true;
}

unsigned platform_console_get(void)
{
	uint8_t key = host_console.keys[0];

	if (host_console.unread == 0)
		return MB_CONSOLE_NO_KEY;
	memmove(host_console.keys, host_console.keys + 1, --host_console.unread);
	return key;
}
