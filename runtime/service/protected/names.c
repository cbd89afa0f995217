/*
 * The protected file system. A place has an object if it exists, and a folder if its path ends in a
 * name: not in `.` or `..`, and not at the top. Errors are tested in Linux's order.
 */
#include "files/outside.h"
#include "handlers/memory.h"
#include "protected/volume.h"
#include "trusted/trusted.h"

/* By this the SDK knows a protected file. */
#define FILE_SYSTEM_TYPE ((uint32_t)MB_VAULT_MAGIC)
/* Linux gives a file system that has no device the major number 0, and the minors from 1 up. */
#define LAST_MINOR_DEVICE 0xfff000ffU
#define MINOR_STEP 0x100000U
#define NAMES_LIMIT 65000
#define UNCHANGED UINT32_MAX

#define NAME(place) (place)->folder, (place)->path, (place)->size

bool protected_is_folder(const struct object *object)
{
	return S_ISDIR(object->inode.mode);
}

const struct mb_trusted_node *protected_node(const struct object *object)
{
	return object->node;
}

int64_t protected_lookup(struct object *folder, const char *name, size_t size,
			 struct object **found)
{
	const bool goes_up = size == 2 && !memcmp(name, "..", 2);

	if (!object_allows(folder, X_OK))
		return -EACCES;
	if (size > MB_NAME_LIMIT)
		return -ENAMETOOLONG;
	if (size == 1 && *name == '.')
		*found = folder;
	else if (folder->inode.links == 0)
		return -ENOENT;
	else if (goes_up)
		*found = folder->node ? NULL : object_parent(folder);
	else
		*found = folder_find(folder, name, size);
	return 0;
}

int64_t protected_target(struct object *object, struct path_buffer *target)
{
	if (!S_ISLNK(object->inode.mode))
		return -EINVAL;
	object_read(object, target->text, min(object->inode.size, MB_PATH_SIZE), 0);
	return min(object->inode.size, MB_PATH_SIZE);
}

static int64_t may_change(const struct object *folder)
{
	return object_allows(folder, W_OK | X_OK) ? 0 : -EACCES;
}

static int64_t may_add(const struct place *place, uint32_t mode)
{
	if (place->object)
		return -EEXIST;
	if (place->wants_folder && !S_ISDIR(mode))
		return -ENOENT;
	const int64_t error = may_change(place->folder);

	return error ? error : volume_make_room(place->folder->volume);
}

int64_t protected_create(const struct place *place, uint32_t mode, struct object **object)
{
	const int64_t error = may_add(place, mode);

	if (error)
		return error;
	*object = object_create(place->folder->volume, mode);
	if (!*object)
		return -ENOSPC;
	folder_add(NAME(place), *object);
	return 0;
}

static int64_t open_nameless(struct object *folder, uint32_t flags, uint32_t mode,
			     struct file **file)
{
	if (may_change(folder))
		return -EACCES;
	struct object *object = object_create(folder->volume, S_IFREG | mode);

	return object ? contents_open(object, flags, file) : -ENOSPC;
}

static int64_t protected_open(const struct place *place, uint32_t flags, uint32_t mode,
			      struct file **file)
{
	const bool writes = flags & (O_ACCMODE | O_TRUNC), reads = (flags & O_ACCMODE) != O_WRONLY;
	struct object *object = place->object;
	int64_t error;

	if (flags & O_CREAT && place->wants_folder)
		return -EISDIR;
	if (flags & O_CREAT && (!object || flags & O_EXCL)) {
		error = protected_create(place, S_IFREG | mode, &object);
		return error ? error : contents_open(object, flags, file);
	}
	if (!object)
		return -ENOENT;
	if (flags & O_DIRECTORY && !S_ISDIR(object->inode.mode))
		return -ENOTDIR;
	if (flags & __O_TMPFILE)
		return open_nameless(object, flags, mode, file);
	if (flags & O_PATH)
		return contents_open(object, flags, file);
	if (S_ISLNK(object->inode.mode))
		return -ELOOP;
	if (S_ISDIR(object->inode.mode) && (writes || flags & O_CREAT))
		return -EISDIR;
	if (!object_allows(object, (reads ? R_OK : 0) | (writes ? W_OK : 0)))
		return -EACCES;
	if (S_ISFIFO(object->inode.mode) && object->volume->in_memory)
		return fifo_open(object, flags, file);
	if (S_ISSOCK(object->inode.mode))
		return -ENXIO;
	error = flags & O_TRUNC ? contents_resize(object, 0) : 0;
	return error ? error : contents_open(object, flags, file);
}

static int64_t protected_stat(const struct place *place, struct mb_stat *stat)
{
	if (!place->object)
		return -ENOENT;
	const struct mb_inode *inode = &place->object->inode;

	*stat = (struct mb_stat){
		.device = LAST_MINOR_DEVICE - place->object->volume->ordinal * MINOR_STEP,
		.inode = place->object->number,
		.links = inode->links,
		.mode = inode->mode,
		.uid = inode->uid,
		.gid = inode->gid,
		.block_size = BLOCK,
		.size = inode->size,
		.blocks = (place->object->volume->in_memory ? place->object->pages * PAGE
							    : page_up(inode->size)) /
			  512,
		.accessed = inode->accessed,
		.modified = inode->modified,
		.changed = inode->changed,
	};
	return 0;
}

