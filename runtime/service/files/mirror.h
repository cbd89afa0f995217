/* Saves OS calls for a program that reads here and there in a file that it locks, as databases do.
 */
#ifndef SERVICE_MIRROR_H
#define SERVICE_MIRROR_H

#include "files/file.h"

/* As pread. */
int64_t mirror_read(const struct file *file, char *buffer, size_t size, uint64_t offset);
/* The program has written these bytes. */
void mirror_write(const struct inode *inode, const char *bytes, size_t size, uint64_t offset);
/* The program has changed the file in some other way. */
void mirror_forget(const struct inode *inode);

#endif
