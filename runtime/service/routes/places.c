/*
 * The file system of the paths that lead to the console or to methods, and of the folders on the
 * way to other routes. Such a folder can be entered and passed, but not listed. No name can change.
 */
#include "files/inside.h"
#include "handlers/console.h"
#include "handlers/methods.h"
#include "routes/routes.h"
#include "trusted/table.h"

/* Below the numbers of the trusted files and of the volumes. */
#define ROUTED_DEVICE 0xfff000fdU

static const struct file_operations passage_operations = { .file_system = &routed_file_system };

void routes_describe_passage(const struct mb_trusted_node *node, struct mb_stat *stat)
{
	*stat = (struct mb_stat){
		.device = ROUTED_DEVICE,
		.inode = inode_of(node),
		.links = 1,
		.mode = S_IFDIR | 0111,
		.block_size = PAGE,
	};
}

static bool is_passage(const struct place *place)
{
	return place->bearing.node && place->bearing.node->kind == MB_NODE_KIND_PASSAGE &&
	       place->bearing.depth == 0;
}

static bool leads_to_console(const struct place *place)
{
	return place->size ? place->bearing.node->handler == MB_HANDLER_CONSOLE
			   : is_console(place->origin);
}

static int64_t routed_open(const struct place *place, uint32_t flags, uint32_t mode,
			   struct file **file)
{
	(void)mode;
	if (is_passage(place) && !(flags & O_PATH))
		return -EACCES;
	if (is_passage(place)) {
		*file = file_create(&passage_operations, flags, 0, inode_of(place->bearing.node));
		(*file)->trusted = place->bearing.node;
		(*file)->bearing = place->bearing;
		return 0;
	}
	if (flags & O_DIRECTORY || place->wants_folder)
		return -ENOTDIR;
	if (!leads_to_console(place))
		return place->size ? methods_open(place->path, place->size, flags, file)
				   : methods_reopen(place->origin, flags, file);
	if (flags & O_CREAT && flags & O_EXCL)
		return -EEXIST;
	*file = console_open(flags);
	return 0;
}

static void describe(const struct file *file, struct mb_stat *stat)
{
	*stat = (struct mb_stat){
		.device = ROUTED_DEVICE,
		.inode = file->inode->number,
		.links = 1,
		.uid = inherited.euid,
		.gid = inherited.egid,
		.block_size = PAGE,
	};
	if (file->trusted)
		routes_describe_passage(file->trusted, stat);
	else if (is_console(file))
		console_describe(stat);
	else
		methods_describe(file, stat);
}

static int64_t routed_stat(const struct place *place, struct mb_stat *stat)
{
	struct file *file = place->origin;
	const int64_t error = place->size ? routed_open(place, O_PATH, 0, &file) : 0;

	if (error)
		return error;
	describe(file, stat);
	return place->size ? file_release(file) : 0;
}

static int64_t routed_statfs(const struct place *place, struct mb_stat_fs *statfs)
{
	return inside_file_system.statfs(place, statfs);
}

static int64_t routed_access(const struct place *place, int mode, bool effective)
{
	struct mb_stat stat;
	const int64_t error = routed_stat(place, &stat);

	(void)effective;
	return error ?: mode & ~(stat.mode >> 6) ? -EACCES : 0;
}

static int64_t routed_locate(const struct file *file, struct path_buffer *path)
{
	if (file->trusted)
		return trusted_path(file->trusted, path);
	return is_console(file) ? -ENOENT : methods_locate(file, path);
}

static int64_t refuse_new(const struct place *place)
{
	return is_passage(place) || leads_to_console(place) ? -EEXIST : -EACCES;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters): a refusal needs at most the place

static int64_t routed_readlink(const struct place *place, struct path_buffer *target)
{
	return -EINVAL;
}

static int64_t routed_make(const struct place *place, uint32_t mode)
{
	return refuse_new(place);
}

static int64_t routed_remove(const struct place *place, bool folder)
{
	return -EACCES;
}

static int64_t routed_rename(const struct place *from, const struct place *to, unsigned int flags)
{
	return -EACCES;
}

static int64_t routed_link(const struct place *from, const struct place *to)
{
	return refuse_new(to);
}

static int64_t routed_symlink(const struct place *place, const char *target, size_t size)
{
	return refuse_new(place);
}

static int64_t routed_chmod(const struct place *place, uint32_t mode)
{
	return -EPERM;
}

static int64_t routed_chown(const struct place *place, uint32_t uid, uint32_t gid)
{
	return -EPERM;
}

static int64_t routed_utimes(const struct place *place, const struct mb_times *times)
{
	return -EPERM;
}

static int64_t routed_truncate(const struct place *place, uint64_t size)
{
	return is_passage(place) ? -EISDIR : -EINVAL;
}

// NOLINTEND(misc-unused-parameters)

const struct file_system routed_file_system = {
	.open = routed_open,
	.stat = routed_stat,
	.statfs = routed_statfs,
	.access = routed_access,
	.readlink = routed_readlink,
	.locate = routed_locate,
	.make = routed_make,
	.remove = routed_remove,
	.rename = routed_rename,
	.link = routed_link,
	.symlink = routed_symlink,
	.chmod = routed_chmod,
	.chown = routed_chown,
	.utimes = routed_utimes,
	.truncate = routed_truncate,
};
