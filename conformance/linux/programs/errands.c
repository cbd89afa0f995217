/*
 * errands [VERB FIRST SECOND]...
 *
 * Does each in turn, in one process. A call that fails is printed, and the rest go on.
 */
#include "show.h"
#include <arpa/inet.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>

static int put(const char *path, int flags, off_t offset, const char *text)
{
	const int fd = open(path, O_WRONLY | O_CREAT | flags, 0644);

	return fd < 0 || pwrite(fd, text, strlen(text), offset) < 0 ? -1 : close(fd);
}

static int print(const char *path)
{
	char text[256];
	const int fd = open(path, O_RDONLY);
	const ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text));

	return size < 0 ? -1 : printf("%.*s\n", (int)size, text) + close(fd);
}

static int send_to(const char *port, const char *text)
{
	const struct sockaddr_in address = { AF_INET,
					     htons(atoi(port)),
					     { htonl(INADDR_LOOPBACK) } };

	return sendto(socket(AF_INET, SOCK_DGRAM, 0), text, strlen(text), 0, &address,
		      sizeof(address));
}

static int serve(const char *path)
{
	struct sockaddr_un address = { AF_UNIX };

	strcpy(address.sun_path, path);
	return bind(socket(AF_UNIX, SOCK_STREAM, 0), &address, sizeof(address));
}

/* Both kinds, and then a write, which must not cost either. The file stays open. */
static int lock(const char *path, const char *text)
{
	const int fd = open(path, O_RDWR);

	if (flock(fd, LOCK_EX | LOCK_NB) || lockf(fd, F_TLOCK, 1))
		return -1;
	return write(fd, text, strlen(text));
}

static int name_late(const char *path, const char *text)
{
	const int fd = open(".", O_TMPFILE | O_WRONLY, 0600);

	return write(fd, text, strlen(text)) < 0 ? -1
						 : linkat(fd, "", AT_FDCWD, path, AT_EMPTY_PATH);
}

static int pause_here(void)
{
	char byte;

	puts("paused");
	fflush(stdout);
	return read(0, &byte, 1);
}

#define VERB(name, call) \
	if (!strcmp(verb, name)) \
	return call

static int errand(const char *verb, const char *first, const char *second)
{
	VERB("write", put(first, O_TRUNC, 0, second));
	VERB("append", put(first, O_APPEND, 0, second));
	VERB("write-far", put(first, 0, 5L << 30, second));
	VERB("write-late", name_late(first, second));
	VERB("read", print(first));
	VERB("mkdir", mkdir(first, 0755));
	VERB("mkfifo", mkfifo(first, 0644));
	VERB("remove", remove(first));
	VERB("rename", rename(first, second));
	VERB("link", link(first, second));
	VERB("symlink", symlink(first, second));
	VERB("chmod", chmod(first, strtol(second, NULL, 8)));
	VERB("lock", lock(first, second));
	VERB("send", send_to(first, second));
	VERB("serve", serve(first));
	VERB("pause", pause_here());
	VERB("sync", (sync(), 0));
	VERB("exit", (exit(atoi(first)), 0));
	abort();
}

int main(int count, char **words)
{
	for (int at = 1; at + 2 < count; at += 3) {
		if (errand(words[at], words[at + 1], words[at + 2]) < 0)
			printf("%s %s: %s\n", words[at], words[at + 1], strerrorname_np(errno));
	}
	return 0;
}
