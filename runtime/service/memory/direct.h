/* Direct calls: a `syscall` that the program makes often becomes a jump into the runtime. */
#ifndef SERVICE_DIRECT_H
#define SERVICE_DIRECT_H

#include "core/base.h"

/* Counts a system call that returns to this address, and rewrites its page once that is hot. */
void direct_count(uint64_t rip);
/* Restores the pages in this range, and those whose stubs are in it. */
void direct_undo(uint64_t start, uint64_t end);
/* Whether a thread at this instruction has left the program's own, on its way into the runtime. */
bool direct_is_under_way(uint64_t rip);

#endif
