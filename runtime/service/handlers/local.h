/*
 * Sockets inside the MIEE, for the addresses and paths that are routed to memory.
 *
 * Where there are routes, every socket starts as one of these, since only its first address tells
 * whose it is. It then stays, or its record passes to another kind. Until then the OS hears
 * nothing.
 */
#ifndef SERVICE_LOCAL_H
#define SERVICE_LOCAL_H

#include "core/hash.h"
#include "net/addresses.h"
#include "net/pair.h"

#define LOCAL_OPTIONS 28
/* Besides 0 and errors: the socket is of another kind now, whose operation the caller must call. */
#define LOCAL_MOVED 1

struct local_options {
	uint32_t values[LOCAL_OPTIONS];
	/* Bit n is set if the program has set value n. */
	uint32_t given;
};

struct local {
	/* A connection is a pair. A datagram socket uses the error, the buffers' sizes and `shut`.
	 */
	struct end end;
	/* It has had an address that is routed to memory. */
	bool stays;
	struct local_options options;

	/* Each has the size zero until there is one. */
	struct socket_name name, peer_name;
	struct endpoint at, peer_at;
	/* A port or an abstract name makes it registered. A path gives it a file. */
	struct hash_link by_name;
	bool is_registered, chose_its_port;
	struct object *name_file;

	/* Of a listener: the connections that it has yet to accept. */
	struct list waiting;
	size_t waiting_count, backlog;
	struct link in_waiting;
	/* Its `connect` gave EINPROGRESS, and the next one tells how that went. */
	bool connects;
	bool has_urgent_byte;
	char urgent_byte;

	struct list datagrams;
	size_t datagram_count, datagram_bytes;
	/* A Unix datagram socket's peer, until that closes; and those whose peer this one is. */
	struct local *target;
	struct list senders;
	struct link in_senders;
};

static inline struct local *local_of(struct socket *socket)
{
	return OWNER(socket, struct local, end.socket);
}

static inline bool local_is_ip(const struct local *local)
{
	return local->end.socket.family != AF_UNIX;
}

/* local.c */

/* The caller gets the file's first reference. */
struct local *local_create(uint32_t family, uint32_t type);
/* Gives 0 for an address in memory, and LOCAL_MOVED once the OS has the socket instead. */
int64_t local_route(struct local *local, const struct socket_name *name, enum purpose purpose,
		    struct destination *destination);

/* local_names.c */

int64_t local_bind(struct socket *socket, const struct socket_name *name);
/* Gives an IP socket a port, unless it has one, from which to reach this peer. */
int64_t local_take_port(struct local *local, const struct endpoint *peer);
void local_unbind(struct local *local);
/* Who takes a connection or a datagram from this socket at that address, or the reason why none. */
int64_t local_find(const struct local *local, const struct socket_name *name,
		   const struct destination *destination, struct local **found);
/* Where what this socket sends to that peer comes from. */
struct endpoint local_source(const struct local *local, const struct endpoint *peer);
int64_t local_name(struct socket *socket, bool of_peer, struct socket_name *name);

/* local_options.c */

int64_t local_access_option(struct local *local, uint64_t option, bool sets,
			    struct mb_option_value *value);
uint32_t local_option(const struct local *local, enum mb_socket_option option);
/* Sets on a socket of another kind what the program has set so far. */
void local_repeat_options(struct socket *socket, const struct local_options *options);

/* local_streams.c and local_datagrams.c */

extern const struct socket_operations local_stream_operations, local_datagram_operations;
uint32_t local_stream_poll(struct local *local);
uint32_t local_datagram_poll(struct local *local);
void local_stream_close(struct local *local);
void local_datagram_close(struct local *local);

#endif
