/* Whole reads and writes on a link's socket. Each returns false if that has ended. */
#ifndef HOST_STREAM_H
#define HOST_STREAM_H

#include <stdbool.h>
#include <stddef.h>

bool stream_read(int fd, void *bytes, size_t size);
/* A record and its bytes go together, so that the other side wakes once. */
bool stream_write(int fd, const void *head, size_t head_size, const void *bytes, size_t size);

#endif
