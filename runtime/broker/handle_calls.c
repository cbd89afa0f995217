/*
 * The OS calls on an open handle. The grants were applied when it was opened.
 *
 * A standard stream shares its flags with the caller, so it is never made non-blocking. Instead it
 * is read only when poll() allows, and written in pieces that a writable pipe always has room for.
 */
#include "calls.h"
#include "errors.h"

#include <dirent.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

static bool is_ready(const struct handle *handle, short events)
{
	struct pollfd watched = { .fd = handle->fd, .events = events };

	return poll(&watched, 1, 0) > 0;
}

/* Calls that Linux refuses or finishes at once need no poll(), which might never allow them. */
static bool could_block(const struct handle *handle, size_t size, uint64_t offset,
			uint32_t wrong_access)
{
	return handle->may_block && (handle->opened.flags & O_ACCMODE) != wrong_access && size &&
	       offset == MB_NO_OFFSET;
}

int64_t serve_close(const struct call *call)
{
	const int fd = call->handle->fd;
	const int64_t result = checked(close(fd));

	handles_remove(call->handle);
	if (fd < (int)MB_STREAMS)
		handles_plug_streams();
	return result;
}

int64_t serve_read(const struct call *call)
{
	const struct handle *handle = call->handle;
	void *data = call->bytes[MB_AT_READ_DATA].data;
	const size_t size = call->bytes[MB_AT_READ_DATA].size;
	const uint64_t offset = call->integers[MB_AT_READ_OFFSET];

	if (could_block(handle, size, offset, O_WRONLY) && !is_ready(handle, POLLIN))
		return -EAGAIN;
	if (offset == MB_NO_OFFSET)
		return checked(TEMP_FAILURE_RETRY(read(handle->fd, data, size)));
	return checked(TEMP_FAILURE_RETRY(pread(handle->fd, data, size, (off_t)offset)));
}

static int64_t write_once(int fd, const char *data, size_t size, uint64_t offset)
{
	if (offset == MB_NO_OFFSET)
		return checked(TEMP_FAILURE_RETRY(write(fd, data, size)));
	return checked(TEMP_FAILURE_RETRY(pwrite(fd, data, size, (off_t)offset)));
}

static int64_t write_in_pieces(const struct handle *handle, const char *data, size_t size)
{
	size_t done = 0;

	while (done < size) {
		const size_t piece = MIN(size - done, PIPE_BUF);
		int64_t written = -EAGAIN;

		if (is_ready(handle, POLLOUT))
			written = write_once(handle->fd, data + done, piece, MB_NO_OFFSET);
		if (written < 0)
			return done ? (int64_t)done : written;
		done += (size_t)written;
		if ((size_t)written != piece)
			break;
	}
	return (int64_t)done;
}

int64_t serve_write(const struct call *call)
{
	const struct handle *handle = call->handle;
	const char *data = call->bytes[MB_AT_WRITE_DATA].data;
	const size_t size = call->bytes[MB_AT_WRITE_DATA].size;
	const uint64_t offset = call->integers[MB_AT_WRITE_OFFSET];

	/* What the box opened itself is non-blocking, and takes as much as it has room for. */
	if (handle->path[0] || !could_block(handle, size, offset, O_RDONLY))
		return write_once(handle->fd, data, size, offset);
	return write_in_pieces(handle, data, size);
}

static int64_t write_whole(int fd, const char *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		const int64_t written = write_once(fd, data + done, size - done,
						   offset == MB_NO_OFFSET ? offset : offset + done);

		if (written <= 0)
			return written ?: -EIO;
		done += (size_t)written;
	}
	return 0;
}

int64_t serve_held_writes(const struct call *call)
{
	const char *data = call->bytes[MB_AT_WRITE_DATA].data;
	const size_t size = call->bytes[MB_AT_WRITE_DATA].size;
	struct mb_held_write held;

	for (size_t at = 0; at < size; at += held.size) {
		if (size - at < sizeof(held))
			return -EINVAL;
		memcpy(&held, data + at, sizeof(held));
		/* The compiler must not read the buffer again in place of the copy. */
		__asm__ volatile("" : : "r"(&held) : "memory");
		at += sizeof(held);
		if (held.size > size - at)
			return -EINVAL;

		const struct handle *handle = handles_get(held.handle);

		if (!handle || handle->opened.handle_class != MB_HANDLE_CLASS_FILE)
			return -EBADF;

		const int64_t error = write_whole(handle->fd, data + at, held.size, held.offset);

		if (error)
			return error;
	}
	return (int64_t)size;
}

