/* The files behind a route to methods. */
#include "handlers/methods.h"

#include "core/hash.h"
#include "events/waiting.h"
#include "memory/heap.h"
#include "memory/user.h"
#include "threads/thread.h"

/* The most that goes through the program's stack, where a buffer is the runtime's own. */
#define BOUNCE_SIZE 4096
#define LAST_ERRNO 133

struct served {
	/* Its key is the address of `shared`. */
	struct hash_link link;
	/* The program reads and writes this in place. */
	struct minibox_file shared;
	struct file *file;
	bool is_open;
	uint64_t notifications;
	struct link closed;
	size_t name_size;
	char name[];
};

static struct hash_table by_address;
static struct list closed;

/* The runtime's own errors, such as ERESTARTSYS, are not a method's to give. */
static int64_t checked(int64_t result, size_t most)
{
	return result < -LAST_ERRNO || result > (int64_t)most ? -EIO : result;
}

static int64_t call_open(struct served *served)
{
	const size_t size = served->name_size + 1;
	const uint64_t name = method_scratch(size);
	const uint64_t arguments[] = { (uintptr_t)&served->shared, name, served->file->flags, 0 };

	if (!methods_table())
		return -ENXIO;
	if (user_write(name, served->name, size))
		return -EFAULT;
	/* Before the call, so that a second thread does not open a stream again. */
	served->is_open = true;

	const int64_t error = checked(method_call(methods_table()->open, size, arguments), 0);

	served->is_open = !error;
	return error;
}

static int64_t call_mover(struct served *served, bool writes, char *buffer, size_t size,
			  uint64_t offset)
{
	const void *method =
		writes ? (const void *)methods_table()->write : (const void *)methods_table()->read;
	/* Otherwise the method could not pass the buffer on to a system call. */
	const size_t bounced = (uintptr_t)buffer >= MB_PROGRAM_END ? min(size, BOUNCE_SIZE) : 0;
	const uint64_t bytes = bounced ? method_scratch(bounced) : (uintptr_t)buffer;
	const uint64_t arguments[] = { (uintptr_t)&served->shared, bytes, bounced ?: size, offset };
	uint64_t notifications;
	int64_t count;

	if (!method)
		return -EINVAL;
	if (writes && bounced && user_write(bytes, buffer, bounced))
		return -EFAULT;
	/* A notification that came meanwhile would be lost on a thread that is about to wait. */
	do {
		notifications = served->notifications;
		count = checked(method_call(method, bounced, arguments), bounced ?: size);
	} while (count == -EAGAIN && served->notifications != notifications);
	if (!writes && bounced && count > 0 && user_read(buffer, bytes, count))
		return -EFAULT;
	return count;
}

static int64_t move(struct file *file, bool writes, char *buffer, size_t size, uint64_t offset)
{
	struct served *served = file->object;

	if (!served->is_open) {
		/* Opening may use the runtime's buffer, so the caller has to fill it again. */
		const bool is_spoilt = writes && (uintptr_t)buffer >= MB_PROGRAM_END;
		const int64_t error = call_open(served);

		if (error || is_spoilt)
			return error ?: -ERESTARTNOINTR;
	}

	const bool is_stream = served->shared.size < 0, own = offset == MB_NO_OFFSET;

	if (size == 0 || (is_stream && !own))
		return is_stream && !own ? -ESPIPE : 0;
	if (!is_stream && writes && file->flags & O_APPEND)
		offset = served->shared.size;
	else if (!is_stream && own)
		offset = file->position;

	const int64_t count = call_mover(served, writes, buffer, size, offset);

	if (count > 0 && own && !is_stream)
		file->position = offset + count;
	return count;
}

static int64_t served_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	return move(file, false, buffer, size, offset);
}

static int64_t served_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	return move(file, true, (char *)buffer, size, offset);
}

static int64_t served_seek(struct file *file, int64_t offset, unsigned int whence)
{
	const long size = ((struct served *)file->object)->shared.size;

	return size < 0 ? -ESPIPE : file_seek_within(file, size, offset, whence);
}

static uint32_t served_poll(struct file *file)
{
	const uint32_t ready = ((struct served *)file->object)->shared.ready;

	return (ready & POLLIN ? READABLE : 0) | (ready & POLLOUT ? WRITABLE : 0) |
	       (ready & (UNASKED | POLLPRI | POLLRDHUP));
}

static int64_t served_close(struct file *file)
{
	struct served *served = file->object;

	served->file = NULL;
	list_append(&closed, &served->closed);
	return 0;
}

static const struct file_operations operations = {
	.file_system = &routed_file_system,
	.read = served_read,
	.write = served_write,
	.seek = served_seek,
	.poll = served_poll,
	.runs_the_program = true,
	.close = served_close,
};

static struct file *create(const char *name, size_t size, uint32_t flags)
{
	struct served *served = heap_allocate(sizeof(*served) + size + 1);

	served->shared = (struct minibox_file){ .size = -1, .ready = POLLIN | POLLOUT };
	served->name_size = size;
	memcpy(served->name, name, size);
	served->file = file_create(&operations, flags, 0, hash_bytes(name, size));
	served->file->object = served;
	hash_insert(&by_address, &served->link, (uintptr_t)&served->shared);
	return served->file;
}

int64_t methods_open(const char *name, size_t size, uint32_t flags, struct file **file)
{
	struct file *made = create(name, size, flags);
	const int64_t error = call_open(made->object);

	if (error)
		file_release(made);
	else
		*file = made;
	return error;
}

int64_t methods_reopen(const struct file *file, uint32_t flags, struct file **again)
{
	const struct served *served = file->object;

	return methods_open(served->name, served->name_size, flags, again);
}

struct file *methods_open_later(const char *name, uint32_t flags)
{
	return create(name, strlen(name), flags);
}

void methods_describe(const struct file *file, struct mb_stat *stat)
{
	const long size = ((const struct served *)file->object)->shared.size;

	stat->mode = (size < 0 ? S_IFIFO : S_IFREG) | 0600;
	stat->size = size < 0 ? 0 : size;
	stat->blocks = page_up(stat->size) / 512;
}

int64_t methods_locate(const struct file *file, struct path_buffer *path)
{
	const struct served *served = file->object;

	return *served->name == '/' ? (int64_t)text_put(path->text, served->name) : -ENOENT;
}

void methods_settle(void)
{
	/* A mask that ppoll has set must last until its signal is delivered. */
	while (closed.first && !current->blocked_replaced) {
		struct served *served = OWNER(closed.first, struct served, closed);
		const uint64_t arguments[] = { (uintptr_t)&served->shared, 0, 0, 0 };

		list_remove(&served->closed);
		hash_remove(&by_address, &served->link);
		if (served->is_open && methods_table()->close)
			method_call(methods_table()->close, 0, arguments);
		heap_free(served, sizeof(*served) + served->name_size + 1);
	}
}

SYSCALL(minibox_notify, uint64_t address)
{
	struct served *served = (struct served *)hash_find(&by_address, address);

	if (!served || !served->file)
		return -EBADF;
	served->notifications++;
	file_notify(served->file, served_poll(served->file));
	return 0;
}
