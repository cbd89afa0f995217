/* Calls on the OS's sockets, none of which blocks. */
#include "canary.h"

#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKETS 4
#define ROOMS 0, 1, 2, 16, 28, 110, 128

static struct socket {
	bool is_open;
	int fd, family, type;
} sockets[SOCKETS];

static void give_up(struct socket *socket)
{
	if (socket->is_open)
		descriptor_close(&socket->fd);
	*socket = (struct socket){ .fd = -1, .family = AF_UNIX };
}

static struct socket *pick(void)
{
	struct socket *socket = &sockets[below(SOCKETS)];

	if (socket->is_open && below(12))
		return socket;
	give_up(socket);
	socket->family = (int)ONE_OF(AF_UNIX, AF_UNIX, AF_INET, AF_INET, AF_INET6);
	socket->type = (int)ONE_OF(SOCK_STREAM, SOCK_DGRAM);
	socket->fd = descriptor_made(
		SYS(socket, INT(socket->family), INT(socket->type | SOCK_NONBLOCK), INT(0)));
	socket->is_open = socket->fd >= 0;
	return socket;
}

int some_socket(void)
{
	return pick()->fd;
}

/* Whatever the address does not need stays the marker. */
static void *address_for(const struct socket *socket, bool is_own, long *size)
{
	struct sockaddr_un *path = NEW(struct sockaddr_un);
	struct sockaddr_in *ip = NEW(struct sockaddr_in);

	*size = socket->family == AF_UNIX ? sizeof(*path) : sizeof(*ip);
	path->sun_family = AF_UNIX;
	memcpy(path->sun_path, socket->type == SOCK_STREAM ? "stream" : "packet", sizeof("stream"));
	ip->sin_family = AF_INET;
	ip->sin_port = htons(is_own ? 0 : socket->type == SOCK_STREAM ? tcp_port : udp_port);
	ip->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	return socket->family == AF_UNIX ? (void *)path : ip;
}

/* Room for an address, as a call takes it. */
struct room {
	char *bytes;
	socklen_t size, *told;
};

static struct room some_room(void)
{
	struct room room = { .size = ONE_OF(ROOMS), .told = NEW(socklen_t) };

	room.bytes = guarded(room.size);
	*room.told = room.size;
	return room;
}

static void check_room(const struct socket *socket, struct room room, long result)
{
	const size_t most = socket->family == AF_INET	 ? sizeof(struct sockaddr_in)
			    : socket->family == AF_INET6 ? sizeof(struct sockaddr_in6)
							 : sizeof(struct sockaddr_un);
	const socklen_t filled = *room.told < room.size ? *room.told : room.size;

	if (result < 0) {
		CHECK(*room.told == room.size);
		return;
	}
	CHECK(*room.told <= most);
	CHECK(filled < sizeof(sa_family_t) || *(sa_family_t *)room.bytes == socket->family);
	allow(room.bytes, filled);
}

static void do_serve(void)
{
	const struct socket *socket = pick();
	long size;
	const struct sockaddr_un *own = address_for(socket, true, &size);

	if (socket->family == AF_UNIX)
		SYS(unlink, own->sun_path);
	CHECK(SYS(bind, INT(socket->fd), own, INT(size)) <= 0);
	CHECK(SYS(listen, INT(socket->fd), INT(4)) <= 0);
}

static void do_connect(void)
{
	const struct socket *socket = pick();
	long size;
	const void *peer = address_for(socket, false, &size);

	CHECK(SYS(connect, INT(socket->fd), peer, INT(size)) <= 0);
}

static void do_accept(void)
{
	struct socket made = *pick(), *place = &sockets[below(SOCKETS)];
	const struct room room = some_room();
	const long result = SYS(accept4, INT(made.fd), room.bytes, room.told, INT(SOCK_NONBLOCK));

	check_room(&made, room, result);
	made.fd = descriptor_made(result);
	if (made.fd >= 0) {
		give_up(place);
		*place = made;
	}
}

