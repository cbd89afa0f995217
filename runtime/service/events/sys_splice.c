/* splice, between a pipe of the program's and any file. The bytes are copied. */
#include "core/syscall.h"
#include "events/pipe.h"
#include "files/descriptors.h"
#include "files/transfer.h"
#include "memory/shared.h"
#include "memory/user.h"

#define SPLICE_F_NONBLOCK 2
#define SPLICE_F_ALL 15

struct end {
	struct file *file;
	/* Where the program keeps the offset, or zero. */
	uint64_t pointer;
	uint64_t offset;
};

static int64_t read_offset(struct end *end)
{
	if (!end->pointer)
		return 0;
	if (pipe_of(end->file))
		return -ESPIPE;
	if (user_read(&end->offset, end->pointer, sizeof(end->offset)))
		return -EFAULT;
	return end->offset > INT64_MAX || file_position(end->file) < 0 ? -EINVAL : 0;
}

/* No more is taken from the source than the target takes. `stalled` is the end to wait for. */
static int64_t try_splice(const struct end *from, const struct end *to, size_t size,
			  const struct end **stalled)
{
	struct pipe *source = pipe_of(from->file), *target = pipe_of(to->file);
	char *buffer = transfer_buffer();
	int64_t count;

	*stalled = to;
	if (!source && target->reader && pipe_room(target) == 0)
		return -EAGAIN;
	if (!source && !target->reader)
		return transfer_write(to->file, buffer, 1, MB_NO_OFFSET);
	*stalled = from;
	if (!source)
		count = transfer_read(from->file, buffer, min(size, pipe_room(target)),
				      from->offset);
	else if (source->pages.count == 0)
		count = source->writer ? -EAGAIN : 0;
	else
		count = chunks_peek(&source->pages, buffer, size);
	if (count <= 0)
		return count;
	*stalled = to;
	count = transfer_write(to->file, buffer, count, to->offset);
	if (source && count > 0)
		pipe_drop(source, count);
	return count;
}

static int64_t splice_ends(const struct end *from, const struct end *to, size_t size, bool waits)
{
	const struct end *stalled;
	int64_t count;

	shared_settle_whole(from->file->inode);
	shared_settle_whole(to->file->inode);
	do {
		count = try_splice(from, to, size, &stalled);
		if (count != -EAGAIN || (!waits && pipe_of(stalled->file)))
			return count;
		count = transfer_wait(stalled->file, stalled == from ? POLLIN : POLLOUT);
	} while (count == 0);
	return count;
}

SYSCALL(splice, int from_fd, uint64_t from_offset, int to_fd, uint64_t to_offset, size_t size,
	unsigned int flags)
{
	struct end from = { descriptor_file(from_fd), from_offset, MB_NO_OFFSET };
	struct end to = { descriptor_file(to_fd), to_offset, MB_NO_OFFSET };

	if (size == 0 || flags & ~SPLICE_F_ALL)
		return size == 0 ? 0 : -EINVAL;
	if (!from.file || !to.file || !file_is_readable(from.file) || !file_is_writable(to.file))
		return -EBADF;
	int64_t result = read_offset(&from) ?: read_offset(&to);

	if (result)
		return result;
	/* The pipe must not change between the two halves of the copy. */
	if (pipe_of(from.file) == pipe_of(to.file) || to.file->flags & O_APPEND ||
	    from.file->operations->runs_the_program || to.file->operations->runs_the_program)
		return -EINVAL;
	file_hold(from.file);
	file_hold(to.file);
	result = splice_ends(&from, &to, min(size, MB_IO_SIZE), !(flags & SPLICE_F_NONBLOCK));
	file_release(from.file);
	file_release(to.file);
	if (result <= 0)
		return result;
	from.offset += result;
	to.offset += result;
	return user_write_optional(from_offset, &from.offset, sizeof(from.offset)) ?:
	       user_write_optional(to_offset, &to.offset, sizeof(to.offset))   ?: result;
}
