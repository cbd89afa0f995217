/* FIFOs in memory. Unlike a pipe, one can have any number of open files at either end. */
#include "events/chunks.h"
#include "events/waiting.h"
#include "handlers/memory.h"
#include "memory/heap.h"
#include "protected/volume.h"

#define MOST_PAGES 16

/* It exists while the FIFO is open. */
struct fifo {
	struct chunks pages;
	struct list ends;
	struct {
		size_t open;
		/* Counts up, so that an end which came and went is still noticed. */
		uint64_t opened;
	} readers, writers;
};

struct end {
	struct link link;
	struct file *file;
	/* As on Linux, a reader is not hung up on before it has had a writer. */
	uint64_t writers_before;
};

static struct fifo *fifo_of(const struct file *file)
{
	return file->stored->special;
}

static void notify(const struct fifo *fifo, uint32_t events)
{
	FOR_EACH (struct end, end, &fifo->ends, link)
		file_notify(end->file, events);
}

static int64_t fifo_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	struct fifo *fifo = fifo_of(file);

	if (offset != MB_NO_OFFSET)
		return -ESPIPE;
	if (size == 0 || fifo->pages.count == 0)
		return size > 0 && fifo->writers.open ? -EAGAIN : 0;
	size = chunks_peek(&fifo->pages, buffer, size);
	chunks_drop(&fifo->pages, size);
	notify(fifo, WRITABLE);
	return size;
}

static int64_t fifo_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	struct fifo *fifo = fifo_of(file);

	if (offset != MB_NO_OFFSET)
		return -ESPIPE;
	if (size == 0 || !fifo->readers.open)
		return size == 0 ? 0 : -EPIPE;
	size = chunks_fill_pages(&fifo->pages, MOST_PAGES, buffer, size, false);
	if (size == 0)
		return -EAGAIN;
	notify(fifo, READABLE);
	return size;
}

static uint32_t fifo_poll(struct file *file)
{
	const struct fifo *fifo = fifo_of(file);
	const struct end *end = file->object;
	const bool is_hung_up = !fifo->writers.open && fifo->writers.opened > end->writers_before;
	const uint32_t reading = (fifo->pages.count ? READABLE : 0) | (is_hung_up ? POLLHUP : 0);
	const uint32_t writing = (fifo->pages.count < MOST_PAGES ? WRITABLE : 0) |
				 (fifo->readers.open ? 0 : POLLERR);

	return (file_is_readable(file) ? reading : 0) | (file_is_writable(file) ? writing : 0);
}

static int64_t fifo_control(struct file *file, enum mb_control_operation operation,
			    uint64_t argument, void *answer, size_t size)
{
	(void)argument;
	return file_answer_unread(operation, fifo_of(file)->pages.size, answer, size);
}

static int64_t fifo_close(struct file *file)
{
	struct object *object = file->stored;
	struct fifo *fifo = fifo_of(file);
	struct end *end = file->object;

	list_remove(&end->link);
	heap_free(end, sizeof(*end));
	fifo->readers.open -= file_is_readable(file);
	fifo->writers.open -= file_is_writable(file);
	notify(fifo, UNASKED);
	if (!fifo->ends.first) {
		chunks_clear(&fifo->pages);
		heap_free(fifo, sizeof(*fifo));
		object->special = NULL;
	}
	object->open_files--;
	object_put(object);
	return 0;
}

static const struct file_operations operations = {
	.file_system = &protected_file_system,
	.read = fifo_read,
	.write = fifo_write,
	.seek = file_seek_refused,
	.poll = fifo_poll,
	.control = fifo_control,
	.close = fifo_close,
};

static struct file *add_end(struct object *object, uint32_t flags)
{
	struct fifo *fifo = object->special = object->special ?: heap_allocate(sizeof(*fifo));
	struct file *file =
		file_create(&operations, flags, (uintptr_t)object->volume, object->number);
	struct end *end = file->object = heap_allocate(sizeof(*end));

	file->stored = object;
	object->open_files++;
	end->file = file;
	end->writers_before = fifo->writers.open ? 0 : fifo->writers.opened;
	list_append(&fifo->ends, &end->link);
	fifo->readers.open += file_is_readable(file);
	fifo->readers.opened += file_is_readable(file);
	fifo->writers.open += file_is_writable(file);
	fifo->writers.opened += file_is_writable(file);
	notify(fifo, 0);
	return file;
}

int64_t fifo_open(struct object *object, uint32_t flags, struct file **file)
{
	const struct fifo *fifo = object->special;
	const bool reads = (flags & O_ACCMODE) == O_RDONLY;

	if ((flags & O_ACCMODE) == O_ACCMODE)
		return -EINVAL;
	if ((flags & (O_ACCMODE | O_NONBLOCK)) == (O_WRONLY | O_NONBLOCK) &&
	    !(fifo && fifo->readers.open))
		return -ENXIO;
	*file = add_end(object, flags);
	fifo = object->special;

	const __auto_type others = reads ? &fifo->writers : &fifo->readers;
	const uint64_t before = others->opened;

	while (!(flags & O_NONBLOCK) && !others->open && others->opened == before) {
		if (wait_for_change(*file, 0, NEVER) == -EINTR) {
			file_release(*file);
			return -ERESTARTSYS;
		}
	}
	return 0;
}
