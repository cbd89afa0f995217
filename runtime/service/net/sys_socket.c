/* Making sockets, and giving them addresses and peers. */
#include "core/syscall.h"
#include "files/descriptors.h"
#include "handlers/local.h"

static int64_t check_kind(int family, int *type, int protocol)
{
	if (*type & ~(SOCK_TYPE_MASK | SOCK_FLAGS))
		return -EINVAL;
	*type &= SOCK_TYPE_MASK;
	if (*type >= SOCK_MAX)
		return -EINVAL;
	if (family == AF_UNIX) {
		if (protocol != 0 && protocol != AF_UNIX)
			return -EPROTONOSUPPORT;
		*type = *type == SOCK_RAW ? SOCK_DGRAM : *type;
	} else if (family != AF_INET && family != AF_INET6) {
		return -EAFNOSUPPORT;
	} else if (*type == SOCK_RAW) {
		return -EPERM;
	}
	if (*type != SOCK_STREAM && *type != SOCK_DGRAM)
		return family == AF_UNIX && *type == SOCK_SEQPACKET ? 0 : -ESOCKTNOSUPPORT;
	if (family == AF_UNIX || protocol == 0)
		return 0;
	return protocol == (*type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP) ? 0
									      : -EPROTONOSUPPORT;
}

SYSCALL(socket, int family, int type, int protocol)
{
	const int flags = type & SOCK_FLAGS;
	struct file *file;
	int64_t error = check_kind(family, &type, protocol);

	if (!error && routes_cover_sockets())
		file = local_create(family, type)->end.socket.file;
	else if (error || (error = outside_socket_create(family, type, &file)))
		return error;
	return descriptors_add(file, flags);
}

SYSCALL(socketpair, int family, int type, int protocol, uint64_t numbers)
{
	const int flags = type & SOCK_FLAGS;
	const int64_t error = check_kind(family, &type, protocol);
	struct file *files[2];

	if (error || family != AF_UNIX)
		return error ?: -EOPNOTSUPP;
	socket_pair_create(type, files);
	files[0]->flags |= flags & O_NONBLOCK;
	files[1]->flags |= flags & O_NONBLOCK;
	return descriptors_add_pair(files[0], files[1], flags & O_CLOEXEC, numbers);
}

SYSCALL(bind, int fd, uint64_t address, int size)
{
	struct socket_name name;
	struct socket *socket;
	int64_t error = socket_find(fd, &socket);

	if (error || (error = socket_name_read(&name, address, size)))
		return error;
	return socket->operations->bind(socket, &name);
}

SYSCALL(listen, int fd, int backlog)
{
	struct socket *socket;
	int64_t error = socket_find(fd, &socket);

	if (error || (error = socket->operations->listen(socket, backlog)))
		return error;
	socket->listens = true;
	return 0;
}

static int64_t accept_waiting(struct socket *socket, struct file **accepted,
			      struct socket_name *peer)
{
	const uint64_t deadline = socket_deadline(socket->receive_timeout);

	for (;;) {
		/* A connection must not be taken if it can have no descriptor. */
		int64_t error = descriptor_find_free(0) < 0
					? -EMFILE
					: socket->operations->accept(socket, accepted, peer);

		if (error != -EAGAIN || (error = socket_wait(socket, POLLIN, deadline)))
			return error;
	}
}

SYSCALL(accept4, int fd, uint64_t address, uint64_t size, int flags)
{
	struct socket_name peer;
	struct socket *socket;
	struct file *accepted = NULL;
	int64_t error = socket_find(fd, &socket);

	if (error || flags & ~SOCK_FLAGS)
		return error ?: -EINVAL;
	file_hold(socket->file);
	error = accept_waiting(socket, &accepted, &peer);
	if (accepted) {
		struct socket *made = accepted->object;

		made->receive_timeout = socket->family == AF_UNIX ? 0 : socket->receive_timeout;
		made->send_timeout = socket->family == AF_UNIX ? 0 : socket->send_timeout;
		made->linger = socket->linger;
	}
	file_release(socket->file);
	if (accepted && address && (error = socket_name_write(&peer, address, size)))
		file_release(accepted);
	return error ?: descriptors_add(accepted, flags);
}

SYSCALL(accept, int fd, uint64_t address, uint64_t size)
{
	return serve_accept4(fd, address, size, 0);
}

/* Only `connect` itself says how it went, so readiness that is false just costs another try. */
static int64_t connect_waiting(struct socket *socket, const struct socket_name *name)
{
	const uint64_t deadline = socket_deadline(socket->send_timeout);
	const int64_t first = socket->operations->connect(socket, name);
	int64_t result = first;

	/* EAGAIN is a Unix socket's full backlog. */
	while (result == -EINPROGRESS || result == -EALREADY || result == -EAGAIN) {
		const int64_t error =
			socket_wait(socket, result == -EAGAIN ? 0 : POLLOUT, deadline);

		if (error)
			return error == -EAGAIN ? first : error;
		result = socket->operations->connect(socket, name);
	}
	return result;
}

SYSCALL(connect, int fd, uint64_t address, int size)
{
	struct socket_name name;
	struct socket *socket;
	int64_t error = socket_find(fd, &socket);

	if (error || (error = socket_name_read(&name, address, size)))
		return error;
	file_hold(socket->file);
	error = connect_waiting(socket, &name);
	file_release(socket->file);
	return error;
}

static int64_t tell_name(int fd, bool of_peer, uint64_t address, uint64_t size)
{
	struct socket_name name;
	struct socket *socket;
	int64_t error = socket_find(fd, &socket);

	if (error || (error = socket->operations->name(socket, of_peer, &name)))
		return error;
	return socket_name_write(&name, address, size);
}

SYSCALL(getsockname, int fd, uint64_t address, uint64_t size)
{
	return tell_name(fd, false, address, size);
}

SYSCALL(getpeername, int fd, uint64_t address, uint64_t size)
{
	return tell_name(fd, true, address, size);
}

SYSCALL(shutdown, int fd, unsigned int how)
{
	struct socket *socket;
	const int64_t error = socket_find(fd, &socket);

	if (error)
		return error;
	/* As on Linux, this holds even if the call fails for want of a peer. */
	if (socket->type == SOCK_DGRAM && (how == SHUT_RD || how == SHUT_RDWR))
		socket->expects_no_more = true;
	return socket->operations->control(socket, MB_SOCKET_OPERATION_SHUTDOWN, how,
					   &(struct mb_option_value){ 0 });
}
