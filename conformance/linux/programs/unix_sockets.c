/* Unix sockets that have names: rw/stream, rw/first and rw/second. */
#include "waits.h"
#include <sys/un.h>

#define AT(path) \
	(struct sockaddr *)&(struct sockaddr_un){ AF_UNIX, path }, sizeof(struct sockaddr_un)

static void show_name(int (*get)(int, struct sockaddr *, socklen_t *), int fd)
{
	struct sockaddr_un name = { 0 };
	socklen_t size = sizeof name;

	SHOW(get(fd, (void *)&name, &size) + size);
	puts(name.sun_path);
}

static void *connect_and_write(void *type)
{
	const int fd = socket(AF_UNIX, (int)(long)type, 0);

	return (void *)(connect(fd, AT("rw/stream")) + write(fd, "late", 4) + close(fd));
}

static void connections(int type)
{
	const int listener = socket(AF_UNIX, type, 0), client = socket(AF_UNIX, type, 0);
	const int hasty = socket(AF_UNIX, type | SOCK_NONBLOCK, 0);
	struct stat status;

	SHOW(connect(client, AT("rw/stream")));
	SHOW(send(client, "x", 1, 0));
	SHOW(listen(listener, 0));
	SHOW(bind(listener, AT("rw/stream")));
	SHOW(bind(client, AT("rw/stream")));
	SHOW(stat("rw/stream", &status) + status.st_mode);
	SHOW(connect(client, AT("rw/stream")));
	SHOW(listen(listener, 0) + connect(client, AT("rw/stream")));
	SHOW(connect(hasty, AT("rw/stream")));
	const pthread_t queued = start(connect_and_write, type);
	const int server = accept(listener, NULL, NULL);

	show_name((void *)getsockname, server);
	show_name((void *)getpeername, server);
	show_name((void *)getpeername, client);
	SHOW(write(client, "one", 3) + write(client, "two", 3) + read(server, in, 99));
	SHOW(read(accept(listener, NULL, NULL), in, 99) + finish(queued));
	if (type == SOCK_STREAM)
		move_much(client, server);
	SHOW(close(listener) + unlink("rw/stream"));
}

static void datagrams(void)
{
	const int first = socket(AF_UNIX, SOCK_DGRAM, 0), second = socket(AF_UNIX, SOCK_DGRAM, 0);
	struct sockaddr_un source;
	socklen_t size = sizeof source;

	SHOW(chdir("rw") + bind(first, AT("first")) + bind(second, AT("../rw/second")));
	SHOW(sendto(first, "ask", 3, 0, AT("second")));
	SHOW(recvfrom(second, in, 9, 0, (void *)&source, &size));
	SHOW(sendto(second, "answer", 6, 0, (void *)&source, size) + read(first, in, 9));
	SHOW(connect(first, AT("second")) + write(first, "again", 5) + read(second, in, 2));
	SHOW(chmod("first", 0600) + unlink("second"));
}

/* With an argument, it leaves no file behind. */
int main(int argc, char **argv)
{
	umask(027);
	connections(SOCK_STREAM);
	connections(SOCK_SEQPACKET);
	datagrams();
	return argc > 1 ? unlink("first") : 0;
}
