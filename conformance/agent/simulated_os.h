/* The OS of the targets that have none: its memory map, and its processes' page tables. */
#ifndef AGENT_SIMULATED_OS_H
#define AGENT_SIMULATED_OS_H

#include "core/core.h"
#include "target.h"

#define OS_PAGES MB_POOL_END
/* The tables lie between these two. From the second to the pool, the pages are the target's. */
#define OS_FIRST_TABLE_PAGE 0x100
#define OS_SPARE_PAGE (MB_POOL_FIRST - 4)
#define OS_RAM_RANGES 2
extern const struct core_range os_ram[OS_RAM_RANGES];

/* Start with empty processes, on a machine whose RAM holds zeros. */
void os_boot(const struct target *target);
/* Go on with the tables in RAM. `kept` must last as they do; if it is zero, call os_unmap_all. */
void os_resume(const struct target *target, unsigned levels, uint64_t *kept);

/* For `struct target`. */
void os_unmap_all(void);
void os_map(const struct mb_wire_map *map);
void os_set_entry(const struct mb_wire_entry *entry);

/* The address space of a call's process. The last process has the most levels of tables. */
struct core_caller os_caller(const struct target_call *call);

#endif
