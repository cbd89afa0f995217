/* Datagrams inside. UDP drops what has no room or no taker; a Unix sender waits, or is told. */
#include "events/waiting.h"
#include "handlers/local.h"
#include "memory/heap.h"

#define LARGEST_OVER_IPV4 65507
#define LARGEST_OVER_IPV6 65527
/* Linux's net.unix.max_dgram_qlen, as systemd sets it. */
#define MOST_QUEUED 512

struct datagram {
	struct link link;
	struct socket_name source;
	struct rights *rights;
	size_t size;
	char *bytes;
};

static struct datagram *first_of(const struct local *local)
{
	return OWNER(local->datagrams.first, struct datagram, link);
}

static bool is_full(const struct local *local)
{
	return local->datagram_count >= MOST_QUEUED ||
	       local->datagram_bytes + local->datagram_count * PIECE_OVERHEAD >=
		       local->end.receive_buffer;
}

static void deliver(struct local *to, const struct socket_name *source, const void *bytes,
		    size_t size, struct envelope *envelope)
{
	struct datagram *datagram = heap_allocate(sizeof(*datagram));

	*datagram =
		(struct datagram){ .source = *source, .rights = envelope->rights, .size = size };
	datagram->bytes = memcpy(heap_allocate(size), bytes, size);
	envelope->rights = NULL;
	list_append(&to->datagrams, &datagram->link);
	to->datagram_count++;
	to->datagram_bytes += size;
	file_notify(to->end.socket.file, READABLE);
}

static void drop_first(struct local *local)
{
	struct datagram *first = first_of(local);

	list_remove(&first->link);
	local->datagram_count--;
	local->datagram_bytes -= first->size;
	rights_free(first->rights);
	heap_free(first->bytes, first->size);
	heap_free(first, sizeof(*first));
	FOR_EACH (struct local, sender, &local->senders, in_senders)
		file_notify(sender->end.socket.file, WRITABLE);
}

static void disconnect(struct local *local)
{
	list_remove(&local->in_senders);
	local->target = NULL;
	local->peer_name.size = 0;
}

/* A client's port is the box's choice, so no route need name it for a server to answer there. */
static int64_t route(struct local *local, const struct socket_name *name, struct destination *peer)
{
	const int64_t error = local_route(local, name, TO_REACH, peer);
	struct local *client;

	if ((error == -EACCES || error == -ENETUNREACH) && local->stays && local_is_ip(local) &&
	    local_find(local, name, peer, &client) == 0 && client->chose_its_port)
		return 0;
	return error;
}

static int64_t datagram_connect(struct socket *socket, const struct socket_name *name)
{
	struct local *local = local_of(socket), *target = NULL;
	struct destination peer;

	if (name->size >= sizeof(name->family) && name->family == AF_UNSPEC) {
		disconnect(local);
		return 0;
	}
	int64_t error = route(local, name, &peer);

	if (error)
		return error == LOCAL_MOVED ? socket->operations->connect(socket, name) : error;
	error = local_is_ip(local) ? local_take_port(local, &peer.endpoint)
				   : local_find(local, name, &peer, &target);
	if (error)
		return error;
	disconnect(local);
	local->peer_at = peer.endpoint;
	local->peer_name = target ? target->name : name_from_endpoint(socket, &peer.endpoint);
	local->target = target;
	if (target)
		list_append(&target->senders, &local->in_senders);
	return 0;
}

static int64_t udp_send(struct local *local, const struct destination *peer, const void *bytes,
			size_t size, struct envelope *envelope)
{
	const struct endpoint *at = &peer->endpoint;
	struct local *taker;

	if (envelope->rights || at->port == 0)
		return -EINVAL;
	if (size > (endpoint_is_ipv4(at) ? LARGEST_OVER_IPV4 : LARGEST_OVER_IPV6))
		return -EMSGSIZE;
	const int64_t error = pair_take_error(&local->end) ?: local_take_port(local, at);

	if (error)
		return error;
	if (local_find(local, NULL, peer, &taker) == 0) {
		const struct endpoint source = local_source(local, at);
		const struct socket_name name = name_from_endpoint(&taker->end.socket, &source);

		if (!is_full(taker))
			deliver(taker, &name, bytes, size, envelope);
	} else if (local->peer_name.size && !memcmp(at, &local->peer_at, sizeof(*at))) {
		local->end.error = ECONNREFUSED;
		file_notify(local->end.socket.file, POLLERR);
	}
	return size;
}

