/* Socket pairs. Both ends are the program's, so nothing that they carry leaves the MIEE. */
#include "net/pair.h"

#include "events/waiting.h"
#include "files/inside.h"
#include "memory/heap.h"
#include "net/addresses.h"
#include "threads/thread.h"

/* Linux's usual figures. */
#define USUAL_BUFFER 212992
#define LEAST_SEND_BUFFER 4608
#define LEAST_RECEIVE_BUFFER 2304
#define LARGEST_PIECE 36544

static struct end *end_of(struct socket *socket)
{
	return OWNER(socket, struct end, socket);
}

int64_t pair_take_error(struct end *end)
{
	const int error = end->error;

	end->error = 0;
	return -error;
}

static size_t buffer_used(const struct end *end)
{
	return end->peer ? end->peer->unread.size + end->peer->unread.count * PIECE_OVERHEAD : 0;
}

static bool is_writable(const struct end *end)
{
	return 4 * buffer_used(end) <= end->send_buffer;
}

static int64_t check_send(struct end *end, size_t size, const struct envelope *envelope)
{
	const uint32_t type = end->socket.type;

	if (envelope->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (envelope->name.size && type != SOCK_SEQPACKET)
		return -EISCONN;
	if (type != SOCK_STREAM && size > end->send_buffer - MESSAGE_HEADER)
		return -EMSGSIZE;
	if (type == SOCK_SEQPACKET && end->error)
		return pair_take_error(end);
	if (end->shut & NO_SENDING ||
	    (end->socket.family == AF_UNIX && end->peer && end->peer->shut & NO_RECEIVING))
		return -EPIPE;
	if (end->peer)
		return 0;
	if (end->told)
		return -ENOTCONN;
	end->told = true;
	return -ECONNREFUSED;
}

int64_t pair_send(struct socket *socket, const void *bytes, size_t size, struct envelope *envelope)
{
	struct end *end = end_of(socket);
	const bool is_stream = socket->type == SOCK_STREAM;
	const int64_t error = check_send(end, size, envelope);

	if (error || (is_stream && size == 0))
		return error;
	if (buffer_used(end) >= end->send_buffer)
		return -EAGAIN;
	if (is_stream)
		size = min(size, min(end->send_buffer / 2, LARGEST_PIECE));
	chunks_add(&end->peer->unread, size, !is_stream)->rights = envelope->rights;
	envelope->rights = NULL;
	chunks_put(&end->peer->unread, bytes, size);
	file_notify(end->peer->socket.file, READABLE);
	return size;
}

int64_t pair_receive(struct socket *socket, void *bytes, size_t size, struct envelope *envelope)
{
	struct end *end = end_of(socket);
	struct chunk *first = chunks_first(&end->unread);

	if (envelope->flags & MSG_OOB)
		return socket->type == SOCK_STREAM ? -EINVAL : -EOPNOTSUPP;
	if (end->error && (!first || socket->type != SOCK_STREAM))
		return pair_take_error(end);
	if (!first)
		return end->shut & NO_RECEIVING && socket->type != SOCK_DGRAM ? 0 : -EAGAIN;
	size = chunks_peek(&end->unread, bytes, size);
	envelope->whole_size = first->is_message ? first->end : size;
	if (envelope->flags & MSG_PEEK)
		return size;
	envelope->rights = first->rights;
	first->rights = NULL;
	chunks_drop(&end->unread, size);
	if (end->peer && is_writable(end->peer))
		file_notify(end->peer->socket.file, WRITABLE);
	return size;
}

void pair_shut(struct end *end, uint32_t ways)
{
	end->shut |= ways;
	file_notify(end->socket.file, READABLE | WRITABLE | POLLRDHUP | UNASKED);
}

static int64_t shut_down(struct end *end, uint64_t how)
{
	const uint32_t ways = how + 1;

	if (how > SHUT_RDWR)
		return -EINVAL;
	pair_shut(end, ways);
	if (end->peer && end->socket.type != SOCK_DGRAM)
		pair_shut(end->peer, (ways & NO_RECEIVING ? NO_SENDING : 0) |
					     (ways & NO_SENDING ? NO_RECEIVING : 0));
	return 0;
}

static void access_buffer(uint32_t *size, uint32_t least, bool sets, uint32_t *value)
{
	if (sets)
		*size = max(2 * min(*value, USUAL_BUFFER), least);
	*value = *size;
}

int64_t pair_access_option(struct end *end, uint64_t option, bool sets, uint32_t *words)
{
	const uint32_t bit = 1U << (option & 31);

	switch (option) {
	case MB_SOCKET_OPTION_SO_SNDBUF:
		access_buffer(&end->send_buffer, LEAST_SEND_BUFFER, sets, words);
		return 0;
	case MB_SOCKET_OPTION_SO_RCVBUF:
		access_buffer(&end->receive_buffer, LEAST_RECEIVE_BUFFER, sets, words);
		return 0;
	case MB_SOCKET_OPTION_SO_PEERCRED:
		words[0] = PROCESS_ID;
		words[1] = inherited.euid;
		words[2] = inherited.egid;
		return sets ? -ENOPROTOOPT : 0;
	case MB_SOCKET_OPTION_SO_REUSEADDR:
	case MB_SOCKET_OPTION_SO_BROADCAST:
	case MB_SOCKET_OPTION_SO_KEEPALIVE:
	case MB_SOCKET_OPTION_SO_OOBINLINE:
	case MB_SOCKET_OPTION_SO_LINGER:
		if (sets)
			end->switches = words[0] ? end->switches | bit : end->switches & ~bit;
		words[0] = (end->switches & bit) != 0;
		return 0;
	default:
		return option >> MB_OPTION_LEVEL_SHIFT == SOL_SOCKET ? -ENOPROTOOPT : -EOPNOTSUPP;
	}
}

int64_t pair_control(struct socket *socket, enum mb_socket_operation operation, uint64_t argument,
		     struct mb_option_value *value)
{
	struct end *end = end_of(socket);
	const struct chunk *first = chunks_first(&end->unread);

	switch (operation) {
	case MB_SOCKET_OPERATION_SHUTDOWN:
		return shut_down(end, argument);
	case MB_SOCKET_OPERATION_ERROR:
		return pair_take_error(end);
	case MB_SOCKET_OPERATION_UNREAD:
		value->words[0] =
			first && socket->type == SOCK_DGRAM ? first->end : end->unread.size;
		return 0;
	default:
		return pair_access_option(end, argument, operation == MB_SOCKET_OPERATION_SET,
					  value->words);
	}
}

static int64_t pair_name(struct socket *socket, bool of_peer, struct socket_name *name)
{
	(void)of_peer;
	*name = name_of_nobody(socket);
	return 0;
}

static const struct socket_operations pair_operations = {
	.bind = socket_bind_refused,
	.listen = socket_listen_refused,
	.accept = socket_accept_refused,
	.connect = socket_connect_refused,
	.send = pair_send,
	.receive = pair_receive,
	.name = pair_name,
	.control = pair_control,
};

uint32_t pair_poll(struct file *file)
{
	const struct end *end = file->object;

	return (end->error ? POLLERR : 0) | (end->unread.count ? READABLE : 0) |
	       (end->shut & NO_RECEIVING ? READABLE | POLLRDHUP : 0) |
	       (end->shut == (NO_RECEIVING | NO_SENDING) ? POLLHUP : 0) |
	       (is_writable(end) ? WRITABLE | POLLWRBAND : 0);
}

void pair_leave(struct end *end)
{
	struct end *peer = end->peer;
	const bool is_connection = end->socket.type != SOCK_DGRAM;

	if (peer) {
		peer->peer = NULL;
		if (is_connection && end->unread.count)
			peer->error = ECONNRESET;
		pair_shut(peer, is_connection ? NO_RECEIVING | NO_SENDING : 0);
	}
	FOR_EACH (struct chunk, chunk, &end->unread.list, link)
		rights_free(chunk->rights);
	chunks_clear(&end->unread);
}

static int64_t pair_close(struct file *file)
{
	pair_leave(file->object);
	heap_free(file->object, sizeof(struct end));
	return 0;
}

static const struct file_operations file_operations = {
	SOCKET_FILE_OPERATIONS,
	.poll = pair_poll,
	.close = pair_close,
};

struct end pair_end(struct socket socket)
{
	return (struct end){ socket, .send_buffer = USUAL_BUFFER, .receive_buffer = USUAL_BUFFER };
}

void socket_pair_create(uint32_t type, struct file *files[2])
{
	struct end *ends[] = { heap_allocate(sizeof(struct end)),
			       heap_allocate(sizeof(struct end)) };

	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		files[i] =
			inside_create(INSIDE_SOCKET, inside_new_inode(), &file_operations, ends[i]);
		*ends[i] = pair_end(
			(struct socket){ &pair_operations, files[i], AF_UNIX, .type = type });
		ends[i]->peer = ends[1 - i];
	}
}