static void do_send(void)
{
	const struct socket *socket = pick();
	const long size = (long)some_size();
	long peer_size = 0;
	const void *peer = below(2) ? address_for(socket, false, &peer_size) : NULL;

	CHECK(SYS(sendto, INT(socket->fd), open_bytes(size), size, INT(ONE_OF(0, 0, MSG_MORE)),
		  peer, INT(peer_size)) <= size);
}

static void do_receive(void)
{
	const struct socket *socket = pick();
	const long size = (long)some_size(), flags = ONE_OF(0, 0, MSG_PEEK, MSG_WAITALL, MSG_TRUNC);
	const struct room room = some_room();
	char *bytes = guarded(size);
	const long count =
		SYS(recvfrom, INT(socket->fd), bytes, size, INT(flags), room.bytes, room.told);

	CHECK(count <= size || (flags == MSG_TRUNC && socket->type == SOCK_DGRAM));
	allow(bytes, count < size ? count : size);
	check_room(socket, room, count);
}

static void do_receive_message(void)
{
	const struct socket *socket = pick();
	const long first = below(40), second = below(400);
	struct iovec vectors[] = { { guarded(first), first }, { guarded(second), second } };
	struct room room = some_room();
	struct msghdr message = { .msg_name = room.bytes,
				  .msg_namelen = room.size,
				  .msg_iov = vectors,
				  .msg_iovlen = 2,
				  .msg_control = guarded(64),
				  .msg_controllen = 64 };
	const long count = SYS(recvmsg, INT(socket->fd), &message, INT(0));

	CHECK(count <= first + second);
	CHECK(count < 0 || message.msg_controllen == 0);
	allow(vectors[0].iov_base, count < first ? count : first);
	allow(vectors[1].iov_base, count - first);
	*room.told = message.msg_namelen;
	check_room(socket, room, count);
}

static void do_name(void)
{
	const struct socket *socket = pick();
	const struct room room = some_room();
	const long result = below(2) ? SYS(getsockname, INT(socket->fd), room.bytes, room.told)
				     : SYS(getpeername, INT(socket->fd), room.bytes, room.told);

	CHECK(result <= 0);
	check_room(socket, room, result);
}

static void do_options(void)
{
	const struct socket *socket = pick();
	const long option = ONE_OF(SO_ERROR, SO_TYPE, SO_RCVBUF, SO_LINGER, SO_PEERCRED);
	const struct room room = some_room();
	int *value = allowed(16), *unread = guarded(sizeof(int));
	long result = SYS(getsockopt, INT(socket->fd), INT(SOL_SOCKET), INT(option), room.bytes,
			  room.told);

	CHECK(result <= 0 && *room.told <= room.size);
	allow(room.bytes, result ? 0 : *room.told);
	if (!result && *room.told == sizeof(int)) {
		CHECK(option != SO_TYPE || *(int *)room.bytes == socket->type);
		CHECK(option != SO_ERROR || *(unsigned int *)room.bytes < 128);
	}
	*value = 1;
	CHECK(SYS(setsockopt, INT(socket->fd), INT(SOL_SOCKET), INT(SO_KEEPALIVE), value,
		  INT(ONE_OF(4, 16))) <= 0);
	result = SYS(ioctl, INT(socket->fd), INT(FIONREAD), unread);
	CHECK(result < 0 || (result == 0 && *unread >= 0));
	allow(unread, result ? 0 : sizeof(int));
	CHECK(below(8) || SYS(shutdown, INT(socket->fd), INT(below(3))) <= 0);
}

const struct action socket_actions[] = {
	{ do_serve, 2 }, { do_connect, 3 }, { do_accept, 2 },
	{ do_send, 4 },	 { do_receive, 3 }, { do_receive_message, 1 },
	{ do_name, 1 },	 { do_options, 1 }, { NULL, 0 },
};
