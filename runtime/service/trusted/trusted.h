/* The files that are part of the identity. The OS stores them, and has no say in what they hold. */
#ifndef SERVICE_TRUSTED_H
#define SERVICE_TRUSTED_H

#include "files/place.h"

#define NODES ((const struct mb_trusted_node *)BOOT->trusted.nodes.address)
#define ROUTE_AGAIN 1
/* The most links that one path may pass through. */
#define LINK_LIMIT 40

/* Finds the first directory in the table. */
void trusted_begin(void);
/*
 * Gives a place to the file system that the table names for its path, and else to the OS.
 * ROUTE_AGAIN means that the path led out of a protected or memory folder, and is now another.
 */
int64_t trusted_route(struct place *place, struct path_buffer *buffer);
/*
 * Whether the program may be told of a path that the OS gives, as the target of the link that has
 * this bearing or as a file's own. Where there are routes, following it must lead nowhere private.
 */
bool trusted_os_may_point(struct bearing from, const char *path, size_t size);
/* Returns the size of a node's path, or an error. */
int64_t trusted_path(const struct mb_trusted_node *node, struct path_buffer *path);
/* Whether the current system call was made by the program's dynamic loader. */
bool trusted_is_for_loader(void);

/* The leaf in the code tree of the page at this offset of any file, or a negative number. */
int64_t trusted_leaf(const struct file *file, uint64_t offset);
/* Gives -EACCES, and tells the user, unless the file is trusted and has any code that is needed. */
int64_t trusted_check_library(const struct file *file, bool needs_code, uint64_t offset);

#endif
