/* Serves its own files, a connection and standard input, and uses them as any program would. */
#include "../linux/programs/waits.h"
#include <arpa/inet.h>
#include <minibox.h>
#include <sys/sendfile.h>

#define CHECK(condition) ((condition) ? 0 : printf("line %d: errno %d\n", __LINE__, errno))
#define FAILS(call, error) CHECK((call) == -1 && errno == (error))

static char disk[20000], last_name[100], mail[100];
static long disk_size, mail_size, openings;
static struct minibox_file *mailbox;
static int forwarded[2];

static long serve_open(struct minibox_file *file, const char *name, int flags)
{
	strcpy(last_name, name);
	file->state = strdup(strrchr(name, '/') ?: name);
	if (!strcmp(file->state, "/absent") || !strcmp(name, "10.0.0.1:81"))
		return *name == '/' ? -ENOENT : -ECONNREFUSED;
	if (!strcmp(file->state, "/disk"))
		file->size = disk_size;
	if (!strcmp(file->state, "/mail") || !strcmp(name, "10.0.0.1:80")) {
		file->ready = POLLOUT;
		mailbox = file;
	}
	openings++;
	return 0;
}

static long serve_read(struct minibox_file *file, void *buffer, size_t size, long offset)
{
	/* The caller's vector registers must survive this. */
	__asm__ volatile("pcmpeqd %%xmm7, %%xmm7" ::: "xmm7");
	if (!strcmp(file->state, "stdin"))
		return snprintf(buffer, size, "typed");
	if (!strcmp(file->state, "/greedy"))
		return size + 1;
	if (!strcmp(file->state, "/forwarded"))
		return read(forwarded[0], buffer, size);
	if (file != mailbox) {
		size = offset >= disk_size	   ? 0
		       : size < disk_size - offset ? size
						   : disk_size - offset;
		memcpy(buffer, disk + offset, size);
		return size;
	}
	size = mail_size;
	memcpy(buffer, mail, size);
	mail_size = 0;
	file->ready = POLLOUT;
	return size ?: -EAGAIN;
}

static long serve_write(struct minibox_file *file, const void *buffer, size_t size, long offset)
{
	if (!strcmp(file->state, "/forwarded"))
		return write(forwarded[1], buffer, size);
	if (file != mailbox) {
		memcpy(disk + offset, buffer, size);
		file->size = disk_size = offset + size > disk_size ? offset + size : disk_size;
		return size;
	}
	memcpy(mail, buffer, mail_size = size);
	file->ready = POLLIN | POLLOUT;
	return minibox_notify(file) ?: size;
}

static void serve_close(struct minibox_file *file)
{
	free(file->state);
	openings--;
}

static void files(void)
{
	const int fd = open("/served/a//./disk", O_RDWR), copy = dup(fd);
	const int kept = open("/memory/kept", O_RDWR | O_CREAT, 0600);
	struct stat status;

	CHECK(!strcmp(last_name, "/served/a/disk"));
	for (size_t i = 0; i < sizeof disk; i++)
		big[i] = i % 251;
	CHECK(writev(fd, (struct iovec[]){ { big, 9000 }, { big + 9000, 1000 } }, 2) == 10000);
	CHECK(lseek(copy, 0, SEEK_CUR) == 10000 && lseek(copy, -5, SEEK_END) == 9995);
	CHECK(read(fd, in, 99) == 5 && pread(fd, in, 1, 252) == 1 && in[0] == 1);
	CHECK(stat("/served/disk", &status) == 0 && S_ISREG(status.st_mode) &&
	      status.st_size == 10000);
	CHECK(sendfile(kept, fd, &(off_t){ 0 }, 99999) == 10000);
	CHECK(sendfile(fd, kept, &(off_t){ 0 }, 99999) == 10000);
	CHECK(!memcmp(disk, big, 10000) && !memcmp(disk + 10000, big, 10000));
	FAILS(open("/served/absent", O_RDONLY), ENOENT);
	FAILS(open("/served/a/../disk", O_RDONLY), ENOENT);
	FAILS(open("/served/disk/", O_RDONLY), ENOTDIR);
	FAILS(unlink("/served/disk"), EACCES);
	FAILS(splice(forwarded[0], NULL, fd, NULL, 1, 0), EINVAL);
	CHECK(minibox_secure_read(kept, in, 1) == -ENOKEY);
	CHECK(close(fd) == 0 && openings == 1 && close(copy) == 0 && openings == 0);
}

