/* What files in memory can do and protected ones cannot: FIFOs, holes and reserved room. */
#include "waits.h"
#include <dirent.h>

static void *write_and_leave(void *unused)
{
	const int fd = open("fifo", O_WRONLY);

	return (void *)(write(fd, "late", 4) + close(fd));
}

static void fifos(void)
{
	SHOW(mkfifo("fifo", 0640));
	SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
	INTERRUPTED(0, open("fifo", O_RDONLY));
	const int reader = open("fifo", O_RDONLY | O_NONBLOCK);

	SHOW(mode_of(reader) + ready_now(reader) + read(reader, in, 9));
	const int first = open("fifo", O_WRONLY), second = open("fifo", O_WRONLY | O_NONBLOCK);

	SHOW(read(reader, in, 9));
	SHOW(write(first, "ab", 2) + write(second, "cde", 3) + unread(reader) + ready_now(reader));
	SHOW(lseek(reader, 0, SEEK_SET));
	SHOW(truncate("fifo", 0));
	SHOW(close(first) + read(reader, in, 99) + ready_now(reader));
	SHOW(fill(second, 1000) + ready_now(second));
	SHOW(close(second) + ready_now(reader));
	SHOW(close(reader));

	const pthread_t writer = start(write_and_leave, 0);
	const int patient = open("fifo", O_RDONLY);

	SHOW(finish(writer) + read(patient, in, 99) + read(patient, in, 99) + ready_now(patient));
	const int orphan = open("fifo", O_WRONLY), both = open("fifo", O_RDWR);

	SHOW(unlink("fifo") + write(orphan, "x", 1) + read(both, in, 9));
	catch_signal(SIGPIPE, 0);
	SHOW(close(both) + close(patient) + ready_now(orphan));
	SHOW(write(orphan, "x", 1));
	SHOW(caught);
}

static void holes(void)
{
	const int fd = open("sparse", O_RDWR | O_CREAT, 0600);
	const long far = 1L << 36;

	memset(big, 7, 3 * 4096);
	SHOW(pwrite(fd, big, 3 * 4096, 0) + pwrite(fd, big, 5, far));
	SHOW(lseek(fd, 1, SEEK_HOLE));
	SHOW(lseek(fd, 3 * 4096, SEEK_DATA));
	SHOW(lseek(fd, far, SEEK_HOLE));
	SHOW(lseek(fd, far + 5, SEEK_DATA));
	SHOW(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 4000, 4200));
	SHOW(pread(fd, in, 3 * 4096, 0) + in[3999] + in[4000] + in[8199] + 10 * in[8200]);
	SHOW(ftruncate(fd, 10) + ftruncate(fd, 9000) + pread(fd, in, 9999, 0) + in[9] + in[10] +
	     in[8500]);
	SHOW(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 50000) + lseek(fd, 0, SEEK_END));
	SHOW(fallocate(fd, 0, 20000, 1) + lseek(fd, 0, SEEK_END));
	SHOW(pread(fd, in, 9, 19999) + in[0] + in[1]);
}

/* A number that is used again carries nothing over. */
static void renewals(void)
{
	long listed = 0;

	for (int round = 0; round < 300; round++) {
		const int fd = open("again", O_RDWR | O_CREAT | O_EXCL, 0600);

		listed += ftruncate(fd, 100) + read(fd, in, 100) + in[0] + pwrite(fd, "x", 1, 0);
		listed += unlink("again") + close(fd) + mkdir("again", 0700) + rmdir("again");
	}
	for (DIR *folder = opendir("."); readdir(folder);)
		listed++;
	SHOW(listed);
}

int main(void)
{
	fifos();
	holes();
	renewals();
	return 0;
}
