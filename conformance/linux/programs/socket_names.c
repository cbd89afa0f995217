/* Which sockets may share a name, who gets what is sent to one, and how connections end. */
#include "waits.h"
#include <arpa/inet.h>
#include <stddef.h>
#include <sys/un.h>

#define PATH(path) \
	(struct sockaddr *)&(struct sockaddr_un){ AF_UNIX, path }, sizeof(struct sockaddr_un)
#define FOUR(host) \
	(struct sockaddr *)&(struct sockaddr_in){ AF_INET, port, { inet_addr(host) } }, \
		sizeof(struct sockaddr_in)

static in_port_t port;

static int bound(int type, const char *host)
{
	const int fd = socket(AF_INET, type, 0);
	struct sockaddr_in name;

	port = 0;
	if (bind(fd, FOUR(host)) || getsockname(fd, (void *)&name, &(socklen_t){ sizeof name }))
		return -1;
	port = name.sin_port;
	return fd;
}

static int dial(void)
{
	const int fd = socket(AF_INET, SOCK_STREAM, 0);

	return connect(fd, FOUR("127.0.0.1")) ? -1 : fd;
}

static void sharing(void)
{
	const int first = bound(SOCK_STREAM, "127.0.0.1"), second = socket(AF_INET, SOCK_STREAM, 0);
	const int neighbour = socket(AF_INET, SOCK_STREAM, 0);

	SHOW(bind(first, FOUR("127.0.0.2")));
	SHOW(bind(second, FOUR("127.0.0.1")));
	SHOW(bind(neighbour, FOUR("127.0.0.2")) + listen(neighbour, 1));
	SHOW(dial());
	SHOW(set_option(first, SOL_SOCKET, SO_REUSEADDR, 1) + listen(first, 1) +
	     set_option(second, SOL_SOCKET, SO_REUSEADDR, 1));
	SHOW(bind(second, FOUR("127.0.0.1")));
	SHOW(close(first) + bind(second, FOUR("127.0.0.1")));
}

/* The client is in an epoll set before anything tells whose socket it is. */
static void endings(void)
{
	const int listener = bound(SOCK_STREAM, "127.0.0.1"), set = epoll_create1(0);
	int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	SHOW(listen(listener, 4) + ready_now(listener));
	SHOW(watch(set, EPOLL_CTL_ADD, client, EPOLLIN));
	SHOW(connect(client, FOUR("127.0.0.1")));
	SHOW(ready_for(client, POLLOUT) + ready_for(listener, POLLIN));
	SHOW(connect(client, FOUR("127.0.0.1")));
	SHOW(connect(client, FOUR("127.0.0.1")));
	int server = accept(listener, NULL, NULL);

	SHOW(next_events(set, 0));
	SHOW(write(server, "bye", 3) + close(server) + next_events(set, PATIENCE_MS));
	SHOW(ready_for(client, POLLRDHUP) + read(client, in, 9) + read(client, in, 9));
	SHOW(send(client, "x", 1, MSG_NOSIGNAL) + ready_for(client, 0));
	SHOW(read(client, in, 9));
	SHOW(send(client, "x", 1, MSG_NOSIGNAL));

	client = dial();
	server = accept(listener, NULL, NULL);
	SHOW(write(client, "unread", 6) + ready_for(server, POLLIN) + close(server));
	SHOW(read(client, in, 9));
	client = dial();
	SHOW(ready_for(listener, POLLIN) + close(listener));
	SHOW(read(client, in, 9));
	SHOW(dial());
}

static void answers(void)
{
	const int server = bound(SOCK_DGRAM, "127.0.0.1"), client = socket(AF_INET, SOCK_DGRAM, 0);
	struct sockaddr_in source;
	socklen_t size = sizeof source;

	SHOW(sendto(client, "ask", 3, 0, FOUR("127.0.0.1")));
	SHOW(recvfrom(server, in, 9, 0, (void *)&source, &size) + ntohl(source.sin_addr.s_addr));
	SHOW(sendto(server, "answer", 6, 0, (void *)&source, size) + read(client, in, 9));
}

static void unix_names(void)
{
	const int listener = socket(AF_UNIX, SOCK_STREAM, 0),
		  client = socket(AF_UNIX, SOCK_STREAM, 0);
	const int datagrams = socket(AF_UNIX, SOCK_DGRAM, 0),
		  sender = socket(AF_UNIX, SOCK_DGRAM, 0);
	struct sockaddr_un name = { AF_UNIX };
	socklen_t size = sizeof name;

	SHOW(bind(listener, PATH("absent/socket")));
	SHOW(bind(listener, PATH("socket")) + listen(listener, 1));
	SHOW(open("socket", O_RDONLY));
	SHOW(connect(datagrams, PATH("socket")));
	SHOW(connect(client, PATH(".")));
	SHOW(rename("socket", "moved") + symlink("moved", "link") + connect(client, PATH("link")));
	SHOW(close(listener) + ready_now(client));
	SHOW(connect(socket(AF_UNIX, SOCK_STREAM, 0), PATH("moved")));
	SHOW(unlink("moved") + unlink("link"));

	SHOW(bind(datagrams, (void *)&name, offsetof(struct sockaddr_un, sun_path)));
	SHOW(getsockname(datagrams, (void *)&name, &size) + size + name.sun_path[0]);
	SHOW(bind(sender, (void *)&name, size));
	SHOW(connect(sender, (void *)&name, size) + write(sender, "hi", 2) +
	     read(datagrams, in, 9));
	SHOW(close(datagrams));
	SHOW(write(sender, "hi", 2));
	SHOW(write(sender, "hi", 2));
}

int main(int argc, char **argv)
{
	sharing();
	endings();
	answers();
	if (argc == 1)
		unix_names();
	return 0;
}
