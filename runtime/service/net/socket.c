/* Sending and receiving on any socket, with as much waiting as that takes. */
#include "net/socket.h"

#include "events/waiting.h"
#include "files/descriptors.h"
#include "memory/heap.h"
#include "memory/user.h"
#include "signals/signals.h"
#include "threads/block.h"

#define PAUSE (2 * MILLISECOND)

int64_t socket_find(int fd, struct socket **socket)
{
	const struct file *file = descriptor_file(fd);

	if (!file || file->operations->transfer != socket_file_transfer)
		return file ? -ENOTSOCK : -EBADF;
	*socket = file->object;
	return 0;
}

bool socket_can_hold_rights(const struct file *file)
{
	return file->operations->transfer == socket_file_transfer && !file->operations->watch &&
	       ((const struct socket *)file->object)->family == AF_UNIX;
}

uint64_t socket_deadline(uint64_t timeout)
{
	return timeout ? time_after(timeout) : NEVER;
}

int64_t socket_wait(struct socket *socket, uint32_t events, uint64_t deadline)
{
	const uint64_t wake = events ? deadline : min(deadline, time_after(PAUSE));

	if (socket->file->flags & O_NONBLOCK || deadline <= time_last_read())
		return -EAGAIN;

	const int64_t error =
		events ? wait_for_change(socket->file, events, wake) : block(NULL, 0, wake);

	if (error == -ETIMEDOUT)
		return wake == deadline ? -EAGAIN : 0;
	/* As on Linux, a call with a time-out is never restarted. */
	return error == -EINTR && deadline == NEVER ? -ERESTARTSYS : error;
}

static uint64_t deadline_for(const struct transfer *transfer, const struct envelope *envelope)
{
	const struct socket *socket = transfer->file->object;

	if (transfer->never_waits || envelope->flags & MSG_DONTWAIT)
		return 0;
	return socket_deadline(transfer->writes ? socket->send_timeout : socket->receive_timeout);
}

static int64_t send_step(struct transfer *transfer, struct envelope *envelope)
{
	struct socket *socket = transfer->file->object;
	const size_t wanted = min(transfer->size, MB_SOCKET_IO_SIZE);
	const struct span span = transfer_span(transfer, wanted);

	if (span.size < wanted && (span.size == 0 || socket->type != SOCK_STREAM))
		return -EFAULT;

	const int64_t count = socket->operations->send(socket, span.bytes, span.size, envelope);

	transfer_note(transfer->file, true, span.size, count);
	return transfer_advance(transfer, span, count);
}

/* What Linux makes of a datagram's address that has no family. The routes must see the same. */
static int64_t settle_family(const struct socket *socket, struct socket_name *name)
{
	if (socket->type != SOCK_DGRAM || name->size < sizeof(name->family) ||
	    name->family != AF_UNSPEC)
		return 0;
	if (socket->family == AF_INET6)
		name->size = 0;
	name->family = socket->family;
	return socket->family == AF_UNIX ? -EINVAL : 0;
}

int64_t socket_send(struct transfer *transfer, struct envelope *envelope)
{
	struct socket *socket = transfer->file->object;
	const uint64_t deadline = deadline_for(transfer, envelope);
	/* Nothing tells when a Unix socket that is not the peer has room again. */
	const uint32_t events = socket->family == AF_UNIX && envelope->name.size ? 0 : POLLOUT;
	size_t done = 0;

	if (socket->type != SOCK_STREAM && transfer->size > MB_SOCKET_IO_SIZE)
		return -EMSGSIZE;
	if (settle_family(socket, &envelope->name))
		return -EINVAL;
	for (;;) {
		int64_t count = send_step(transfer, envelope);

		if (count == -EAGAIN && (count = socket_wait(socket, events, deadline)) == 0)
			continue;
		if (count == -EPIPE && done == 0 && socket->type == SOCK_STREAM &&
		    !(envelope->flags & MSG_NOSIGNAL))
			signal_raise(SIGPIPE);
		if (count <= 0)
			return done > 0 ? (int64_t)done : count;
		done += count;
		if (transfer->size == 0 || socket->type != SOCK_STREAM)
			return done;
	}
}

