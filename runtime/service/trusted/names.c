/*
 * The trusted file system. Names, kinds, sizes and links come from the table; owners, modes and
 * times are the OS's. A place with no node is a name that a trusted folder does not hold.
 */
#include "files/descriptors.h"
#include "files/outside.h"
#include "trusted/table.h"

/* The last but one of the numbers for a file system that has no device. */
#define TRUSTED_DEVICE 0xfff000feU

int64_t trusted_path(const struct mb_trusted_node *node, struct path_buffer *path)
{
	size_t size = 0;

	for (const struct mb_trusted_node *at = node; at != NODES; at = parent_of(at))
		size += 1 + at->name_size;
	if (size > MB_PATH_SIZE)
		return -ENAMETOOLONG;
	path->text[0] = '/';
	for (size_t end = size; node != NODES; node = parent_of(node)) {
		end -= node->name_size;
		memcpy(path->text + end, NAMES + node->name, node->name_size);
		path->text[--end] = '/';
	}
	return max(size, 1);
}

/* Where the OS keeps what is at a place. */
struct stored {
	struct place place;
	struct path_buffer path;
};

static int64_t find_stored(struct stored *stored, const struct place *place)
{
	if (!place->trusted)
		return -ENOENT;
	stored->place = *place;
	stored->place.trusted = NULL;
	if (place->size == 0)
		return 0;

	const int64_t size = trusted_path(place->trusted, &stored->path);

	stored->place.origin = first_directory;
	stored->place.path = stored->path.text;
	stored->place.size = size;
	return size < 0 ? size : 0;
}

static int64_t check_opening(const struct mb_trusted_node *node, uint32_t flags)
{
	if (!node)
		return flags & O_CREAT ? -EACCES : -ENOENT;
	if (flags & O_CREAT && flags & O_EXCL)
		return -EEXIST;
	if (flags & O_DIRECTORY && node->kind != MB_NODE_KIND_FOLDER)
		return -ENOTDIR;
	if (node->kind == MB_NODE_KIND_LINK && !(flags & O_PATH))
		return -ELOOP;
	if (node->kind == MB_NODE_KIND_FOLDER && !(flags & __O_TMPFILE) &&
	    flags & (O_ACCMODE | O_CREAT | O_TRUNC))
		return -EISDIR;
	return flags & (O_ACCMODE | O_TRUNC) ? -EACCES : 0;
}

static int64_t trusted_open(const struct place *place, uint32_t flags, uint32_t mode,
			    struct file **file)
{
	struct stored stored;
	struct file *lender;
	int64_t error = check_opening(place->trusted, flags);

	if (error || (error = find_stored(&stored, place)))
		return error;
	require_served(place->trusted,
		       outside_file_system.open(&stored.place, flags & ~O_CREAT, mode, &lender));
	*file = file_create(place->trusted->kind == MB_NODE_KIND_FOLDER ? &trusted_folder_operations
									: &trusted_file_operations,
			    flags, 0, place->trusted - NODES);
	(*file)->trusted = place->trusted;
	(*file)->bearing = (struct bearing){ place->trusted, 0 };
	(*file)->outside.handle = lender->outside.handle;
	(*file)->outside.lender = lender;
	return 0;
}

static int64_t trusted_stat(const struct place *place, struct mb_stat *stat)
{
	const struct mb_trusted_node *node = place->trusted;
	struct stored stored;
	int64_t error = find_stored(&stored, place);

	if (error)
		return error;
	error = outside_file_system.stat(&stored.place, stat);
	/* The host lacks the links that the builder adds for the loader. */
	if (error && node->kind == MB_NODE_KIND_LINK) {
		*stat = (struct mb_stat){ .links = 1, .mode = S_IFLNK | 0777, .size = node->size };
		return 0;
	}
	require_served(node, error);
	if ((stat->mode & S_IFMT) != type_of(node) ||
	    (node->kind != MB_NODE_KIND_FOLDER && stat->size != node->size))
		end_tampered(node);
	/* A loader takes two files with the same numbers for one library. */
	stat->device = TRUSTED_DEVICE;
	stat->inode = inode_of(node);
	return 0;
}

static int64_t trusted_statfs(const struct place *place, struct mb_stat_fs *statfs)
{
	struct stored stored;
	const int64_t error = find_stored(&stored, place);

	return error ? error : outside_file_system.statfs(&stored.place, statfs);
}

static int64_t trusted_access(const struct place *place, int mode, bool effective)
{
	struct stored stored;
	const int64_t error = find_stored(&stored, place);

	if (error || mode & W_OK)
		return error ? error : -EACCES;
	if (!(mode & X_OK))
		return 0;
	return outside_file_system.access(&stored.place, mode, effective);
}

static int64_t trusted_readlink(const struct place *place, struct path_buffer *target)
{
	const struct mb_trusted_node *node = place->trusted;

	if (!node || node->kind != MB_NODE_KIND_LINK)
		return node ? -EINVAL : -ENOENT;
	memcpy(target->text, NAMES + node->first, node->size);
	return node->size;
}

static int64_t trusted_locate(const struct file *file, struct path_buffer *path)
{
	return trusted_path(file->trusted, path);
}

/* As on Linux, a name that is taken or missing is reported before a lack of rights. */
static int64_t refuse_new(const struct place *place)
{
	return place->trusted ? -EEXIST : -EACCES;
}

static int64_t refuse_change(const struct place *place)
{
	return place->trusted ? -EACCES : -ENOENT;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters): a refusal needs only the place

static int64_t trusted_make(const struct place *place, uint32_t mode)
{
	return refuse_new(place);
}

static int64_t trusted_remove(const struct place *place, bool folder)
{
	return refuse_change(place);
}

static int64_t trusted_rename(const struct place *from, const struct place *to, unsigned int flags)
{
	return refuse_change(from);
}

static int64_t trusted_link(const struct place *from, const struct place *to)
{
	return from->trusted ? refuse_new(to) : -ENOENT;
}

static int64_t trusted_symlink(const struct place *place, const char *target, size_t size)
{
	return refuse_new(place);
}

static int64_t trusted_chmod(const struct place *place, uint32_t mode)
{
	return refuse_change(place);
}

static int64_t trusted_chown(const struct place *place, uint32_t uid, uint32_t gid)
{
	return refuse_change(place);
}

static int64_t trusted_utimes(const struct place *place, const struct mb_times *times)
{
	return refuse_change(place);
}

static int64_t trusted_truncate(const struct place *place, uint64_t size)
{
	return refuse_change(place);
}

// NOLINTEND(misc-unused-parameters)

const struct file_system trusted_file_system = {
	.open = trusted_open,
	.stat = trusted_stat,
	.statfs = trusted_statfs,
	.access = trusted_access,
	.readlink = trusted_readlink,
	.locate = trusted_locate,
	.make = trusted_make,
	.remove = trusted_remove,
	.rename = trusted_rename,
	.link = trusted_link,
	.symlink = trusted_symlink,
	.chmod = trusted_chmod,
	.chown = trusted_chown,
	.utimes = trusted_utimes,
	.truncate = trusted_truncate,
};
