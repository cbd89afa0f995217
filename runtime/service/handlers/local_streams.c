/* Connections inside: TCP, and Unix streams and sequenced packets. `connect` makes both ends. */
#include "events/waiting.h"
#include "handlers/local.h"
#include "handlers/methods.h"

/* Linux's net.core.somaxconn. */
#define MOST_WAITING 4096

static int64_t stream_listen(struct socket *socket, int backlog)
{
	struct local *local = local_of(socket);

	if (local->peer_name.size || (!local->name.size && !local_is_ip(local)))
		return -EINVAL;
	if (!local->name.size) {
		const struct socket_name any = name_of_nobody(socket);
		const int64_t error = local_bind(socket, &any);

		return error ?: socket->operations->listen(socket, backlog);
	}
	/* TCP's clients would only wait and try again, which nobody inside could tell from this. */
	local->backlog =
		local_is_ip(local) ? MOST_WAITING : min((unsigned int)backlog, MOST_WAITING);
	return 0;
}

static struct local *take_waiting(struct local *listener)
{
	struct local *first = OWNER(listener->waiting.first, struct local, in_waiting);

	list_remove(&first->in_waiting);
	listener->waiting_count--;
	return first;
}

static int64_t stream_accept(struct socket *socket, struct file **accepted,
			     struct socket_name *peer)
{
	struct local *listener = local_of(socket);

	if (!socket->listens || listener->waiting_count == 0)
		return socket->listens && !(listener->end.shut & NO_RECEIVING) ? -EAGAIN : -EINVAL;
	const struct local *server = take_waiting(listener);

	*accepted = server->end.socket.file;
	*peer = server->peer_name;
	return 0;
}

static void join(struct local *client, struct local *listener, const struct endpoint *at)
{
	struct socket *socket = &client->end.socket;
	struct local *server = local_create(listener->end.socket.family, socket->type);

	server->stays = true;
	server->options = listener->options;
	client->end.peer = &server->end;
	server->end.peer = &client->end;
	if (local_is_ip(client)) {
		const struct endpoint source = local_source(client, at);

		client->name = name_from_endpoint(socket, &source);
		client->peer_name = name_from_endpoint(socket, at);
		server->name = name_from_endpoint(&server->end.socket, at);
		server->peer_name = name_from_endpoint(&server->end.socket, &source);
	} else {
		client->peer_name = server->name = listener->name;
		local_name(socket, false, &server->peer_name);
	}
	list_append(&listener->waiting, &server->in_waiting);
	listener->waiting_count++;
	file_notify(listener->end.socket.file, READABLE);
	file_notify(socket->file, WRITABLE);
}

/* The method may block, and another thread may use the socket meanwhile. */
static int64_t connect_to_methods(struct local *local, const struct endpoint *peer)
{
	struct socket *socket = &local->end.socket;
	struct file *served;
	const int64_t error = methods_dial(peer, &served);

	if (error)
		return error;
	if (socket->operations != &local_stream_operations || local->stays) {
		file_release(served);
		return -EISCONN;
	}
	methods_take_over(socket, sizeof(*local), served, peer);
	return 0;
}

/* As on Linux, TCP never tells a socket that does not block at once how it went. */
static int64_t tell(struct local *local, int64_t error)
{
	if (!local_is_ip(local) || !(local->end.socket.file->flags & O_NONBLOCK) ||
	    (error && error != -ECONNREFUSED))
		return error;
	local->connects = true;
	local->end.error = (int)-error;
	if (error)
		pair_shut(&local->end, NO_RECEIVING | NO_SENDING);
	return -EINPROGRESS;
}

static int64_t finish_connecting(struct local *local)
{
	local->connects = false;
	if (local->peer_name.size)
		return 0;
	local->end.shut = 0;
	return pair_take_error(&local->end) ?: -ECONNABORTED;
}

static int64_t stream_connect(struct socket *socket, const struct socket_name *name)
{
	struct local *local = local_of(socket), *listener;
	struct destination peer = { .handler = MB_HANDLER_REFUSE };

	if (local->connects)
		return finish_connecting(local);
	if (local->peer_name.size || socket->listens)
		return socket->listens && !local_is_ip(local) ? -EINVAL : -EISCONN;
	if (name->size >= sizeof(name->family) && name->family == AF_UNSPEC)
		return local_is_ip(local) ? 0 : -EINVAL;
	int64_t error = local_route(local, name, TO_REACH, &peer);

	if (peer.handler == MB_HANDLER_METHODS && local_is_ip(local) && !local->stays)
		return connect_to_methods(local, &peer.endpoint);
	if (error)
		return error == LOCAL_MOVED ? socket->operations->connect(socket, name) : error;
	error = local_find(local, name, &peer, &listener);
	if (!error && (!listener->end.socket.listens || listener->end.shut & NO_RECEIVING))
		error = -ECONNREFUSED;
	if (!error && listener->waiting_count > listener->backlog)
		error = -EAGAIN;
	if (!error && local_is_ip(local))
		error = local_take_port(local, &peer.endpoint);
	if (!error)
		join(local, listener, &peer.endpoint);
	return tell(local, error);
}

/* The last byte goes ahead of the stream, once all the others are in it. */
static int64_t send_urgent(struct local *local, const char *bytes, size_t size)
{
	struct local *peer = local_of(&local->end.peer->socket);

	if (size > 1 || local_option(peer, MB_SOCKET_OPTION_SO_OOBINLINE))
		return pair_send(&local->end.socket, bytes, max(size - 1, 1),
				 &(struct envelope){ 0 });
	peer->urgent_byte = *bytes;
	peer->has_urgent_byte = true;
	file_notify(peer->end.socket.file, POLLPRI);
	return 1;
}

