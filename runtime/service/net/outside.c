/* The sockets that the OS serves. The broker applies the grants. */
#include "core/os.h"
#include "events/waiting.h"
#include "files/descriptors.h"
#include "files/inside.h"
#include "memory/heap.h"
#include "net/addresses.h"
#include "net/receive_ahead.h"

struct outside_socket {
	struct socket socket;
	size_t record_size;
	uint32_t handle;
	/* The broker reaches a Unix socket by another path, so the program's own are kept. */
	struct socket_name own_path, peer_path;
};

static struct outside_socket *outside(const struct socket *socket)
{
	return OWNER((void *)socket, struct outside_socket, socket);
}

static struct file *adopt(uint32_t handle, uint32_t family, uint32_t type);

/* Every address on its way to the OS passes here. */
static int64_t find_outside(const struct socket *socket, const struct socket_name *name,
			    enum purpose purpose, struct destination *destination)
{
	const int64_t error = destination_of(socket, name, purpose, destination);

	if (error || destination->handler == MB_HANDLER_OS)
		return error;
	return destination_refusal(destination, purpose);
}

/* What the socket was ready for no longer holds. */
static void note_new_state(struct socket *socket)
{
	file_notify(socket->file, READABLE | WRITABLE | POLLRDHUP | UNASKED);
}

static int64_t outside_bind(struct socket *socket, const struct socket_name *name)
{
	struct destination own;
	int64_t error = find_outside(socket, name, TO_BIND, &own);

	if (!error && name->family != socket->family)
		error = socket->family == AF_UNIX ? -EINVAL : -EAFNOSUPPORT;
	error = error ?: os_bind(outside(socket)->handle, TO(own), 0777 & ~creation_mask);
	if (!error && socket->family == AF_UNIX)
		outside(socket)->own_path = unix_name_tidied(name);
	return error;
}

static int64_t outside_listen(struct socket *socket, int backlog)
{
	const int64_t error = os_listen(outside(socket)->handle, backlog);

	if (!error)
		note_new_state(socket);
	return error;
}

static int64_t outside_accept(struct socket *socket, struct file **accepted,
			      struct socket_name *peer)
{
	struct mb_address address;
	const int64_t handle = os_accept(outside(socket)->handle, &address);

	file_notify(socket->file, READABLE);
	if (handle < 0)
		return handle;
	*peer = name_from_os(socket, &address, MB_OS_ACCEPT);
	*accepted = adopt(handle, socket->family, socket->type);
	outside((*accepted)->object)->own_path = outside(socket)->own_path;
	return 0;
}

static int64_t outside_connect(struct socket *socket, const struct socket_name *name)
{
	struct destination peer;
	int64_t error = find_outside(socket, name, TO_REACH, &peer);

	if (socket->family == AF_UNIX && name->family == AF_UNSPEC && socket->type != SOCK_DGRAM)
		error = -EINVAL;
	error = error ?: os_connect(outside(socket)->handle, TO(peer));
	if (!error && name->family == AF_UNSPEC)
		receive_ahead_drop(socket);
	if (!error && name->family == AF_UNIX)
		outside(socket)->peer_path = unix_name_tidied(name);
	if (!error || error == -EINPROGRESS)
		note_new_state(socket);
	return error;
}

static int64_t outside_send(struct socket *socket, const void *bytes, size_t size,
			    struct envelope *envelope)
{
	const struct socket_name *name = &envelope->name;
	struct destination peer;
	int64_t error = 0;

	if (envelope->rights || envelope->flags & MSG_FASTOPEN)
		return envelope->rights && socket->family != AF_UNIX ? -EINVAL : -EOPNOTSUPP;
	peer.address = (struct mb_address){ 0 };
	peer.path_size = 0;
	if (name->size && socket->type == SOCK_DGRAM)
		error = find_outside(socket, name, TO_REACH, &peer);
	else if (name->size && socket->type == SOCK_STREAM && socket->family == AF_UNIX)
		error = -EISCONN;
	return error
		       ?: os_send(outside(socket)->handle, bytes, size, TO(peer),
				  envelope->flags & (MSG_OOB | MSG_MORE));
}

static int64_t receive_from_os(struct socket *socket, void *bytes, size_t size,
			       struct envelope *envelope)
{
	struct mb_received received;
	const int64_t count = os_receive(outside(socket)->handle, bytes, size,
					 envelope->flags & (MSG_OOB | MSG_PEEK), &received);

