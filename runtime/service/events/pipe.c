#include "events/pipe.h"

#include "core/syscall.h"
#include "events/waiting.h"
#include "files/descriptors.h"
#include "files/inside.h"
#include "memory/heap.h"

#define USUAL_PAGES 16
#define LARGEST_SIZE (1U << 20)

void pipe_drop(struct pipe *pipe, size_t size)
{
	const bool was_full = pipe_room(pipe) == 0;

	chunks_drop(&pipe->pages, size);
	if (pipe->writer && was_full && pipe_room(pipe) > 0)
		file_notify(pipe->writer, WRITABLE);
}

static int64_t pipe_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	struct pipe *pipe = file->object;

	if (offset != MB_NO_OFFSET)
		return -ESPIPE;
	if (size == 0 || pipe->pages.count == 0)
		return size > 0 && pipe->writer ? -EAGAIN : 0;
	size = chunks_peek(&pipe->pages, buffer, size);
	pipe_drop(pipe, size);
	return size;
}

static int64_t pipe_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	struct pipe *pipe = file->object;

	if (offset != MB_NO_OFFSET)
		return -ESPIPE;
	if (size == 0 || !pipe->reader)
		return size == 0 ? 0 : -EPIPE;
	size = chunks_fill_pages(&pipe->pages, pipe->most_pages, buffer, size,
				 file->flags & O_DIRECT);
	if (size == 0)
		return -EAGAIN;
	file_notify(pipe->reader, READABLE);
	return size;
}

static uint32_t pipe_poll(struct file *file)
{
	const struct pipe *pipe = file->object;

	if (file == pipe->reader)
		return (pipe->pages.count ? READABLE : 0) | (pipe->writer ? 0 : POLLHUP);
	return (pipe_room(pipe) ? WRITABLE : 0) | (pipe->reader ? 0 : POLLERR);
}

static int64_t pipe_control(struct file *file, enum mb_control_operation operation,
			    uint64_t argument, void *answer, size_t size)
{
	(void)argument;
	return file_answer_unread(operation, ((struct pipe *)file->object)->pages.size, answer,
				  size);
}

static int64_t pipe_close(struct file *file)
{
	struct pipe *pipe = file->object;
	struct file *other = file == pipe->reader ? pipe->writer : pipe->reader;

	*(file == pipe->reader ? &pipe->reader : &pipe->writer) = NULL;
	if (other) {
		file_notify(other, UNASKED);
		return 0;
	}
	chunks_clear(&pipe->pages);
	heap_free(pipe, sizeof(*pipe));
	return 0;
}

static const struct file_operations pipe_operations = {
	.file_system = &inside_file_system,
	.read = pipe_read,
	.write = pipe_write,
	.seek = file_seek_refused,
	.poll = pipe_poll,
	.control = pipe_control,
	.close = pipe_close,
};

struct pipe *pipe_of(const struct file *file)
{
	return file->operations == &pipe_operations ? file->object : NULL;
}

int64_t pipe_control_size(const struct file *file, bool sets, uint32_t size)
{
	struct pipe *pipe = pipe_of(file);
	size_t pages = 1;

	if (!pipe)
		return -EBADF;
	if (!sets)
		return pipe->most_pages * PAGE;
	if (size > LARGEST_SIZE)
		return size > 1U << 31 ? -EINVAL : -EPERM;
	while (pages * PAGE < size)
		pages *= 2;
	if (pages < pipe->pages.count)
		return -EBUSY;
	pipe->most_pages = pages;
	if (pipe->writer)
		file_notify(pipe->writer, WRITABLE);
	return pages * PAGE;
}

SYSCALL(pipe2, uint64_t numbers, int flags)
{
	if (flags & ~(O_CLOEXEC | O_NONBLOCK | O_DIRECT))
		return -EINVAL;

	struct pipe *pipe = heap_allocate(sizeof(*pipe));
	const uint64_t inode = inside_new_inode();

	pipe->most_pages = USUAL_PAGES;
	pipe->reader = inside_create(INSIDE_PIPE, inode, &pipe_operations, pipe);
	pipe->writer = inside_create(INSIDE_PIPE, inode, &pipe_operations, pipe);
	pipe->reader->flags = O_RDONLY | (flags & O_NONBLOCK);
	pipe->writer->flags = O_WRONLY | (flags & (O_NONBLOCK | O_DIRECT));
	return descriptors_add_pair(pipe->reader, pipe->writer, flags & O_CLOEXEC, numbers);
}

SYSCALL(pipe, uint64_t numbers)
{
	return serve_pipe2(numbers, 0);
}