static void vector_registers_survive(void)
{
	const int fd = open("/served/disk", O_RDONLY);
	long result = 0, kept;

	__asm__ volatile("pxor %%xmm7, %%xmm7; syscall; movq %%xmm7, %1"
			 : "+a"(result), "=r"(kept)
			 : "D"(fd), "S"(in), "d"(1)
			 : "rcx", "r11", "xmm7", "memory");
	CHECK(result == 1 && kept == 0 && close(fd) == 0);
}

static void *post_later(void *fd)
{
	usleep(10000);
	return (void *)write((int)(long)fd, "late", 4);
}

static void waiting(int fd)
{
	const int set = epoll_create1(0);
	pthread_t poster = start(post_later, fd);

	CHECK(read(fd, in, 9) == 4 && finish(poster) == 4 && ready_now(fd) == POLLOUT);
	CHECK(watch(set, EPOLL_CTL_ADD, fd, EPOLLIN) == 0);
	CHECK(watch(set, EPOLL_CTL_ADD, forwarded[0], EPOLLIN) == 0);
	CHECK(epoll_wait(set, (void *)in, 9, 0) == 0);
	poster = start(post_later, fd);
	CHECK(epoll_wait(set, (void *)in, 9, PATIENCE_MS) == 1 && finish(poster) == 4);
	CHECK(read(fd, in, 9) == 4 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
	FAILS(read(fd, in, 9), EAGAIN);
	FAILS(lseek(fd, 0, SEEK_SET), ESPIPE);
	CHECK(close(fd) == 0 && minibox_notify(mailbox) == -EBADF);
	mailbox = NULL;
}

/* One method blocks in a system call until another, on another thread, has written. */
static void nesting(void)
{
	const int fd = open("/served/forwarded", O_RDWR), greedy = open("/served/greedy", O_RDONLY);
	const pthread_t poster = start(post_later, fd);

	CHECK(readv(fd, (struct iovec[]){ { in, 1 }, { in + 5, 9 } }, 2) == 4 && in[5] == 'a');
	CHECK(finish(poster) == 4);
	FAILS(read(greedy, in, 9), EIO);
}

static int dial(int port)
{
	const struct sockaddr_in name = { AF_INET, htons(port), { inet_addr("10.0.0.1") } };
	const int fd = socket(AF_INET, SOCK_STREAM, 0);

	return connect(fd, (void *)&name, sizeof name) ?: fd;
}

int main(void)
{
	const struct minibox_methods methods = { serve_open, serve_read, serve_write, serve_close };

	FAILS(open("/served/disk", O_RDONLY), ENXIO);
	CHECK(minibox_set_methods(&(struct minibox_methods){ 0 }) == -EINVAL);
	CHECK(minibox_set_methods(NULL) == -EFAULT);
	CHECK(minibox_call(MINIBOX_CALL_RETURN, 0, 0, 0, 0, 0) == -EINVAL);
	CHECK(minibox_set_methods(&methods) == 0 && minibox_set_methods(&methods) == -EBUSY);
	CHECK(pipe(forwarded) == 0);
	files();
	vector_registers_survive();
	waiting(open("/served/mail", O_RDWR));
	FAILS(dial(81), ECONNREFUSED);
	waiting(dial(80));
	nesting();
	CHECK(read(0, in, 9) == 5 && !strcmp(in, "typed"));
	puts("done");
	return 0;
}
