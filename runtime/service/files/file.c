/* The lifetimes of open files and of their inodes. */
#include "files/file.h"

#include "memory/heap.h"

#define BUCKETS 1021

static struct inode *buckets[BUCKETS];

/* The link that leads to the inode, or the empty one at the end of its bucket. */
static struct inode **link_to(const struct file_system *file_system, uint64_t device,
			      uint64_t number)
{
	struct inode **link = &buckets[(device ^ number) % BUCKETS];

	while (*link && ((*link)->file_system != file_system || (*link)->device != device ||
			 (*link)->number != number))
		link = &(*link)->next;
	return link;
}

struct inode *inode_find(const struct file_system *file_system, uint64_t device, uint64_t number)
{
	return *link_to(file_system, device, number);
}

struct file *file_create(const struct file_operations *operations, uint32_t flags, uint64_t device,
			 uint64_t inode)
{
	struct file *file = heap_allocate(sizeof(*file));
	struct inode **link = link_to(operations->file_system, device, inode);

	if (!*link) {
		*link = heap_allocate(sizeof(**link));
		(*link)->file_system = operations->file_system;
		(*link)->device = device;
		(*link)->number = inode;
	}
	file->operations = operations;
	file->flags = flags;
	file->inode = *link;
	file->inode->references++;
	return file_hold(file);
}

struct file *file_hold(struct file *file)
{
	file->references++;
	return file;
}

void file_notify(struct file *file, uint32_t events)
{
	FOR_EACH (struct watcher, watcher, &file->watchers, link)
		watcher->notify(watcher, events);
}

static int64_t destroy(struct file *file)
{
	file_notify(file, POLLNVAL);

	const int64_t error = file->operations->close ? file->operations->close(file) : 0;
	struct inode *inode = file->inode;

	if (--inode->references == 0) {
		*link_to(inode->file_system, inode->device, inode->number) = inode->next;
		heap_free(inode, sizeof(*inode));
	}
	heap_free(file, sizeof(*file));
	return error;
}

int64_t file_release(struct file *file)
{
	if (--file->references > 0)
		return 0;
	if (!file->inode->has_record_locks || file->flags & O_PATH)
		return destroy(file);
	file->next_parked = file->inode->parked;
	file->inode->parked = file;
	return 0;
}

int64_t file_close(struct file *file)
{
	struct inode *inode = file->inode;

	if (inode->has_record_locks && !(file->flags & O_PATH)) {
		/* Closing the handle does as much, but the handle may outlive the descriptor. */
		if (file->references > 1 && file->operations->lock)
			file->operations->lock(file, MB_LOCK_OPERATION_SET,
					       &(struct mb_lock){ .type = F_UNLCK });
		inode->has_record_locks = false;
		for (struct file *parked; (parked = inode->parked); destroy(parked))
			inode->parked = parked->next_parked;
	}
	return file_release(file);
}

int64_t file_set_append(struct file *file, bool append)
{
	int64_t error = 0;

	if (append == ((file->flags & O_APPEND) != 0))
		return 0;
	if (file->operations->control)
		error = file->operations->control(file, MB_CONTROL_OPERATION_SET_APPEND, append,
						  NULL, 0);
	if (!error)
		file->flags ^= O_APPEND;
	return error;
}

int64_t file_seek_within(struct file *file, uint64_t size, int64_t offset, unsigned int whence)
{
	switch (whence) {
	case SEEK_SET:
		return file_move_to(file, 0, offset);
	case SEEK_CUR:
		return file_move_to(file, file->position, offset);
	case SEEK_END:
		return file_move_to(file, size, offset);
	default:
		if ((uint64_t)offset >= size)
			return -ENXIO;
		return file_move_to(file, whence == SEEK_HOLE ? size : (uint64_t)offset, 0);
	}
}

bool file_put_entry(void *entries, size_t size, size_t *done, const struct entry *entry)
{
	const uint16_t length = (DIRENT_NAME + entry->name_size + sizeof(uint64_t)) & -8UL;
	const uint64_t head[] = { entry->inode, entry->next };
	char *record = (char *)entries + *done;

	if (length > size - *done)
		return false;
	memset(record, 0, length);
	memcpy(record, head, sizeof(head));
	memcpy(record + DIRENT_LENGTH, &length, sizeof(length));
	record[DIRENT_TYPE] = (char)(entry->mode >> DIRENT_TYPE_SHIFT);
	memcpy(record + DIRENT_NAME, entry->name, entry->name_size);
	*done += length;
	return true;
}

int64_t file_answer_unread(enum mb_control_operation operation, size_t unread, void *answer,
			   size_t size)
{
	if (operation != MB_CONTROL_OPERATION_UNREAD)
		return operation == MB_CONTROL_OPERATION_SET_APPEND ? 0 : -ENOTTY;
	memcpy(answer, &(int){ (int)unread }, min(size, sizeof(int)));
	return 0;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters): a refusal needs none of them

int64_t file_seek_refused(struct file *file, int64_t offset, unsigned int whence)
{
	return -ESPIPE;
}

int64_t file_seek_ignored(struct file *file, int64_t offset, unsigned int whence)
{
	return 0;
}

int64_t file_read_refused(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	return offset == MB_NO_OFFSET ? -EINVAL : -ESPIPE;
}

int64_t file_read_folder(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	return -EISDIR;
}

int64_t file_write_refused(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	return offset == MB_NO_OFFSET ? -EINVAL : -ESPIPE;
}

// NOLINTEND(misc-unused-parameters)
