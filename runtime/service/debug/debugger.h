/* Stops for a debugger. Only an image with MB_CONFIG_FLAG_DEBUG can have one. */
#ifndef SERVICE_DEBUGGER_H
#define SERVICE_DEBUGGER_H

#include "core/base.h"

/* Before the program's first instruction: stops if there is a debugger. */
void debugger_begin(void);
bool debugger_is_attached(void);
/* Whether the current thread is being stepped, and so must keep its turn. */
bool debugger_is_stepping(void);
/* Stops for a signal, with all of the program's state in its threads. Returns whether it is due. */
bool debugger_passes(int signal);

#endif
