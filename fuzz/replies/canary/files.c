/* Calls on open files. */
#include "canary.h"

#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#define FILES 4
#define DIRENT_LENGTH 16
#define DIRENT_NAME 19
#define NAME_SIZE 255
/* Of the kernel's `struct termios`. */
#define TERMINAL_SIZE 36

static int files[FILES] = { -1, -1, -1, -1 };

static void reopen(int *file)
{
	const long flags = ONE_OF(O_RDWR | O_CREAT, O_RDWR | O_CREAT, O_RDWR | O_CREAT | O_TRUNC,
				  O_RDWR | O_APPEND, O_WRONLY, O_RDONLY, O_RDONLY, O_PATH);

	descriptor_close(file);
	*file = descriptor_made(SYS(open, some_name(), INT(flags | O_NONBLOCK), INT(0700)));
}

int some_file(void)
{
	int *file = &files[below(FILES)];

	if (!below(12) && SYS(fcntl, STDOUT_FILENO, F_GETFD) == 0)
		return STDOUT_FILENO;
	if (*file < 0 || !below(10))
		reopen(file);
	return *file;
}

static void do_read(void)
{
	const int file = some_file();
	const long size = (long)some_size();

	/* Small reads in a row are served from what was read ahead. */
	for (long left = size < 50 ? 6 : 1; left > 0; left--) {
		char *bytes = (char *)guarded(size + 1) + 1;
		const long count = below(4) ? SYS(read, INT(file), bytes, size)
					    : SYS(pread64, INT(file), bytes, size, below(9000));

		CHECK(count <= size);
		allow(bytes, count);
	}
}

static void do_vectors(void)
{
	const int file = some_file();
	const bool reads = below(2);
	struct iovec vectors[3];
	long left;

	for (size_t i = 0; i < COUNT_OF(vectors); i++) {
		const size_t size = some_size() / 2;

		vectors[i] = (struct iovec){ reads ? guarded(size) : open_bytes(size), size };
	}
	left = reads ? SYS(readv, INT(file), vectors, 3) : SYS(writev, INT(file), vectors, 3);
	for (size_t i = 0; i < COUNT_OF(vectors); left -= (long)vectors[i++].iov_len)
		allow(vectors[i].iov_base,
		      left < (long)vectors[i].iov_len ? left : (long)vectors[i].iov_len);
	CHECK(left <= 0);
}

static void do_write(void)
{
	const int file = some_file();
	const long size = (long)some_size();
	const void *bytes = open_bytes(size);

	CHECK((below(3) ? SYS(write, INT(file), bytes, size)
			: SYS(pwrite64, INT(file), bytes, size, below(9000))) <= size);
}

static void do_seek(void)
{
	const int file = some_file();

	SYS(lseek, INT(file), ONE_OF(0, 0, 7, -3, 1L << 32), INT(below(5)));
	SYS(lseek, INT(file), 0, INT(SEEK_CUR));
}

static void do_copy(void)
{
	const int from = some_file(), to = some_file();
	const long size = (long)some_size();
	long *offset = below(2) ? NULL : NEW(long);

	if (offset)
		*offset = 5;

	const long count =
		below(2) ? SYS(sendfile, INT(to), INT(from), offset, size)
			 : SYS(copy_file_range, INT(from), offset, INT(to), NULL, size, INT(0));

	CHECK(count <= size);
	CHECK(!offset || *offset == 5 + (count > 0 ? count : 0));
}

static void check_entries(const char *entries, long size)
{
	for (uint16_t length; size > 0; entries += length, size -= length) {
		CHECK(size > DIRENT_NAME);
		memcpy(&length, entries + DIRENT_LENGTH, sizeof(length));
		CHECK(length > DIRENT_NAME && length <= size && length % 8 == 0);

		const char *name = entries + DIRENT_NAME;
		const char *end = memchr(name, 0, length - DIRENT_NAME);

		CHECK(end && end > name && end - name <= NAME_SIZE && !strchr(name, '/'));
	}
}

static void do_list(void)
{
	int folder = descriptor_made(SYS(open, "plain", INT(O_RDONLY | O_DIRECTORY)));
	const int file = below(8) ? folder : some_file();

	for (int left = 3; left > 0; left--) {
		const long size = ONE_OF(0, 23, 24, 64, 600, 4000);
		char *entries = guarded(size);
		const long count = SYS(getdents64, INT(file), entries, INT(size));

		CHECK(count <= size);
		check_entries(entries, count);
		allow(entries, count);
	}
	descriptor_close(&folder);
}

static void do_resize(void)
{
	const int file = some_file();

	CHECK((below(2) ? SYS(ftruncate, INT(file), below(20000))
			: SYS(fallocate, INT(file), INT(ONE_OF(0, 1, 3)), below(9000),
			      1 + below(9000))) <= 0);
}

static void do_sync(void)
{
	const int file = some_file();

	CHECK((below(2) ? SYS(fsync, INT(file)) : SYS(fdatasync, INT(file))) <= 0);
}

static void do_lock(void)
{
	const int file = some_file();
	const long command = ONE_OF(F_SETLK, F_GETLK, F_OFD_SETLK, F_OFD_GETLK);
	struct flock *lock = NEW(struct flock);

	lock->l_type = (short)below(3);
	lock->l_whence = (short)below(3);
	lock->l_start = below(100);
	lock->l_len = below(100);
	if (command == F_OFD_SETLK || command == F_OFD_GETLK)
		lock->l_pid = 0;
	CHECK(SYS(fcntl, INT(file), INT(command), lock) <= 0);
	CHECK(lock->l_type >= F_RDLCK && lock->l_type <= F_UNLCK);
	CHECK(lock->l_whence >= SEEK_SET && lock->l_whence <= SEEK_END);
	CHECK(SYS(flock, INT(file), INT(ONE_OF(LOCK_SH, LOCK_EX, LOCK_UN) | LOCK_NB)) <= 0);
}

static void do_control(void)
{
	static const long queries[][2] = { { TCGETS, TERMINAL_SIZE },
					   { TIOCGWINSZ, sizeof(struct winsize) },
					   { FIONREAD, sizeof(int) } };
	const long *query = queries[below(COUNT_OF(queries))];
	const int file = below(2) ? some_file() : STDERR_FILENO;
	void *answer = guarded(query[1]);
	const long result = SYS(ioctl, INT(file), INT(query[0]), answer);

	CHECK(result <= 0);
	allow(answer, result ? 0 : query[1]);
	CHECK(SYS(fcntl, INT(some_file()), INT(F_SETFL), INT(O_NONBLOCK | ONE_OF(0, O_APPEND))) <=
	      0);
}

const struct action file_actions[] = {
	{ do_read, 4 }, { do_vectors, 2 }, { do_write, 4 },  { do_seek, 3 },
	{ do_copy, 2 }, { do_list, 2 },	   { do_resize, 3 }, { do_sync, 1 },
	{ do_lock, 2 }, { do_control, 2 }, { NULL, 0 },
};