int64_t serve_seek(const struct call *call)
{
	return checked(lseek(call->handle->fd, (off_t)call->integers[MB_AT_SEEK_OFFSET],
			     (int)call->integers[MB_AT_SEEK_WHENCE]));
}

int64_t serve_readdir(const struct call *call)
{
	return checked(getdents64(call->handle->fd, call->bytes[MB_AT_READDIR_ENTRIES].data,
				  call->bytes[MB_AT_READDIR_ENTRIES].size));
}

int64_t serve_locate(const struct call *call)
{
	const size_t size = strlen(call->handle->path);

	if (call->handle->removed || size == 0)
		return -ENOENT;
	if (size > call->bytes[MB_AT_LOCATE_PATH].size)
		return -ENAMETOOLONG;
	memcpy(call->bytes[MB_AT_LOCATE_PATH].data, call->handle->path, size);
	return (int64_t)size;
}

int64_t serve_allocate(const struct call *call)
{
	return checked(TEMP_FAILURE_RETRY(fallocate(call->handle->fd, (int)call->flags,
						    (off_t)call->integers[MB_AT_ALLOCATE_OFFSET],
						    (off_t)call->integers[MB_AT_ALLOCATE_SIZE])));
}

int64_t serve_sync(const struct call *call)
{
	const int fd = call->handle->fd;

	return checked(call->integers[MB_AT_SYNC_DATA_ONLY] ? fdatasync(fd) : fsync(fd));
}

int64_t serve_lock(const struct call *call)
{
	static const int whole[] = {
		[F_RDLCK] = LOCK_SH, [F_WRLCK] = LOCK_EX, [F_UNLCK] = LOCK_UN
	};
	static const int commands[] = {
		[MB_LOCK_OPERATION_SET] = F_SETLK,
		[MB_LOCK_OPERATION_TEST] = F_GETLK,
		[MB_LOCK_OPERATION_SET_OWN] = F_OFD_SETLK,
		[MB_LOCK_OPERATION_TEST_OWN] = F_OFD_GETLK,
	};
	const uint64_t operation = call->integers[MB_AT_LOCK_OPERATION];
	volatile struct mb_lock *record = call->bytes[MB_AT_LOCK_LOCK].data;
	const struct mb_lock asked = *record;
	struct flock lock = { (short)asked.type, (short)asked.whence, asked.start, asked.length,
			      (pid_t)asked.pid };

	if (operation > MB_LOCK_OPERATION_TEST_OWN || asked.type > F_UNLCK ||
	    asked.whence > SEEK_END)
		return -EINVAL;
	if (operation == MB_LOCK_OPERATION_WHOLE)
		return checked(flock(call->handle->fd, whole[asked.type] | LOCK_NB));
	if (fcntl(call->handle->fd, commands[operation], &lock))
		return checked(-1);
	*record = (struct mb_lock){ (uint32_t)lock.l_type, (uint32_t)lock.l_whence, lock.l_start,
				    lock.l_len, lock.l_pid };
	return 0;
}

static int64_t set_append(int fd, bool append)
{
	const int others = fcntl(fd, F_GETFL) & ~O_APPEND;

	return checked(fcntl(fd, F_SETFL, append ? others | O_APPEND : others));
}

int64_t serve_control(const struct call *call)
{
	static const struct {
		unsigned long request;
		size_t size;
	} queries[] = {
		[MB_CONTROL_OPERATION_TERMINAL] = { TCGETS, 36 },
		[MB_CONTROL_OPERATION_WINDOW] = { TIOCGWINSZ, 8 },
		[MB_CONTROL_OPERATION_UNREAD] = { FIONREAD, 4 },
	};
	const uint64_t operation = call->integers[MB_AT_CONTROL_OPERATION];
	void *answer = call->bytes[MB_AT_CONTROL_ANSWER].data;
	const size_t size = call->bytes[MB_AT_CONTROL_ANSWER].size;

	if (operation > MB_CONTROL_OPERATION_UNREAD || size < queries[operation].size)
		return -EINVAL;
	memset(answer, 0, size);
	if (operation == MB_CONTROL_OPERATION_SET_APPEND)
		return set_append(call->handle->fd, call->integers[MB_AT_CONTROL_ARGUMENT]);
	return ioctl(call->handle->fd, queries[operation].request, answer) < 0 ? checked(-1) : 0;
}
