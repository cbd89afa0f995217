/* The OS's folder, in memory. Its files are objects 0 to 11, and then those that have names. */
#include "core/os.h"
#include "files/outside.h"
#include "files/read_ahead.h"
#include "files/transfer.h"
#include "protected.h"
#include "protected/volume.h"

#define FILE_LIMIT (32 * BLOCK)

static const char *const names[] = {
	"0",
	"1",
	"2",
	"3",
	"4",
	"5",
	"6",
	"7",
	"8",
	"9",
	"10",
	"11",
	MB_HEADER_NAME,
	MB_ROOT_NAME,
	MB_JOURNAL_NAME,
	MB_HEADER_DRAFT_NAME,
};

/* A file's handle is its place here. Any other handle is the folder's. */
static struct stored {
	bool exists;
	uint64_t size;
	char *bytes;
} files[COUNT_OF(names)];
static size_t listed;

static size_t handle_of(const char *name, size_t size)
{
	size_t handle = 0;

	while (handle < COUNT_OF(names) &&
	       (strlen(names[handle]) != size || memcmp(names[handle], name, size) != 0))
		handle++;
	return handle;
}

static int64_t resize(struct stored *file, uint64_t size)
{
	if (size > FILE_LIMIT)
		return -ENOSPC;
	if (!file->bytes)
		file->bytes = allocate(FILE_LIMIT);
	if (size < file->size)
		memset(file->bytes + size, 0, file->size - size);
	file->exists = true;
	file->size = size;
	return 0;
}

void disk_take_part(struct input part)
{
	struct stored *file = &files[take_number(&part, 1) % COUNT_OF(files)];
	const uint64_t size = take_number(&part, 3) % FILE_LIMIT;
	const uint64_t offset = take_number(&part, 3) % (size + 1);

	resize(file, size);
	take_bytes(&part, file->bytes + offset, min(part.size, size - offset));
}

static const struct file_operations operations = { .file_system = &outside_file_system };

static int64_t open_file(const struct place *place, uint32_t flags, uint32_t mode,
			 struct file **file)
{
	const size_t handle = handle_of(place->path, place->size);

	(void)mode;
	if (!(flags & O_DIRECTORY)) {
		if (handle == COUNT_OF(files))
			return flags & O_CREAT ? -ENOSPC : -ENOENT;
		if (!files[handle].exists && !(flags & O_CREAT))
			return -ENOENT;
		resize(&files[handle], flags & O_TRUNC ? 0 : files[handle].size);
	}
	*file = file_create(&operations, flags, 0, handle);
	(*file)->outside.handle = handle;
	return 0;
}

static int64_t stat_file(const struct place *place, struct mb_stat *stat)
{
	*stat = (struct mb_stat){ .size = files[place->origin->outside.handle].size };
	return 0;
}

static int64_t remove_file(const struct place *place, bool folder)
{
	const size_t handle = handle_of(place->path, place->size);

	if (folder || handle == COUNT_OF(files) || !files[handle].exists)
		return -ENOENT;
	resize(&files[handle], 0);
	files[handle].exists = false;
	return 0;
}

const struct file_system outside_file_system = { .open = open_file,
						 .stat = stat_file,
						 .remove = remove_file };

bool outside_is_regular(const struct file *file)
{
	return file->outside.handle < COUNT_OF(files);
}

int64_t read_ahead_read(const struct file *file, char *buffer, size_t size, uint64_t offset)
{
	const struct stored *stored = &files[file->outside.handle];

	if (offset >= stored->size)
		return 0;
	size = min(size, stored->size - offset);
	memcpy(buffer, stored->bytes + offset, size);
	return size;
}

void read_ahead_forget(const struct inode *inode)
{
	(void)inode;
}

char *transfer_buffer(void)
{
	return allocate(BLOCK);
}

static int64_t write_file(struct stored *file, const void *bytes, size_t size, uint64_t offset)
{
	if (resize(file, max(file->size, offset + size)))
		return -ENOSPC;
	memcpy(file->bytes + offset, bytes, size);
	return size;
}

static int64_t list(void *entries)
{
	size_t done = 0;

	for (; listed < COUNT_OF(files); listed++)
		if (files[listed].exists)
			file_put_entry(entries, BLOCK, &done,
				       &(struct entry){ .name = names[listed],
							.name_size = strlen(names[listed]) });
	return done;
}

int64_t box_call_out(const struct mb_descriptor *call)
{
	const struct mb_parameter *given = call->parameters;

	switch (call->number) {
	case MB_OS_WRITE:
		return write_file(&files[given[MB_AT_WRITE_HANDLE].value],
				  bytes_of(call, MB_AT_WRITE_DATA), given[MB_AT_WRITE_DATA].size,
				  given[MB_AT_WRITE_OFFSET].value);
	case MB_OS_TRUNCATE:
		return resize(&files[given[MB_AT_TRUNCATE_DIRECTORY].value],
			      given[MB_AT_TRUNCATE_SIZE].value);
	case MB_OS_READDIR:
		return list(bytes_of(call, MB_AT_READDIR_ENTRIES));
	default:
		return 0;
	}
}

int64_t os_call(const struct mb_descriptor *descriptor)
{
	return box_call_out(descriptor);
}