static int64_t tcp_send(struct local *local, const void *bytes, size_t size,
			const struct envelope *envelope)
{
	struct end *end = &local->end;

	if (envelope->rights || envelope->flags & MSG_FASTOPEN)
		return envelope->rights ? -EINVAL : -EOPNOTSUPP;
	if (end->error || !local->peer_name.size || end->shut & NO_SENDING)
		return pair_take_error(end) ?: -EPIPE;
	if (size == 0)
		return 0;
	/* The first bytes to a peer that has closed are taken, and answered with a reset. */
	if (!end->peer) {
		end->error = EPIPE;
		pair_shut(end, NO_RECEIVING | NO_SENDING);
		return size;
	}
	if (envelope->flags & MSG_OOB)
		return send_urgent(local, bytes, size);
	return pair_send(&end->socket, bytes, size, &(struct envelope){ 0 });
}

static int64_t stream_send(struct socket *socket, const void *bytes, size_t size,
			   struct envelope *envelope)
{
	struct local *local = local_of(socket);

	if (local_is_ip(local))
		return tcp_send(local, bytes, size, envelope);
	if (local->peer_name.size)
		return pair_send(socket, bytes, size, envelope);
	return envelope->name.size && socket->type == SOCK_STREAM ? -EOPNOTSUPP : -ENOTCONN;
}

static int64_t receive_urgent(struct local *local, char *bytes, size_t size, uint32_t flags)
{
	if (!local->has_urgent_byte)
		return -EINVAL;
	local->has_urgent_byte = flags & MSG_PEEK;
	memcpy(bytes, &local->urgent_byte, min(size, 1));
	return min(size, 1);
}

static int64_t stream_receive(struct socket *socket, void *bytes, size_t size,
			      struct envelope *envelope)
{
	struct local *local = local_of(socket);
	const bool is_unix_stream = socket->type == SOCK_STREAM && !local_is_ip(local);

	if (!local->peer_name.size)
		return pair_take_error(&local->end) ?: is_unix_stream ? -EINVAL : -ENOTCONN;
	if (local_is_ip(local) && envelope->flags & MSG_OOB)
		return receive_urgent(local, bytes, size, envelope->flags);
	/* The peer had closed in good order before the reset. */
	if (local->end.error == EPIPE && local->end.unread.count == 0)
		return 0;
	if (!local_is_ip(local) && local->peer_name.size > sizeof(local->peer_name.family))
		envelope->name = local->peer_name;
	return pair_receive(socket, bytes, size, envelope);
}

static int64_t tcp_shut_down(struct local *local, uint64_t how)
{
	struct end *end = &local->end;

	if (how > SHUT_RDWR)
		return -EINVAL;
	if (!end->socket.listens &&
	    (!local->peer_name.size || (!end->peer && end->shut & NO_SENDING)))
		return -ENOTCONN;
	pair_shut(end, how + 1);
	if (end->peer && how != SHUT_RD)
		pair_shut(end->peer, NO_RECEIVING);
	return 0;
}

static int64_t stream_control(struct socket *socket, enum mb_socket_operation operation,
			      uint64_t argument, struct mb_option_value *value)
{
	struct local *local = local_of(socket);

	if (operation == MB_SOCKET_OPERATION_GET || operation == MB_SOCKET_OPERATION_SET)
		return local_access_option(local, argument, operation == MB_SOCKET_OPERATION_SET,
					   value);
	if (operation == MB_SOCKET_OPERATION_SHUTDOWN && local_is_ip(local))
		return tcp_shut_down(local, argument);
	if (operation == MB_SOCKET_OPERATION_UNREAD && socket->listens)
		return -EINVAL;
	return pair_control(socket, operation, argument, value);
}

const struct socket_operations local_stream_operations = {
	.bind = local_bind,
	.listen = stream_listen,
	.accept = stream_accept,
	.connect = stream_connect,
	.send = stream_send,
	.receive = stream_receive,
	.name = local_name,
	.control = stream_control,
};

uint32_t local_stream_poll(struct local *local)
{
	const uint32_t ready =
		pair_poll(local->end.socket.file) | (local->peer_name.size ? 0 : POLLHUP);

	if (local->end.socket.listens)
		return (local->waiting_count ? READABLE : 0) |
		       (local->end.shut & NO_RECEIVING ? POLLHUP : 0);
	if (!local_is_ip(local))
		return ready;
	return (ready & ~POLLWRBAND) | (local->has_urgent_byte ? POLLPRI : 0);
}

static void tcp_hang_up(struct local *local)
{
	const struct mb_option_value *linger = &local->end.socket.linger;
	struct end *peer = local->end.peer;
	const bool resets =
		peer->error || local->end.unread.count || (linger->words[0] && !linger->words[1]);

	peer->peer = local->end.peer = NULL;
	peer->error = resets ? ECONNRESET : 0;
	pair_shut(peer, NO_RECEIVING | (resets ? NO_SENDING : 0));
}

// NOLINTNEXTLINE(misc-no-recursion): a connection that waits is no listener
void local_stream_close(struct local *local)
{
	while (local->waiting_count > 0) {
		struct end *unaccepted = &take_waiting(local)->end;

		if (unaccepted->peer)
			unaccepted->peer->error = ECONNRESET;
		file_release(unaccepted->socket.file);
	}
	if (local_is_ip(local) && local->end.peer)
		tcp_hang_up(local);
	pair_leave(&local->end);
}