	if (count < 0)
		return count;
	if (count != (int64_t)min(received.whole_size, size))
		end_box(MB_ENDING_BAD_CONTENTS, MB_OS_RECEIVE);
	envelope->name = name_from_os(socket, &received.source, MB_OS_RECEIVE);
	if (envelope->name.size && outside(socket)->peer_path.size)
		envelope->name = outside(socket)->peer_path;
	/* A stream has no messages to cut, so no call on one may return more than it asked for. */
	envelope->whole_size = socket->type == SOCK_STREAM ? (uint64_t)count : received.whole_size;
	return count;
}

static int64_t outside_receive(struct socket *socket, void *bytes, size_t size,
			       struct envelope *envelope)
{
	if (socket->type != SOCK_STREAM || socket->family == AF_UNIX)
		return receive_from_os(socket, bytes, size, envelope);

	const int64_t count = receive_ahead(socket, bytes, size, envelope, receive_from_os);

	envelope->name.size = 0;
	envelope->whole_size = count < 0 ? 0 : count;
	return count;
}

static int64_t outside_name(struct socket *socket, bool of_peer, struct socket_name *name)
{
	const struct outside_socket *own = outside(socket);
	const struct socket_name *kept = of_peer ? &own->peer_path : &own->own_path;
	struct mb_address address;
	const int64_t error = os_socket_control(
		own->handle, of_peer ? MB_SOCKET_OPERATION_PEER : MB_SOCKET_OPERATION_NAME, 0,
		&(struct mb_option_value){ 0 }, &address);

	if (!error)
		*name = kept->size ? *kept : name_from_os(socket, &address, MB_OS_SOCKET_CONTROL);
	return error;
}

static int64_t outside_control(struct socket *socket, enum mb_socket_operation operation,
			       uint64_t argument, struct mb_option_value *value)
{
	struct mb_address unused;

	if (operation == MB_SOCKET_OPERATION_ERROR)
		file_notify(socket->file, POLLERR);

	const int64_t error =
		os_socket_control(outside(socket)->handle, operation, argument, value, &unused);

	if (!error && operation == MB_SOCKET_OPERATION_UNREAD)
		value->words[0] = min(value->words[0], INT32_MAX) + receive_ahead_held(socket);
	return error;
}

static const struct socket_operations outside_operations = {
	.bind = outside_bind,
	.listen = outside_listen,
	.accept = outside_accept,
	.connect = outside_connect,
	.send = outside_send,
	.receive = outside_receive,
	.name = outside_name,
	.control = outside_control,
};

static void outside_watch(const struct file *file, struct mb_wait_item *item)
{
	item->handle = outside(file->object)->handle;
}

static int64_t outside_close(struct file *file)
{
	const int64_t error = os_close(outside(file->object)->handle);

	receive_ahead_drop(file->object);
	heap_free(file->object, outside(file->object)->record_size);
	return error;
}

static const struct file_operations file_operations = {
	SOCKET_FILE_OPERATIONS,
	.watch = outside_watch,
	.close = outside_close,
};

static struct file *adopt(uint32_t handle, uint32_t family, uint32_t type)
{
	struct outside_socket *made = heap_allocate(sizeof(*made));
	struct file *file =
		inside_create(INSIDE_SOCKET, inside_new_inode(), &file_operations, made);

	made->socket = (struct socket){
		.operations = &outside_operations, .file = file, .family = family, .type = type
	};
	made->record_size = sizeof(*made);
	made->handle = handle;
	return file;
}

int64_t outside_socket_create(uint32_t family, uint32_t type, struct file **file)
{
	const int64_t handle = os_socket(family, type);

	if (handle < 0)
		return handle;
	*file = adopt(handle, family, type);
	return 0;
}

int64_t outside_socket_take_over(struct socket *socket, size_t record_size)
{
	const int64_t handle = os_socket(socket->family, socket->type);

	if (handle < 0)
		return handle;
	require(record_size >= sizeof(struct outside_socket));
	*outside(socket) = (struct outside_socket){ *socket, record_size, .handle = handle };
	socket->operations = &outside_operations;
	socket->file->operations = &file_operations;
	note_new_state(socket);
	return 0;
}