static int64_t protected_statfs(const struct place *place, struct mb_stat_fs *statfs)
{
	if (!place->object)
		return -ENOENT;
	if (memory_holds(place)) {
		memory_statfs(statfs);
		return 0;
	}
	const struct place stored = place_of(place->object->volume->directory);
	const int64_t error = outside_file_system.statfs(&stored, statfs);

	statfs->type = FILE_SYSTEM_TYPE;
	statfs->name_size = MB_NAME_LIMIT;
	return error;
}

static int64_t protected_access(const struct place *place, int mode, bool effective)
{
	(void)effective;
	if (!place->object)
		return -ENOENT;
	return object_allows(place->object, mode) ? 0 : -EACCES;
}

static int64_t protected_readlink(const struct place *place, struct path_buffer *target)
{
	return place->object ? protected_target(place->object, target) : -ENOENT;
}

static bool find_name(const struct object *object, struct mb_folder_entry *entry)
{
	struct object *folder = object->inode.links ? object_parent(object) : NULL;

	if (!folder || !S_ISDIR(folder->inode.mode))
		return false;
	for (uint64_t position = 0; folder_entry(folder, position, entry); position++)
		if (entry->number == object->number)
			return true;
	return false;
}

/* The names are gathered at the end of the buffer, from the last to the first. */
static int64_t protected_locate(const struct file *file, struct path_buffer *path)
{
	const struct object *at = file->stored;
	struct mb_folder_entry entry;
	struct path_buffer names;
	int64_t start = MB_PATH_SIZE;

	for (; !at->node; at = object_parent(at)) {
		if (!find_name(at, &entry))
			return -ENOENT;
		const int64_t size = strlen((char *)entry.name);

		start -= size + 1;
		if (start < 0)
			return -ENAMETOOLONG;
		names.text[start] = '/';
		memcpy(names.text + start + 1, entry.name, size);
	}

	const int64_t top_size =
		at->node == NODES && at != file->stored ? 0 : trusted_path(at->node, path);

	if (top_size < 0 || top_size > start)
		return -ENAMETOOLONG;
	memcpy(path->text + top_size, names.text + start, MB_PATH_SIZE - start);
	return top_size + MB_PATH_SIZE - start;
}

/* The format of a protected folder has no FIFOs. */
static int64_t protected_make(const struct place *place, uint32_t mode)
{
	struct object *object;

	return S_ISDIR(mode) || place->object || memory_holds(place)
		       ? protected_create(place, mode, &object)
		       : -EPERM;
}

static int64_t protected_symlink(const struct place *place, const char *target, size_t size)
{
	struct object *object;
	const int64_t error = protected_create(place, S_IFLNK | 0777, &object);

	if (!error)
		object_write(object, target, size, 0);
	return error;
}

static int64_t may_remove(const struct place *place, bool as_folder)
{
	if (may_change(place->folder))
		return -EACCES;
	if (S_ISDIR(place->object->inode.mode) != as_folder)
		return as_folder ? -ENOTDIR : -EISDIR;
	return as_folder && !folder_is_empty(place->object) ? -ENOTEMPTY : 0;
}

/*
 * Programs commit by removing or renaming a file that they have synced, and on Linux only a power
 * cut undoes that. Here a kill would, which the OS can do at will. The change itself has been made,
 * so an error is left for the next sync to meet.
 */
static void settle(struct volume *volume, bool synced)
{
	if (synced)
		volume_commit(volume);
}

static int64_t protected_remove(const struct place *place, bool folder)
{
	if (!place->object)
		return -ENOENT;
	if (!place->folder && !folder)
		return -EISDIR;
	if (!place->folder)
		return place->size == 1 && *place->path == '.' ? -EINVAL
		       : folder_is_empty(place->object)	       ? -EBUSY
							       : -ENOTEMPTY;
	const int64_t error = may_remove(place, folder);

	if (error)
		return error;
	const bool synced = place->object->synced;

	folder_remove(NAME(place));
	object_put(place->object);
	settle(place->folder->volume, synced);
	return 0;
}

static bool holds(const struct object *ancestor, const struct object *folder)
{
	for (size_t steps = 0; folder != ancestor && folder->number != MB_TOP_FOLDER; steps++) {
		volume_expect(folder->volume, steps < folder->volume->count);
		folder = object_parent(folder);
	}
	return folder == ancestor;
}

