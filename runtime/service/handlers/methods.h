/*
 * Files and connections that the program serves itself, through the SDK's table of methods. A
 * method is the program's own code, so unlike any other file operation, these may block.
 */
#ifndef SERVICE_METHODS_H
#define SERVICE_METHODS_H

#include <minibox.h>

#include "core/syscall.h"
#include "files/place.h"
#include "routes/routes.h"

struct socket;

/* method_calls.c */

syscall_handler sys_minibox_set_methods, sys_minibox_return;

/* NULL until the program has supplied it. */
const struct minibox_methods *methods_table(void);
/* Room on the program's stack, for what the next method gets a pointer to. Good until it returns.
 */
uint64_t method_scratch(size_t size);
/* Runs a method on the current thread, below that room, and returns its result. */
int64_t method_call(const void *method, size_t scratch_size, const uint64_t arguments[4]);

/* methods.c */

syscall_handler sys_minibox_notify;

int64_t methods_open(const char *name, size_t size, uint32_t flags, struct file **file);
int64_t methods_reopen(const struct file *file, uint32_t flags, struct file **again);
/* For a standard stream: `open` is called when the file is first read or written. */
struct file *methods_open_later(const char *name, uint32_t flags);
/* Sets the kind and size, as `stat` tells them. */
void methods_describe(const struct file *file, struct mb_stat *stat);
int64_t methods_locate(const struct file *file, struct path_buffer *path);
/* A file can close anywhere in the runtime, so its method is called only here, after the call. */
void methods_settle(void);

/* method_sockets.c */

/* Calls `open` for an address, and may block. */
int64_t methods_dial(const struct endpoint *peer, struct file **connection);
/* Makes a socket, whose record has this size and holds nothing else, the owner of that file. */
void methods_take_over(struct socket *socket, size_t record_size, struct file *connection,
		       const struct endpoint *peer);

#endif
