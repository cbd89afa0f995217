/* One end of a connection whose other end is the program's too. */
#ifndef SERVICE_PAIR_H
#define SERVICE_PAIR_H

#include "events/chunks.h"
#include "net/socket.h"

/* Linux charges a sender for each piece's bookkeeping too. */
#define PIECE_OVERHEAD 767
#define MESSAGE_HEADER 32

/* `shutdown`'s argument, plus one. */
#define NO_RECEIVING 1
#define NO_SENDING 2

struct end {
	struct socket socket;
	/* NULL once that is closed. */
	struct end *peer;
	struct chunks unread;
	uint32_t shut;
	/* For SO_ERROR, or the next call. */
	int error;
	/* A datagram socket is told once that its peer has gone. */
	bool told;
	uint32_t send_buffer, receive_buffer;
	/* Bit n is the option that SOL_SOCKET numbers n, of those that change nothing here. */
	uint32_t switches;
};

/* It has no peer yet. */
struct end pair_end(struct socket socket);
/* Tells the peer, and drops what is unread. */
void pair_leave(struct end *end);
void pair_shut(struct end *end, uint32_t ways);
int64_t pair_take_error(struct end *end);
int64_t pair_access_option(struct end *end, uint64_t option, bool sets, uint32_t *words);

/* The operations, of a socket or a file whose record starts with an end. */
int64_t pair_send(struct socket *socket, const void *bytes, size_t size, struct envelope *envelope);
int64_t pair_receive(struct socket *socket, void *bytes, size_t size, struct envelope *envelope);
int64_t pair_control(struct socket *socket, enum mb_socket_operation operation, uint64_t argument,
		     struct mb_option_value *value);
uint32_t pair_poll(struct file *file);

#endif
