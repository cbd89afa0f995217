/*
 * Open files that the OS serves. For a regular file the runtime keeps the position, reads ahead and
 * writes behind. For anything else the OS keeps the position, which other processes may share, and
 * every transfer goes straight out.
 */
#include "core/os.h"
#include "files/mirror.h"
#include "files/outside.h"
#include "files/read_ahead.h"
#include "files/write_behind.h"
#include "memory/pages.h"
#include "process/limits.h"

/* Every file system can seek this far. Beyond it, the OS is asked. */
#define SURE_POSITION INT32_MAX

static int64_t stream_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	/* A FIFO reads as ended before its first writer too, but does not poll as ready. */
	if (file->outside.awaits_writer && size > 0 && offset == MB_NO_OFFSET) {
		struct mb_wait_item item = { file->outside.handle, POLLIN, 0 };

		if (os_wait(&item, sizeof(item), 0) == 0 && !item.ready)
			return -EAGAIN;
		file->outside.awaits_writer = false;
	}
	return os_read(file->outside.handle, buffer, size, offset);
}

static void note_change(const struct file *file, uint64_t from, uint64_t to)
{
	read_ahead_forget(file->inode);
	pages_refresh_file(file->inode, from, to);
}

static int64_t stream_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	const int64_t count = outside_is_regular(file)
				      ? write_behind_write(file, buffer, size, offset)
				      : os_write(file->outside.handle, buffer, size, offset);

	if (count <= 0)
		return count;
	if (offset == MB_NO_OFFSET || file->flags & O_APPEND) {
		mirror_forget(file->inode);
		note_change(file, 0, UINT64_MAX);
	} else {
		mirror_write(file->inode, buffer, count, offset);
		note_change(file, offset, offset + count);
	}
	return count;
}

static int64_t stream_seek(struct file *file, int64_t offset, unsigned int whence)
{
	return os_seek(file->outside.handle, offset, whence);
}

static void stream_watch(const struct file *file, struct mb_wait_item *item)
{
	item->handle = file->outside.handle;
}

/* A standard stream may well be a regular file. */
static int64_t stream_map(struct file *file)
{
	return file_type(file) == S_IFREG ? SOURCE_FILE : -ENODEV;
}

static int64_t stream_list(struct file *file, void *entries, size_t size)
{
	return os_readdir(file->outside.handle, entries, size);
}

static int64_t stream_allocate(struct file *file, int mode, uint64_t offset, uint64_t size)
{
	const int64_t error = os_allocate(file->outside.handle, (unsigned int)mode, offset, size);

	write_behind_doubt_room();
	if (!error && mode)
		note_change(file, offset, UINT64_MAX);
	return error;
}

static int64_t stream_sync(struct file *file, bool data_only)
{
	return os_sync(file->outside.handle, data_only);
}

static int64_t stream_lock(struct file *file, enum mb_lock_operation operation,
			   struct mb_lock *lock)
{
	const bool takes = lock->type != F_UNLCK && operation != MB_LOCK_OPERATION_TEST &&
			   operation != MB_LOCK_OPERATION_TEST_OWN;
	const int64_t error = os_lock(file->outside.handle, operation, lock);

	/* Whoever held the lock before may have written. */
	if (!error && takes) {
		file->outside.was_locked = true;
		note_change(file, 0, UINT64_MAX);
	}
	return error;
}

static int64_t stream_control(struct file *file, enum mb_control_operation operation,
			      uint64_t argument, void *answer, size_t size)
{
	return os_control(file->outside.handle, operation, argument, answer, size);
}

static int64_t stream_close(struct file *file)
{
	if (file->outside.lender)
		return file_release(file->outside.lender);
	return os_close(file->outside.handle);
}

/* Lets the OS work out a position, and takes it over. */
static int64_t regular_ask_position(struct file *file, int64_t offset, unsigned int whence)
{
	const int64_t position = stream_seek(file, offset, whence);

	if (position >= 0) {
		file->position = position;
		file->outside.position_moved = false;
	}
	return position;
}

static int64_t regular_position(struct file *file)
{
	return file->outside.position_moved ? regular_ask_position(file, 0, SEEK_CUR)
					    : (int64_t)file->position;
}

static int64_t regular_seek(struct file *file, int64_t offset, unsigned int whence)
{
	if (whence != SEEK_SET && whence != SEEK_CUR)
		return regular_ask_position(file, offset, whence);

	const int64_t base = whence == SEEK_CUR ? regular_position(file) : 0;

	if (base < 0 || (whence == SEEK_CUR && offset == 0))
		return base;

	const int64_t target = (uint64_t)base + offset;

	if (target > SURE_POSITION)
		return regular_ask_position(file, target, SEEK_SET);
	if (target >= 0)
		file->outside.position_moved = false;
	return file_move_to(file, base, offset);
}

