/* Places in the tree of files, and the file systems that serve them. */
#ifndef SERVICE_PLACE_H
#define SERVICE_PLACE_H

#include "files/file.h"

/* A path that has been routed, or an open file itself. */
struct place {
	const struct file_system *file_system;
	/* Where the path starts. With an empty path, the place is this file. */
	struct file *origin;
	const char *path;
	uint32_t size;
	/* Whether a link at the end of the path stands for its target. */
	bool follows;
	/* It holds a protected folder's data, so no mapping shows it, whatever the OS says. */
	bool is_storage;
	/* Set by, and for, the runtime's own file system. */
	const struct inside_node *node;
	/* Where the trusted files' table says that the path leads, if it does. */
	const struct mb_trusted_node *trusted;
	struct bearing bearing;
	/* In a protected folder: what is there, and the folder in which `path` is its name. */
	struct object *object, *folder;
	/* The path ended in a slash. */
	bool wants_folder;
};

/* Room for a path and its terminator. */
struct path_buffer {
	char text[MB_PATH_SIZE + 1];
};

/* Modes are exact: the caller has applied the umask. Two places are in the same file system. */
struct file_system {
	/* The flags are valid, and hold no O_CLOEXEC. */
	int64_t (*open)(const struct place *place, uint32_t flags, uint32_t mode,
			struct file **file);
	int64_t (*stat)(const struct place *place, struct mb_stat *stat);
	int64_t (*statfs)(const struct place *place, struct mb_stat_fs *statfs);
	int64_t (*access)(const struct place *place, int mode, bool effective);
	/* These two return the size of the text, which has no terminator. */
	int64_t (*readlink)(const struct place *place, struct path_buffer *target);
	int64_t (*locate)(const struct file *file, struct path_buffer *path);
	/* Makes a folder or a FIFO, as the mode says. */
	int64_t (*make)(const struct place *place, uint32_t mode);
	int64_t (*remove)(const struct place *place, bool folder);
	int64_t (*rename)(const struct place *from, const struct place *to, unsigned int flags);
	int64_t (*link)(const struct place *from, const struct place *to);
	int64_t (*symlink)(const struct place *place, const char *target, size_t size);
	int64_t (*chmod)(const struct place *place, uint32_t mode);
	int64_t (*chown)(const struct place *place, uint32_t uid, uint32_t gid);
	int64_t (*utimes)(const struct place *place, const struct mb_times *times);
	int64_t (*truncate)(const struct place *place, uint64_t size);
};

/* Besides AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH: the call only asks about the place. */
#define PLACE_QUERY (1 << 30)

/* Copies a path in. Returns its size or an error. */
int64_t path_read(struct path_buffer *buffer, uint64_t address, bool may_be_empty);
/* Reads a path from the program into the buffer, and decides which file system serves it. */
int64_t place_find(struct place *place, struct path_buffer *buffer, int directory_fd,
		   uint64_t address, int flags);
/* The same for a path that is in the buffer already. */
int64_t place_route(struct place *place, struct path_buffer *buffer, size_t size, int directory_fd,
		    int flags);

static inline struct place place_of(struct file *file)
{
	return (struct place){
		.file_system = file->operations->file_system,
		.origin = file,
		.path = "",
		.follows = true,
		.node = file->node,
		.trusted = file->trusted,
		.bearing = file->bearing,
		.object = file->stored,
	};
}

static inline int64_t file_stat(struct file *file, struct mb_stat *stat)
{
	const struct place place = place_of(file);

	return place.file_system->stat(&place, stat);
}

static inline int64_t file_locate(const struct file *file, struct path_buffer *path)
{
	return file->operations->file_system->locate(file, path);
}

/* As file_stat's type bits, or an error. */
static inline int64_t file_type(struct file *file)
{
	struct mb_stat stat;
	const int64_t error = file_stat(file, &stat);

	return error ? error : stat.mode & S_IFMT;
}

#endif
