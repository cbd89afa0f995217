/* What the bare kernel shares with a hypervisor that has stand_ins.c linked in. */
#ifndef BARE_STAND_INS_H
#define BARE_STAND_INS_H

#include "agent/simulated_os.h"

struct stand_ins {
	/* Set by that hypervisor as it boots. */
	bool linked;

	uint64_t now_ns;
	/* While this is set, no loop makes time pass. */
	bool clock_held;

	bool has_console;
	uint32_t room;
	uint32_t unread;
	uint32_t shown;
	uint8_t keys[MB_CONSOLE_ROOM];
	uint8_t screen[MB_CONSOLE_ROOM];
};

/* In the OS's RAM, which a restart keeps. The first spare page is the simulated OS's. */
#define STAND_INS ((struct stand_ins *)((OS_SPARE_PAGE + 1) * MB_PAGE_SIZE))
_Static_assert(sizeof(struct stand_ins) <= (MB_POOL_FIRST - OS_SPARE_PAGE - 1) * MB_PAGE_SIZE,
	       "it must end before the pool");

#endif