/* Where a transfer starts, or an error. The OS may have put the position at its very limit. */
static int64_t regular_start(struct file *file, size_t size, uint64_t offset)
{
	const int64_t start = offset == MB_NO_OFFSET ? regular_position(file) : (int64_t)offset;

	return start >= 0 && size > (uint64_t)(INT64_MAX - start) ? -EINVAL : start;
}

static int64_t regular_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	const int64_t start = regular_start(file, size, offset);

	if (start < 0)
		return start;

	const int64_t count = file->outside.was_locked ? mirror_read(file, buffer, size, start)
						       : read_ahead_read(file, buffer, size, start);

	if (count > 0 && offset == MB_NO_OFFSET)
		file->position += count;
	return count;
}

/* How much of a write RLIMIT_FSIZE allows, or an error. */
static int64_t allowed_size(struct file *file, size_t size, uint64_t offset)
{
	struct mb_stat stat;

	if (limit_of(RLIMIT_FSIZE) == RLIM_INFINITY)
		return size;
	if (file->flags & O_APPEND && file_stat(file, &stat) == 0)
		offset = stat.size;
	if (!limit_allows_file_size(offset + 1))
		return -EFBIG;
	return min(size, limit_of(RLIMIT_FSIZE) - offset);
}

static int64_t regular_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	const bool moves = offset == MB_NO_OFFSET, appends = moves && file->flags & O_APPEND;
	const int64_t start = appends ? 0 : regular_start(file, size, offset);

	if (size == 0)
		return 0;
	int64_t count = start < 0 ? start : allowed_size(file, size, start);

	if (count > 0)
		count = stream_write(file, buffer, count, appends ? MB_NO_OFFSET : (uint64_t)start);
	if (count > 0 && appends)
		file->outside.position_moved = true;
	else if (count > 0 && moves)
		file->position += count;
	return count;
}

static int64_t regular_map(struct file *file)
{
	(void)file;
	return SOURCE_FILE;
}

static int64_t regular_control(struct file *file, enum mb_control_operation operation,
			       uint64_t argument, void *answer, size_t size)
{
	if (operation == MB_CONTROL_OPERATION_SET_APPEND)
		return stream_control(file, operation, argument, answer, size);
	if (operation != MB_CONTROL_OPERATION_UNREAD)
		return -ENOTTY;

	struct mb_stat stat;
	const int64_t position = regular_position(file);
	const int64_t error = position < 0 ? position : file_stat(file, &stat);

	if (!error)
		*(uint32_t *)answer = stat.size - position;
	return error;
}

/* Folders and O_PATH handles too: the OS gives the right error for what they cannot do. */
static const struct file_operations stream_operations = {
	.file_system = &outside_file_system,
	.read = stream_read,
	.write = stream_write,
	.seek = stream_seek,
	.watch = stream_watch,
	.map = stream_map,
	.list = stream_list,
	.allocate = stream_allocate,
	.sync = stream_sync,
	.lock = stream_lock,
	.control = stream_control,
	.close = stream_close,
};

static const struct file_operations regular_operations = {
	.file_system = &outside_file_system,
	.read = regular_read,
	.write = regular_write,
	.seek = regular_seek,
	.map = regular_map,
	.allocate = stream_allocate,
	.sync = stream_sync,
	.lock = stream_lock,
	.control = regular_control,
	.close = stream_close,
};

struct file *outside_adopt(uint32_t handle, const struct mb_opened *opened, uint32_t flags)
{
	const bool regular = opened->handle_class == MB_HANDLE_CLASS_FILE && handle >= MB_STREAMS;
	struct file *file = file_create(regular ? &regular_operations : &stream_operations, flags,
					opened->device, opened->inode);

	file->outside.handle = handle;
	return file;
}

bool outside_is_regular(const struct file *file)
{
	return file->operations == &regular_operations;
}

struct file *outside_borrow(struct file *lender, uint32_t flags)
{
	struct file *file = file_create(&stream_operations, flags, lender->inode->device,
					lender->inode->number);

	if (lender->outside.lender)
		lender = lender->outside.lender;
	file->outside.handle = lender->outside.handle;
	file->outside.is_attested = lender->outside.is_attested;
	file->outside.lender = file_hold(lender);
	return file;
}

struct file *outside_standard_stream(uint32_t handle)
{
	require(handle < MB_STREAMS);
	return outside_adopt(handle, &inherited.streams[handle], inherited.streams[handle].flags);
}

struct file *outside_first_directory(void)
{
	const struct mb_opened opened = { .handle_class = MB_HANDLE_CLASS_PATH };

	return outside_adopt(MB_START_DIRECTORY, &opened, O_PATH | O_DIRECTORY);
}
