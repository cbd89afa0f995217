/* Open files in a protected folder. */
#include <linux/falloc.h>

#include "handlers/memory.h"
#include "memory/pages.h"
#include "process/limits.h"
#include "protected/volume.h"

static int64_t file_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	const struct mb_inode *inode = &file->stored->inode;
	const uint64_t start = offset == MB_NO_OFFSET ? file->position : offset;

	if (S_ISDIR(inode->mode))
		return -EISDIR;
	size = min(size, inode->size - min(start, inode->size));
	object_read(file->stored, buffer, size, start);
	if (offset == MB_NO_OFFSET)
		file->position += size;
	return size;
}

static int64_t file_sync(struct file *file, bool data_only)
{
	(void)data_only;
	file->stored->synced = true;
	return volume_commit(file->stored->volume);
}

static int64_t file_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	struct object *object = file->stored;
	const uint64_t asked = offset == MB_NO_OFFSET ? file->position : offset;
	const uint64_t start = file->flags & O_APPEND ? object->inode.size : asked;

	if (size == 0)
		return 0;
	if (!limit_allows_file_size(start + 1) || start >= MB_VAULT_FILE_LIMIT)
		return -EFBIG;
	int64_t error = volume_make_room(object->volume);

	if (error)
		return error;
	size = min(size, min(limit_of(RLIMIT_FSIZE), MB_VAULT_FILE_LIMIT) - start);
	if (object->volume->in_memory && (size = memory_reserve(object, size, start)) == 0)
		return -ENOSPC;
	object_write(object, buffer, size, start);
	object_touch(object, true);
	pages_refresh_file(file->inode, start, start + size);
	if (offset == MB_NO_OFFSET)
		file->position = start + size;
	error = file->flags & O_DSYNC ? file_sync(file, true) : 0;
	return error ? error : (int64_t)size;
}

static int64_t file_seek(struct file *file, int64_t offset, unsigned int whence)
{
	struct object *object = file->stored;

	if (!object->volume->in_memory || whence < SEEK_DATA ||
	    (uint64_t)offset >= object->inode.size)
		return file_seek_within(file, object->inode.size, offset, whence);
	offset = memory_seek(object, offset, whence == SEEK_DATA);
	return offset < 0 ? offset : file_move_to(file, offset, 0);
}

static int64_t file_map(struct file *file)
{
	return S_ISREG(file->stored->inode.mode) ? SOURCE_FILE : -ENODEV;
}

/* A folder's position counts its entries, after `.` and `..`. */
static int64_t file_list(struct file *file, void *entries, size_t size)
{
	struct object *folder = file->stored;
	struct mb_folder_entry stored = { .name = ".." };
	size_t done = 0;

	if (!S_ISDIR(folder->inode.mode) || folder->inode.links == 0)
		return S_ISDIR(folder->inode.mode) ? -ENOENT : -ENOTDIR;
	for (uint64_t at; (at = file->position) < 2 || folder_entry(folder, at - 2, &stored);
	     file->position++) {
		if (at < 2)
			stored.number = at ? folder->inode.parent : folder->number;
		if (stored.number == 0)
			continue;
		const struct entry entry = {
			.inode = stored.number,
			.next = at + 1,
			.mode = folder->volume->objects[stored.number]->inode.mode,
			.name = (const char *)stored.name,
			.name_size = at < 2 ? at + 1 : strlen((const char *)stored.name),
		};

		if (!file_put_entry(entries, size, &done, &entry))
			return done ? (int64_t)done : -EINVAL;
	}
	return done;
}

int64_t contents_resize(struct object *object, uint64_t size)
{
	const struct inode *inode =
		inode_find(&protected_file_system, (uintptr_t)object->volume, object->number);
	const int64_t error = size > object->inode.size ? volume_make_room(object->volume) : 0;

	if (error || size > MB_VAULT_FILE_LIMIT)
		return error ? error : -EFBIG;
	object_resize(object, size);
	object_touch(object, true);
	if (inode)
		pages_truncate_file(inode, size);
	return 0;
}

/* On a disk no room is set aside: a block needs new room each time that it is written. */
static int64_t file_allocate(struct file *file, int mode, uint64_t offset, uint64_t size)
{
	struct object *object = file->stored;
	const bool in_memory = object->volume->in_memory;

	if (in_memory && offset + size > MB_VAULT_FILE_LIMIT)
		return -EFBIG;
	if (in_memory && mode == (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)) {
		memory_punch(object, size, offset);
		object_touch(object, true);
		pages_refresh_file(file->inode, offset, offset + size);
		return 0;
	}
	if (mode & ~FALLOC_FL_KEEP_SIZE)
		return -EOPNOTSUPP;
	if (in_memory && !memory_reserve_all(object, size, offset))
		return -ENOSPC;
	if (mode || offset + size <= file->stored->inode.size)
		return 0;
	return contents_resize(file->stored, offset + size);
}

static int64_t file_control(struct file *file, enum mb_control_operation operation,
			    uint64_t argument, void *answer, size_t size)
{
	(void)argument, (void)size;
	if (operation == MB_CONTROL_OPERATION_SET_APPEND)
		return 0;
	if (operation != MB_CONTROL_OPERATION_UNREAD || !S_ISREG(file->stored->inode.mode))
		return -ENOTTY;
	*(uint32_t *)answer = file->stored->inode.size - file->position;
	return 0;
}

/* This is the program's last chance to hear that what it wrote has no room. */
static int64_t file_finish(struct file *file)
{
	struct object *object = file->stored;
	const bool wrote = file_is_writable(file) && object->rewritten && object->inode.links > 0;

	locks_release(file);
	object->open_files--;
	object_put(object);
	return wrote ? volume_flush(object->volume) : 0;
}

static const struct file_operations operations = {
	.file_system = &protected_file_system,
	.read = file_read,
	.write = file_write,
	.seek = file_seek,
	.map = file_map,
	.list = file_list,
	.allocate = file_allocate,
	.sync = file_sync,
	.lock = locks_apply,
	.control = file_control,
	.close = file_finish,
};

int64_t contents_open(struct object *object, uint32_t flags, struct file **file)
{
	*file = file_create(&operations, flags, (uintptr_t)object->volume, object->number);
	(*file)->stored = object;
	object->open_files++;
	return 0;
}
