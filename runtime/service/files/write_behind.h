/* Small writes to regular files, gathered so that many cross in one OS call. */
#ifndef SERVICE_WRITE_BEHIND_H
#define SERVICE_WRITE_BEHIND_H

#include "files/file.h"

/* As os_write, on a regular file. */
int64_t write_behind_write(struct file *file, const void *bytes, size_t size, uint64_t offset);

/* Must come before anything that the world outside could notice. Ends the box if a write fails. */
void write_behind_flush(void);

/* The box has taken room in some other way than by writing. */
void write_behind_doubt_room(void);

#endif
