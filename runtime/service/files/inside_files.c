/* Reading and writing the runtime's own files. */
#include "files/inside.h"
#include "memory/image.h"
#include "memory/mappings.h"
#include "process/random.h"

static int64_t executable_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	if (offset != MB_NO_OFFSET)
		return image_file_read(buffer, size, offset);

	const int64_t count = image_file_read(buffer, size, file->position);

	if (count > 0)
		file->position += count;
	return count;
}

static int64_t executable_seek(struct file *file, int64_t offset, unsigned int whence)
{
	return file_seek_within(file, image_file_size(), offset, whence);
}

/* Positions count nodes. The first two have no name here, so stand for "." and "..". */
static int64_t folder_list(struct file *file, void *entries, size_t size)
{
	const enum inside_id self = (enum inside_id)(file->node - inside_nodes);
	size_t done = 0;

	for (; file->position < INSIDE_NODES; file->position++) {
		const uint64_t at = file->position;
		const uint64_t id = at == 0 ? self : at == 1 ? file->node->parent : at;
		const char *name = at < 2 ? &".."[1 - at] : inside_nodes[id].name;
		const struct entry entry = { 1 + id, at + 1, inside_nodes[id].mode, name,
					     strlen(name) };

		if ((at < 2 || inside_nodes[id].parent == self) &&
		    !file_put_entry(entries, size, &done, &entry))
			return done ? (int64_t)done : -EINVAL;
	}
	return done;
}

static int64_t folder_seek(struct file *file, int64_t offset, unsigned int whence)
{
	return file_seek_within(file, INSIDE_NODES, offset, whence);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters): a device has no state and no position

static int64_t read_nothing(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	return 0;
}

static int64_t read_zeros(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	memset(buffer, 0, size);
	return size;
}

static int64_t read_random(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	random_fill(buffer, size);
	return size;
}

static int64_t write_away(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	return size;
}

static int64_t write_full(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	return -ENOSPC;
}

static int64_t map_zeros(struct file *file)
{
	return SOURCE_ZEROS;
}

static int64_t map_contents(struct file *file)
{
	return SOURCE_FILE;
}

// NOLINTEND(misc-unused-parameters)

const struct file_operations null_operations = {
	.file_system = &inside_file_system,
	.read = read_nothing,
	.write = write_away,
	.discards_writes = true,
	.seek = file_seek_ignored,
};

const struct file_operations zero_operations = {
	.file_system = &inside_file_system,
	.read = read_zeros,
	.write = write_away,
	.discards_writes = true,
	.seek = file_seek_ignored,
	.map = map_zeros,
};

const struct file_operations full_operations = {
	.file_system = &inside_file_system,
	.read = read_zeros,
	.write = write_full,
	.seek = file_seek_ignored,
};

const struct file_operations random_operations = {
	.file_system = &inside_file_system,
	.read = read_random,
	.write = write_away,
	.seek = file_seek_ignored,
};

/* It cannot be opened for writing. */
const struct file_operations executable_operations = {
	.file_system = &inside_file_system,
	.read = executable_read,
	.seek = executable_seek,
	.map = map_contents,
};

const struct file_operations folder_operations = {
	.file_system = &inside_file_system,
	.read = file_read_folder,
	.seek = folder_seek,
	.list = folder_list,
};
