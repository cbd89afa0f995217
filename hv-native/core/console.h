/* What the rest of the core needs of console.c. */
#ifndef CORE_CONSOLE_H
#define CORE_CONSOLE_H

#include "state.h"

/* Free the console, if this MIEE, which has ended, holds it. */
void console_release(const struct miee *miee);

#endif