static int64_t may_rename(const struct place *from, const struct place *to, unsigned int flags)
{
	const bool exchanges = flags == RENAME_EXCHANGE;

	if (!from->folder || !to->folder)
		return -EBUSY;
	if (from->folder->volume != to->folder->volume)
		return -EXDEV;
	if (!from->object || (exchanges && !to->object))
		return -ENOENT;
	if (flags == RENAME_NOREPLACE && to->object)
		return -EEXIST;
	if (to->wants_folder && !exchanges && !S_ISDIR(from->object->inode.mode))
		return -ENOTDIR;
	if (holds(from->object, to->folder))
		return -EINVAL;
	if (to->object && holds(to->object, from->folder))
		return exchanges ? -EINVAL : -ENOTEMPTY;
	if (from->object == to->object)
		return 0;
	if (may_change(from->folder) || may_change(to->folder))
		return -EACCES;
	return to->object && !exchanges ? may_remove(to, S_ISDIR(from->object->inode.mode)) : 0;
}

static int64_t protected_rename(const struct place *from, const struct place *to,
				unsigned int flags)
{
	int64_t error = may_rename(from, to, flags);

	if (error || from->object == to->object || (error = volume_make_room(to->folder->volume)))
		return error;
	folder_remove(NAME(from));
	if (to->object)
		folder_remove(NAME(to));
	folder_add(NAME(to), from->object);
	if (flags == RENAME_EXCHANGE)
		folder_add(NAME(from), to->object);
	if (to->object)
		object_put(to->object);
	settle(to->folder->volume, from->object->synced);
	return 0;
}

static int64_t protected_link(const struct place *from, const struct place *to)
{
	struct object *object = from->object;
	const int64_t error = object ? may_add(to, S_IFREG) : -ENOENT;

	if (error)
		return error;
	if (object->volume != to->folder->volume)
		return -EXDEV;
	if (S_ISDIR(object->inode.mode))
		return -EPERM;
	if (object->inode.links == 0 && !(from->origin->flags & __O_TMPFILE))
		return -ENOENT;
	if (object->inode.links >= NAMES_LIMIT)
		return -EMLINK;
	folder_add(NAME(to), object);
	return 0;
}

static int64_t may_govern(const struct object *object)
{
	if (!object)
		return -ENOENT;
	return inherited.euid == 0 || inherited.euid == object->inode.uid ? 0 : -EPERM;
}

static int64_t protected_chmod(const struct place *place, uint32_t mode)
{
	struct object *object = place->object;
	const int64_t error = may_govern(object);

	if (error || S_ISLNK(object->inode.mode))
		return error ? error : -EOPNOTSUPP;
	object->inode.mode = (object->inode.mode & S_IFMT) | mode;
	object_touch(object, false);
	return 0;
}

static int64_t protected_chown(const struct place *place, uint32_t uid, uint32_t gid)
{
	struct object *object = place->object;
	const int64_t error = may_govern(object);

	if (error)
		return error;
	uid = uid == UNCHANGED ? object->inode.uid : uid;
	gid = gid == UNCHANGED ? object->inode.gid : gid;
	if (inherited.euid != 0 &&
	    (uid != object->inode.uid || (gid != object->inode.gid && !is_in_group(gid))))
		return -EPERM;
	object->inode.uid = uid;
	object->inode.gid = gid;
	object_touch(object, false);
	return 0;
}

static void set_time(const struct mb_inode *inode, struct mb_time *time, struct mb_time given)
{
	if (given.nanoseconds != UTIME_OMIT)
		*time = given.nanoseconds == UTIME_NOW ? inode->changed : given;
}

static int64_t protected_utimes(const struct place *place, const struct mb_times *times)
{
	struct object *object = place->object;
	const bool touches = times->accessed.nanoseconds == UTIME_NOW &&
			     times->modified.nanoseconds == UTIME_NOW;
	int64_t error = may_govern(object);

	if (error == -EPERM && touches)
		error = object_allows(object, W_OK) ? 0 : -EACCES;
	if (error)
		return error;
	object_touch(object, false);
	set_time(&object->inode, &object->inode.accessed, times->accessed);
	set_time(&object->inode, &object->inode.modified, times->modified);
	return 0;
}

static int64_t protected_truncate(const struct place *place, uint64_t size)
{
	if (!place->object)
		return -ENOENT;
	if (S_ISDIR(place->object->inode.mode))
		return -EISDIR;
	if (S_ISFIFO(place->object->inode.mode) || S_ISSOCK(place->object->inode.mode))
		return -EINVAL;
	if (place->size > 0 && !object_allows(place->object, W_OK))
		return -EACCES;
	return contents_resize(place->object, size);
}

const struct file_system protected_file_system = {
	.open = protected_open,
	.stat = protected_stat,
	.statfs = protected_statfs,
	.access = protected_access,
	.readlink = protected_readlink,
	.locate = protected_locate,
	.make = protected_make,
	.remove = protected_remove,
	.rename = protected_rename,
	.link = protected_link,
	.symlink = protected_symlink,
	.chmod = protected_chmod,
	.chown = protected_chown,
	.utimes = protected_utimes,
	.truncate = protected_truncate,
};
