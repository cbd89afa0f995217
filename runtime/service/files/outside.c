/* The OS's file system. The broker resolves paths and applies the grants. */
#include "files/outside.h"

#include "core/os.h"
#include "memory/pages.h"
#include "routes/routes.h"
#include "threads/block.h"
#include "trusted/trusted.h"

/* The three parameters by which an OS call names a place. */
#define AT(place) (place)->origin->outside.handle, (place)->path, (place)->size

static uint64_t link_flags(const struct place *place)
{
	return place->follows ? 0 : AT_SYMLINK_NOFOLLOW;
}

/* The broker reopens no stream, and /dev/stdout must work all the same. */
static int64_t reopen_stream(struct file *stream, uint32_t flags, struct file **file)
{
	const uint32_t access = flags & O_ACCMODE;

	if (flags & O_DIRECTORY)
		return -ENOTDIR;
	if (!(flags & O_PATH) && ((access != O_WRONLY && !file_is_readable(stream)) ||
				  (access != O_RDONLY && !file_is_writable(stream))))
		return -EACCES;
	*file = outside_borrow(stream, flags);
	return 0;
}

static int64_t open_handle(const struct place *place, uint32_t flags, uint32_t mode,
			   struct mb_opened *opened)
{
	for (unsigned int tries = 0;; tries++) {
		/* The bytes pass through the broker's buffer, which is not aligned for O_DIRECT. */
		const int64_t handle = os_open(AT(place), flags & ~O_DIRECT, mode, opened);

		if (handle != -EAGAIN)
			return handle;
		/* A FIFO has no reader yet. */
		const int64_t error = flags & O_NONBLOCK ? -ENXIO : block_before_retry(tries);

		if (error)
			return error;
	}
}

static int64_t outside_open(const struct place *place, uint32_t flags, uint32_t mode,
			    struct file **file)
{
	struct mb_opened opened;

	if (place->size == 0) {
		flags &= ~O_CREAT;
		if (place->origin->outside.handle < MB_STREAMS)
			return reopen_stream(place->origin, flags, file);
	}

	const int64_t handle = open_handle(place, flags, place->size ? mode : 0, &opened);

	if (handle < 0)
		return handle;
	*file = outside_adopt(handle, &opened, flags);
	(*file)->trusted = place->trusted;
	(*file)->bearing = place->bearing;
	(*file)->outside.awaits_writer = opened.handle_class == MB_HANDLE_CLASS_STREAM &&
					 (flags & (O_ACCMODE | O_NONBLOCK)) == O_RDONLY;
	if (flags & O_TRUNC && !place->is_storage)
		pages_truncate_file((*file)->inode, 0);
	return 0;
}

/* A folder that leads to a private route exists, whatever the OS has or grants. */
static bool is_on_the_way(const struct place *place)
{
	return place->trusted && place->trusted->privacy != MB_PRIVACY_NONE;
}

static int64_t outside_stat(const struct place *place, struct mb_stat *stat)
{
	const int64_t error = os_stat(AT(place), link_flags(place), stat);

	/* A program that resolves paths itself must not be led past a protected folder. */
	if (!error && place->trusted && !S_ISDIR(stat->mode))
		end_box(MB_ENDING_TAMPERED, place->trusted - NODES);
	if (!error || !is_on_the_way(place))
		return error;
	routes_describe_passage(place->trusted, stat);
	return 0;
}

static int64_t outside_statfs(const struct place *place, struct mb_stat_fs *statfs)
{
	return os_statfs(AT(place), statfs);
}

static int64_t outside_access(const struct place *place, int mode, bool effective)
{
	return os_access(AT(place), mode, link_flags(place) | (effective ? AT_EACCESS : 0));
}

static int64_t outside_readlink(const struct place *place, struct path_buffer *target)
{
	const int64_t size =
		place->trusted ? -EINVAL : os_readlink(target->text, MB_PATH_SIZE, AT(place));

	return size < 0 || trusted_os_may_point(place->bearing, target->text, size) ? size
										    : -EACCES;
}

static int64_t outside_locate(const struct file *file, struct path_buffer *path)
{
	if (file->trusted)
		return trusted_path(file->trusted, path);
	if (routes_cover_paths() && file->bearing.node && file->bearing.depth == 0)
		return trusted_path(file->bearing.node, path);

	const int64_t size = os_locate(file->outside.handle, path->text, MB_PATH_SIZE);

	return size < 0 || trusted_os_may_point(file->bearing, path->text, size) ? size : -ENOENT;
}

static int64_t outside_make(const struct place *place, uint32_t mode)
{
	if (is_on_the_way(place))
		return -EEXIST;
	return (S_ISDIR(mode) ? os_mkdir : os_mkfifo)(AT(place), mode & ~S_IFMT);
}

static int64_t outside_remove(const struct place *place, bool folder)
{
	return (folder ? os_rmdir : os_unlink)(AT(place));
}

static int64_t outside_rename(const struct place *from, const struct place *to, unsigned int flags)
{
	return os_rename(AT(from), AT(to), flags);
}

static int64_t outside_link(const struct place *from, const struct place *to)
{
	return os_link(AT(from), AT(to), from->follows ? AT_SYMLINK_FOLLOW : 0);
}

static int64_t outside_symlink(const struct place *place, const char *target, size_t size)
{
	return os_symlink(AT(place), target, size);
}

static int64_t outside_chmod(const struct place *place, uint32_t mode)
{
	return os_chmod(AT(place), mode, link_flags(place));
}

static int64_t outside_chown(const struct place *place, uint32_t uid, uint32_t gid)
{
	return os_chown(AT(place), uid, gid, link_flags(place));
}

static int64_t outside_utimes(const struct place *place, const struct mb_times *times)
{
	return os_utimes(AT(place), times, link_flags(place));
}

/* NULL unless the program has the file open or mapped. */
static const struct inode *inode_at(const struct place *place)
{
	struct mb_stat stat;

	if (place->size == 0)
		return place->origin->inode;
	return outside_stat(place, &stat)
		       ? NULL
		       : inode_find(&outside_file_system, stat.device, stat.inode);
}

static int64_t outside_truncate(const struct place *place, uint64_t size)
{
	const int64_t error = os_truncate(AT(place), size);
	const struct inode *inode = error ? NULL : inode_at(place);

	if (inode)
		pages_truncate_file(inode, size);
	return error;
}

const struct file_system outside_file_system = {
	.open = outside_open,
	.stat = outside_stat,
	.statfs = outside_statfs,
	.access = outside_access,
	.readlink = outside_readlink,
	.locate = outside_locate,
	.make = outside_make,
	.remove = outside_remove,
	.rename = outside_rename,
	.link = outside_link,
	.symlink = outside_symlink,
	.chmod = outside_chmod,
	.chown = outside_chown,
	.utimes = outside_utimes,
	.truncate = outside_truncate,
};