static int64_t unix_send(struct local *local, const struct destination *peer, const void *bytes,
			 size_t size, struct envelope *envelope)
{
	struct local *taker = local->target;
	const int64_t error =
		envelope->name.size ? local_find(local, &envelope->name, peer, &taker) : 0;

	if (error || size > local->end.send_buffer - MESSAGE_HEADER)
		return error ?: -EMSGSIZE;
	if (!taker) {
		disconnect(local);
		return -ECONNREFUSED;
	}
	if (taker->target && taker->target != local)
		return -EPERM;
	if (taker->end.shut & NO_RECEIVING || is_full(taker))
		return taker->end.shut & NO_RECEIVING ? -EPIPE : -EAGAIN;
	deliver(taker, &local->name, bytes, size, envelope);
	return size;
}

static int64_t datagram_send(struct socket *socket, const void *bytes, size_t size,
			     struct envelope *envelope)
{
	struct local *local = local_of(socket);
	struct destination peer;

	if (envelope->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (!envelope->name.size && !local->peer_name.size)
		return local_is_ip(local) ? -EDESTADDRREQ : -ENOTCONN;
	peer.endpoint = local->peer_at;

	const int64_t error = envelope->name.size ? route(local, &envelope->name, &peer) : 0;

	if (error == LOCAL_MOVED)
		return socket->operations->send(socket, bytes, size, envelope);
	if (error || local->end.shut & NO_SENDING)
		return error ?: -EPIPE;
	return (local_is_ip(local) ? udp_send : unix_send)(local, &peer, bytes, size, envelope);
}

static int64_t datagram_receive(struct socket *socket, void *bytes, size_t size,
				struct envelope *envelope)
{
	struct local *local = local_of(socket);
	struct datagram *first = first_of(local);

	if (envelope->flags & MSG_OOB && !local_is_ip(local))
		return -EOPNOTSUPP;
	if (local->end.error || !first)
		return pair_take_error(&local->end) ?: -EAGAIN;
	size = min(size, first->size);
	memcpy(bytes, first->bytes, size);
	envelope->name = first->source;
	envelope->whole_size = first->size;
	if (envelope->flags & MSG_PEEK)
		return size;
	envelope->rights = first->rights;
	first->rights = NULL;
	drop_first(local);
	return size;
}

static int64_t datagram_control(struct socket *socket, enum mb_socket_operation operation,
				uint64_t argument, struct mb_option_value *value)
{
	struct local *local = local_of(socket);

	if (operation == MB_SOCKET_OPERATION_GET || operation == MB_SOCKET_OPERATION_SET)
		return local_access_option(local, argument, operation == MB_SOCKET_OPERATION_SET,
					   value);
	const int64_t error = pair_control(socket, operation, argument, value);

	if (operation == MB_SOCKET_OPERATION_UNREAD && first_of(local))
		value->words[0] = first_of(local)->size;
	/* As on Linux, it has taken effect all the same. */
	if (!error && operation == MB_SOCKET_OPERATION_SHUTDOWN && local_is_ip(local))
		return local->peer_name.size ? 0 : -ENOTCONN;
	return error;
}

const struct socket_operations local_datagram_operations = {
	.bind = local_bind,
	.listen = socket_listen_refused,
	.accept = socket_accept_refused,
	.connect = datagram_connect,
	.send = datagram_send,
	.receive = datagram_receive,
	.name = local_name,
	.control = datagram_control,
};

uint32_t local_datagram_poll(struct local *local)
{
	const uint32_t ready = pair_poll(local->end.socket.file) | (first_of(local) ? READABLE : 0);

	return local->target && is_full(local->target) ? ready & ~(WRITABLE | POLLWRBAND) : ready;
}

void local_datagram_close(struct local *local)
{
	disconnect(local);
	FOR_EACH (struct local, sender, &local->senders, in_senders) {
		list_remove(&sender->in_senders);
		sender->target = NULL;
		file_notify(sender->end.socket.file, WRITABLE);
	}
	while (first_of(local))
		drop_first(local);
}
