/* A connection to an address that is routed to methods: a socket over one of their files. */
#include "files/inside.h"
#include "handlers/methods.h"
#include "memory/heap.h"
#include "net/addresses.h"

#define LONGEST_NAME sizeof("[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff]:65535")

struct connection {
	struct socket socket;
	size_t record_size;
	struct file *served;
	/* Passes that file's notifications on. */
	struct watcher watcher;
	struct endpoint peer;
	bool sends_no_more;
};

static struct connection *connection_of(struct socket *socket)
{
	return OWNER(socket, struct connection, socket);
}

static size_t put_host(char *text, const struct endpoint *peer)
{
	size_t size = 0;

	if (endpoint_is_ipv4(peer)) {
		for (size_t i = ENDPOINT_IPV4_AT; i < sizeof(peer->host); i++) {
			size += text_put(text + size, size ? "." : "");
			size += text_put_number(text + size, peer->host[i]);
		}
		return size;
	}
	for (size_t i = 0; i < sizeof(peer->host); i += 2) {
		size += text_put(text + size, size ? ":" : "[");
		size += text_put_hex(text + size, peer->host[i] << 8 | peer->host[i + 1], 1);
	}
	return size + text_put(text + size, "]");
}

int64_t methods_dial(const struct endpoint *peer, struct file **connection)
{
	char name[LONGEST_NAME];
	size_t size = put_host(name, peer);

	size += text_put(name + size, ":");
	size += text_put_number(name + size, peer->port);

	const int64_t error = methods_open(name, size, O_RDWR, connection);

	/* To the caller of `connect`, these would mean to wait. */
	if (error == -EAGAIN || error == -EINPROGRESS || error == -EALREADY)
		return -ECONNREFUSED;
	return error;
}

static int64_t connection_send(struct socket *socket, const void *bytes, size_t size,
			       struct envelope *envelope)
{
	struct connection *connection = connection_of(socket);

	if (envelope->rights || envelope->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (connection->sends_no_more)
		return -EPIPE;
	return connection->served->operations->write(connection->served, bytes, size, MB_NO_OFFSET);
}

static int64_t connection_receive(struct socket *socket, void *bytes, size_t size,
				  struct envelope *envelope)
{
	struct file *served = connection_of(socket)->served;

	if (envelope->flags & (MSG_OOB | MSG_PEEK))
		return -EOPNOTSUPP;
	return served->operations->read(served, bytes, size, MB_NO_OFFSET);
}

static int64_t connection_name(struct socket *socket, bool of_peer, struct socket_name *name)
{
	struct endpoint endpoint = connection_of(socket)->peer;

	endpoint.port = of_peer ? endpoint.port : 0;
	*name = name_from_endpoint(socket, &endpoint);
	return 0;
}

/* Options are taken, and change nothing. */
static int64_t connection_control(struct socket *socket, enum mb_socket_operation operation,
				  uint64_t argument, struct mb_option_value *value)
{
	*value = (struct mb_option_value){ 0 };
	if (operation != MB_SOCKET_OPERATION_SHUTDOWN)
		return 0;
	if (argument > SHUT_RDWR)
		return -EINVAL;
	connection_of(socket)->sends_no_more |= argument != SHUT_RD;
	return 0;
}

static const struct socket_operations socket_operations = {
	.bind = socket_bind_refused,
	.listen = socket_listen_refused,
	.accept = socket_accept_refused,
	.connect = socket_connect_refused,
	.send = connection_send,
	.receive = connection_receive,
	.name = connection_name,
	.control = connection_control,
};

static uint32_t connection_poll(struct file *file)
{
	struct file *served = connection_of(file->object)->served;

	return served->operations->poll(served);
}

static int64_t connection_close(struct file *file)
{
	struct connection *connection = file->object;

	list_remove(&connection->watcher.link);
	file_release(connection->served);
	heap_free(connection, connection->record_size);
	return 0;
}

static const struct file_operations file_operations = {
	SOCKET_FILE_OPERATIONS,
	.poll = connection_poll,
	.runs_the_program = true,
	.close = connection_close,
};

static void pass_on(struct watcher *watcher, uint32_t events)
{
	file_notify(OWNER(watcher, struct connection, watcher)->socket.file, events);
}

void methods_take_over(struct socket *socket, size_t record_size, struct file *served,
		       const struct endpoint *peer)
{
	struct connection *connection = connection_of(socket);

	require(record_size >= sizeof(*connection));
	*connection = (struct connection){
		*socket, record_size, served, { .notify = pass_on }, .peer = *peer
	};
	list_append(&served->watchers, &connection->watcher.link);
	socket->operations = &socket_operations;
	socket->file->operations = &file_operations;
	file_notify(socket->file, connection_poll(socket->file));
}
