/*
 * Files that exist only in memory. They are one more volume, with the names, modes and locks of
 * protected/, but with pages of the heap in place of encrypted blocks, and nothing to commit.
 */
#ifndef SERVICE_MEMORY_FILES_H
#define SERVICE_MEMORY_FILES_H

#include "files/place.h"

/* memory.c */

/* Makes a folder for each passage of the table that is routed to memory. */
void memory_begin(void);
struct object *memory_folder(const struct mb_trusted_node *node);
/* Whether the place is in memory, even if nothing is there. */
bool memory_holds(const struct place *place);
/* A Unix socket's name, which keeps its number until the socket lets go of it. */
int64_t memory_bind(const struct place *place, void *socket, struct object **name);
void memory_unbind(struct object *name);
/* Gives -ECONNREFUSED unless a socket is bound there. */
int64_t memory_find_socket(const struct place *place, void **socket);

/* memory_pages.c. A read must lie within the object. */

void memory_read(struct object *object, void *bytes, size_t size, uint64_t offset);
void memory_write(struct object *object, const void *bytes, size_t size, uint64_t offset);
void memory_resize(struct object *object, uint64_t size);
/* Gives pages to the range, as far as there is room. Returns how many of its bytes have them. */
size_t memory_reserve(struct object *object, size_t size, uint64_t offset);
/* Gives them to all of it, or to none. */
bool memory_reserve_all(struct object *object, size_t size, uint64_t offset);
void memory_punch(struct object *object, uint64_t size, uint64_t offset);
/* As lseek with SEEK_DATA or SEEK_HOLE, from an offset within the object. */
int64_t memory_seek(struct object *object, uint64_t offset, bool wants_data);
/* Counts an object that is about to be made, if there is room; or one that is gone. */
bool memory_admit_object(void);
void memory_dismiss_object(void);
void memory_statfs(struct mb_stat_fs *statfs);

/* fifo.c. It may block. */

int64_t fifo_open(struct object *object, uint32_t flags, struct file **file);

#endif
