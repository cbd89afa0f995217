/* The program's memory, as system calls reach it. The runtime itself never faults. */
#ifndef SERVICE_USER_H
#define SERVICE_USER_H

#include "core/base.h"

/*
 * Brings in a range for PROT_READ or PROT_WRITE, and returns how many of its first bytes allow
 * that. They can be used directly until the thread blocks, or a mapping is changed. Those that show
 * a file last only until another range is prepared, or any file is written: the OS says which files
 * are one and the same.
 */
size_t user_prepare(uint64_t address, size_t size, int access);
bool user_shows_file(uint64_t address, size_t size);

/* These return 0 or -EFAULT. */
int64_t user_read(void *target, uint64_t address, size_t size);
int64_t user_write(uint64_t address, const void *source, size_t size);
/* The same, but the address zero means that the program does not want the answer. */
int64_t user_write_optional(uint64_t address, const void *source, size_t size);

/* Copies a string with its terminator. Returns its length, `size` if it is too long, or -EFAULT. */
int64_t user_read_string(char *target, uint64_t address, size_t size);

/* Linux's access_ok: whether a process could have such a range at all. */
static inline bool user_range_possible(uint64_t address, size_t size)
{
	return add_saturating(address, size) <= TASK_SIZE;
}

#endif
