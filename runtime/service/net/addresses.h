/* Addresses, between the program's form and that of the OS calls. */
#ifndef SERVICE_ADDRESSES_H
#define SERVICE_ADDRESSES_H

#include <minibox/oscalls.h>

#include "net/socket.h"
#include "routes/routes.h"

struct destination {
	/* The three parameters by which an OS call takes an address. */
	struct mb_address address;
	struct path_buffer path;
	uint32_t path_size;

	/* Where the routes send it, as an IP address, an abstract name or a path. */
	enum mb_handler handler;
	struct endpoint endpoint;
	bool is_abstract;
	struct place place;
};

enum purpose {
	TO_BIND,
	TO_REACH,
};

#define TO(destination) &(destination).address, (destination).path.text, (destination).path_size

/* Checks a name as Linux would for this socket, and routes it. AF_UNSPEC gives no address. */
int64_t destination_of(const struct socket *socket, const struct socket_name *name,
		       enum purpose purpose, struct destination *destination);
/* The error for a socket that cannot go where the destination is routed. */
int64_t destination_refusal(const struct destination *destination, enum purpose purpose);

struct socket_name name_from_endpoint(const struct socket *socket, const struct endpoint *endpoint);
/* What getsockname gives before there is a name. */
struct socket_name name_of_nobody(const struct socket *socket);

/* A Unix socket's name as getsockname would give it. */
struct socket_name unix_name_tidied(const struct socket_name *name);

/* An address of another family than the socket's breaks the contract of that OS call. */
struct socket_name name_from_os(const struct socket *socket, const struct mb_address *address,
				enum mb_os_call call);

#endif
