/* Runs the errands that its arguments name, and prints one line for each: a result or an errno. */
#include "show.h"
#include <dirent.h>
#include <limits.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static char text[PATH_MAX];
static int socket_fd = -1;

static long read_at(int folder, const char *path)
{
	const int fd = openat(folder, path, O_RDONLY);

	return fd < 0 ? fd : read(fd, text, sizeof text - 1);
}

static long list(const char *path)
{
	struct dirent **names;
	const int count = scandir(path, &names, NULL, alphasort);

	for (int i = 2; i < count; i++)
		strcat(strcat(text, i > 2 ? " " : ""), names[i]->d_name);
	return count;
}

static long fill_up(const char *path)
{
	static char block[1 << 16];
	const int fd = creat(path, 0600);
	long total = 0;

	for (long count; (count = write(fd, block, sizeof block)) > 0;)
		total += count;
	sprintf(text, "%s after %ld MiB", strerrorname_np(errno), total >> 20);
	return pwrite(fd, "x", 1, 0) == 1 ? close(fd) : -1;
}

/* The address is a path, or a host and a port with a space between them. */
static long use_socket(const char *errand, char *where)
{
	struct sockaddr_un path = { AF_UNIX };
	struct addrinfo unix_name = { .ai_addr = (void *)&path, .ai_addrlen = sizeof path };
	struct addrinfo *name = &unix_name;
	const char *port = strchr(where, ' ');

	strcpy(path.sun_path, where);
	if (*where == '@')
		*path.sun_path = 0;
	if (port && getaddrinfo(strtok(where, " "), port + 1,
				&(struct addrinfo){ .ai_flags = AI_NUMERICHOST }, &name))
		return -1;
	if (!strcmp(errand, "send-unspecified")) {
		socket_fd = socket(name->ai_addr->sa_family, SOCK_DGRAM, 0);
		name->ai_addr->sa_family = AF_UNSPEC;
		errand = "again";
	}
	if (strcmp(errand, "again"))
		socket_fd = socket(name->ai_addr->sa_family,
				   strcmp(errand, "send") ? SOCK_STREAM : SOCK_DGRAM, 0);
	if (!strcmp(errand, "listen"))
		return bind(socket_fd, name->ai_addr, name->ai_addrlen) ?: listen(socket_fd, 9);
	if (!strcmp(errand, "connect"))
		return connect(socket_fd, name->ai_addr, name->ai_addrlen)
			       ?: write(socket_fd, "secret", 6);
	return sendto(socket_fd, "secret", 6, 0, name->ai_addr, name->ai_addrlen);
}

static long run(const char *errand, char *first, const char *second)
{
#define IS(name) \
	if (!strcmp(errand, name)) \
	return
	IS("read") read_at(AT_FDCWD, first);
	IS("read-at-stdin") read_at(0, first);
	IS("resolve-and-read")
	realpath(first, (char[PATH_MAX]){ 0 }) ? read_at(AT_FDCWD, realpath(first, NULL)) : -1;
	IS("write")(socket_fd = creat(first, 0600)) < 0 ? -1
							: write(socket_fd, second, strlen(second));
	IS("stat") stat(first, &(struct stat){ 0 });
	IS("readlink") readlink(first, text, sizeof text - 1);
	IS("list") list(first);
	IS("mkdir") mkdir(first, 0700);
	IS("remove") remove(first);
	IS("rename") rename(first, second);
	IS("symlink") symlink(first, second);
	IS("cd") chdir(first);
	IS("cwd") getcwd(text, sizeof text) ? 0 : -1;
	IS("fill") fill_up(first);
	return use_socket(errand, first);
}

/* An errand is NAME, NAME=FIRST or NAME=FIRST,SECOND. */
int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		char *rest = argv[i];
		const char *errand = strsep(&rest, "=");
		char *first = strsep(&rest, ",");

		memset(text, 0, sizeof text);
		puts(run(errand, first, rest) < 0 ? strerrorname_np(errno) : *text ? text : "ok");
	}
	return 0;
}
