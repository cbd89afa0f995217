/* Saves OS calls for a program that takes a long TCP stream in small steps, as TLS does. */
#ifndef SERVICE_RECEIVE_AHEAD_H
#define SERVICE_RECEIVE_AHEAD_H

#include "net/socket.h"

typedef int64_t receive_function(struct socket *socket, void *bytes, size_t size,
				 struct envelope *envelope);

/* As `from_os`, which it calls when it must. */
int64_t receive_ahead(struct socket *socket, char *bytes, size_t size, struct envelope *envelope,
		      receive_function *from_os);
/* How many bytes have left the OS and not yet reached the program. */
size_t receive_ahead_held(const struct socket *socket);
/* The socket's connection is gone. */
void receive_ahead_drop(const struct socket *socket);

#endif