static int64_t receive_step(struct transfer *transfer, struct envelope *envelope)
{
	struct socket *socket = transfer->file->object;
	const size_t wanted = min(transfer->size, MB_SOCKET_IO_SIZE);
	const struct span span = transfer_span(transfer, wanted);
	int64_t count;

	if (span.size > 0 || wanted == 0) {
		count = socket->operations->receive(socket, span.bytes, span.size, envelope);
	} else {
		/* Linux looks at the buffer only once it has a byte for it. */
		struct envelope peeking = { .flags = MSG_PEEK };
		char byte;

		count = socket->operations->receive(socket, &byte, 1, &peeking);
		count = count > 0 ? -EFAULT : count;
	}
	transfer_note(transfer->file, false, span.size, count);
	return transfer_advance(transfer, span, count);
}

int64_t socket_receive(struct transfer *transfer, struct envelope *envelope)
{
	struct socket *socket = transfer->file->object;
	const uint32_t flags = envelope->flags;
	const uint64_t deadline = flags & MSG_OOB ? 0 : deadline_for(transfer, envelope);
	const bool fills =
		socket->type == SOCK_STREAM && flags & MSG_WAITALL && !(flags & MSG_PEEK);
	const bool may_wait = deadline && !(socket->file->flags & O_NONBLOCK);
	size_t done = 0;

	if (flags & MSG_ERRQUEUE)
		return -EAGAIN;
	for (;;) {
		int64_t count = receive_step(transfer, envelope);

		if (count == -EAGAIN && socket->expects_no_more && may_wait)
			return 0;
		if (count == -EAGAIN && (count = socket_wait(socket, POLLIN, deadline)) == 0)
			continue;
		if (count <= 0)
			return done > 0 ? (int64_t)done : count;
		done += count;
		if (!fills || transfer->size == 0 || envelope->rights)
			return done;
	}
}

int64_t socket_file_transfer(struct transfer *transfer)
{
	struct envelope envelope = { 0 };

	if (transfer->offset != MB_NO_OFFSET)
		return -ESPIPE;
	if (transfer->writes)
		return socket_send(transfer, &envelope);

	const int64_t count = transfer->size ? socket_receive(transfer, &envelope) : 0;

	rights_free(envelope.rights);
	return count;
}

int64_t socket_file_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	struct socket *socket = file->object;
	struct envelope envelope = { 0 };

	if (offset != MB_NO_OFFSET)
		return -ESPIPE;

	const int64_t count = socket->operations->receive(socket, buffer,
							  min(size, MB_SOCKET_IO_SIZE), &envelope);

	rights_free(envelope.rights);
	return count;
}

int64_t socket_file_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	struct socket *socket = file->object;

	if (offset != MB_NO_OFFSET)
		return -ESPIPE;
	return socket->operations->send(socket, buffer, min(size, MB_SOCKET_IO_SIZE),
					&(struct envelope){ 0 });
}

int64_t socket_file_control(struct file *file, enum mb_control_operation operation,
			    uint64_t argument, void *answer, size_t size)
{
	struct socket *socket = file->object;
	struct mb_option_value value = { 0 };
	int64_t error = 0;

	(void)argument;
	if (operation == MB_CONTROL_OPERATION_UNREAD)
		error = socket->operations->control(socket, MB_SOCKET_OPERATION_UNREAD, 0, &value);
	return error ?: file_answer_unread(operation, min(value.words[0], INT32_MAX), answer, size);
}

void rights_free(struct rights *rights)
{
	for (size_t i = 0; rights && i < rights->count; i++)
		file_release(rights->files[i]);
	heap_free(rights, sizeof(*rights));
}

int64_t socket_name_read(struct socket_name *name, uint64_t address, int size)
{
	if ((unsigned int)size > sizeof(name->largest))
		return -EINVAL;
	*name = (struct socket_name){ .largest = { 0 }, .size = size };
	return user_read(name, address, size);
}

int64_t socket_name_write(const struct socket_name *name, uint64_t address, uint64_t size_address)
{
	int room;

	if (user_read(&room, size_address, sizeof(room)))
		return -EFAULT;
	if (room < 0)
		return -EINVAL;
	return user_write(size_address, &name->size, sizeof(name->size))
		       ?: user_write(address, name, min(room, name->size));
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters): a refusal needs at most the socket

int64_t socket_bind_refused(struct socket *socket, const struct socket_name *name)
{
	return -EINVAL;
}

int64_t socket_listen_refused(struct socket *socket, int backlog)
{
	return socket->type == SOCK_DGRAM ? -EOPNOTSUPP : -EINVAL;
}

int64_t socket_accept_refused(struct socket *socket, struct file **accepted,
			      struct socket_name *peer)
{
	return socket_listen_refused(socket, 0);
}

int64_t socket_connect_refused(struct socket *socket, const struct socket_name *name)
{
	return -EISCONN;
}

// NOLINTEND(misc-unused-parameters)
