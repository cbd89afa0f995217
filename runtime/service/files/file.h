/* Open files, and what each kind of them can do. */
#ifndef SERVICE_FILE_H
#define SERVICE_FILE_H

#include "core/list.h"

/* What poll reports for a file that never blocks. */
#define ALWAYS_READY (POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM)

/* What the open files of one file have in common. */
struct inode {
	/* The OS chooses the numbers of its own files, so must not pass one off as another
	 * system's. */
	const struct file_system *file_system;
	uint64_t device, number;
	struct mapping *mappings;
	/* Whether the process may hold record locks, which closing any handle would drop. */
	bool has_record_locks;
	/* Files that nothing uses any more, kept open for the sake of those locks. */
	struct file *parked;
	/* The rest is file.c's own. */
	size_t references;
	struct inode *next;
};

struct questions;
struct transfer;

/* A thread or an epoll set that waits for a file. */
struct watcher {
	struct link link;
	/* Gets file_notify's events, or POLLNVAL when the file goes. It must not block. */
	void (*notify)(struct watcher *watcher, uint32_t events);
};

/* Where a path leads by its names alone: so many folders below a node of the trusted table. */
struct bearing {
	const struct mb_trusted_node *node;
	size_t depth;
};

/* An open file description. Descriptors, mappings and blocked calls hold references to it. */
struct file {
	const struct file_operations *operations;
	struct inode *inode;
	/* As F_GETFL gives them. */
	uint32_t flags;
	uint64_t position;
	size_t references;
	struct file *next_parked;
	struct list watchers;

	/* For a file that the OS serves. */
	struct {
		uint32_t handle;
		/* The owner of the handle, if that is another file. */
		struct file *lender;
		/* An append has moved the OS's position, and ours is out of date. */
		bool position_moved;
		/* The runtime has taken bytes for the program, so it is readable whatever the OS
		 * says. */
		bool holds_input;
		/* The program has taken a lock through it. */
		bool was_locked;
		/* Opened in a way that would have waited for a FIFO's writer. */
		bool awaits_writer;
		/* It is standard output, and the evidence covers what is written to it. */
		bool is_attested;
		/* In this term of write_behind.c, writes below that offset may be held back. */
		uint64_t term, holds_below;
	} outside;
	/* For a file that the runtime serves. */
	const struct inside_node *node;
	/* For a pipe, a socket or the like: its own record. */
	void *object;
	/* For a trusted file, or a folder on the way to one. */
	const struct mb_trusted_node *trusted;
	/* For any file that was opened by a path, if there is such a table. */
	struct bearing bearing;
	/* For a file in a protected folder. */
	struct object *stored;
};

/*
 * No operation blocks: one that would gives -EAGAIN. Buffers are the runtime's, or were prepared,
 * and hold at most MB_IO_SIZE. The offset MB_NO_OFFSET means the file's own position. The caller
 * has checked the access mode. A NULL operation gives the error in its comment.
 */
struct file_operations {
	/* Serves fstat, fchmod and the like. */
	const struct file_system *file_system;
	int64_t (*read)(struct file *file, void *buffer, size_t size, uint64_t offset);
	int64_t (*write)(struct file *file, const void *buffer, size_t size, uint64_t offset);
	/* Whatever is written is dropped without being looked at. */
	bool discards_writes;
	/* `read` and `write` call the program's own methods, and so may block after all. */
	bool runs_the_program;
	int64_t (*seek)(struct file *file, int64_t offset, unsigned int whence);
	/* Takes the place of transfer_run, and may block. May be NULL. */
	int64_t (*transfer)(struct transfer *transfer);
	/* Names the handle that tells whether the file is ready. */
	void (*watch)(const struct file *file, struct mb_wait_item *item);
	/* Or says so itself. A file with neither is always ready. */
	uint32_t (*poll)(struct file *file);
	/* Lists what the OS must answer before `poll` can. May be NULL. */
	void (*question)(struct file *file, struct questions *questions);
	/* Returns the `enum source` of a mapping. ENODEV. */
	int64_t (*map)(struct file *file);
	/* As getdents64. ENOTDIR. */
	int64_t (*list)(struct file *file, void *entries, size_t size);
	/* ENODEV. */
	int64_t (*allocate)(struct file *file, int mode, uint64_t offset, uint64_t size);
	/* EINVAL. */
	int64_t (*sync)(struct file *file, bool data_only);
	/* NULL if no other process can see the file, so that every lock is free. */
	int64_t (*lock)(struct file *file, enum mb_lock_operation operation, struct mb_lock *lock);
	/* ENOTTY. */
	int64_t (*control)(struct file *file, enum mb_control_operation operation,
			   uint64_t argument, void *answer, size_t size);
	/* Called when the last reference goes. May be NULL. */
	int64_t (*close)(struct file *file);
};

/* The caller gets the first reference. */
struct file *file_create(const struct file_operations *operations, uint32_t flags, uint64_t device,
			 uint64_t inode);
struct file *file_hold(struct file *file);
/* Returns the error of closing the file, if this was the last reference. */
int64_t file_release(struct file *file);
/* The same for a descriptor's reference, which takes the process's record locks with it. */
int64_t file_close(struct file *file);

/* NULL unless the program has the file open or mapped. */
struct inode *inode_find(const struct file_system *file_system, uint64_t device, uint64_t number);

/*
 * Tells the watchers that these events may have come about. For a file that the OS serves, it means
 * that the program has used them up.
 */
void file_notify(struct file *file, uint32_t events);

static inline bool file_can_block(const struct file *file)
{
	return file->operations->watch || file->operations->poll;
}

/* Operations for files that lack a position, or cannot be read or written. */
int64_t file_seek_refused(struct file *file, int64_t offset, unsigned int whence);
int64_t file_seek_ignored(struct file *file, int64_t offset, unsigned int whence);
int64_t file_read_refused(struct file *file, void *buffer, size_t size, uint64_t offset);
int64_t file_read_folder(struct file *file, void *buffer, size_t size, uint64_t offset);
int64_t file_write_refused(struct file *file, const void *buffer, size_t size, uint64_t offset);
/* The `control` of a file that knows only how many bytes are unread. */
int64_t file_answer_unread(enum mb_control_operation operation, size_t unread, void *answer,
			   size_t size);

int64_t file_set_append(struct file *file, bool append);

static inline bool file_is_readable(const struct file *file)
{
	return (file->flags & O_ACCMODE) == O_RDONLY || (file->flags & O_ACCMODE) == O_RDWR;
}

static inline bool file_is_writable(const struct file *file)
{
	return (file->flags & O_ACCMODE) == O_WRONLY || (file->flags & O_ACCMODE) == O_RDWR;
}

static inline int64_t file_position(struct file *file)
{
	return file->operations->seek(file, 0, SEEK_CUR);
}

/* Moves a position that the runtime keeps to `offset` past `base`. */
static inline int64_t file_move_to(struct file *file, uint64_t base, int64_t offset)
{
	if (base + offset > INT64_MAX)
		return -EINVAL;
	file->position = base + offset;
	return file->position;
}

/* One name in a folder that the runtime lists. */
struct entry {
	uint64_t inode;
	/* The position after it. */
	uint64_t next;
	uint32_t mode;
	const char *name;
	size_t name_size;
};

/* Adds a linux_dirent64 after the `*done` bytes that are there, if it fits in `size`. */
bool file_put_entry(void *entries, size_t size, size_t *done, const struct entry *entry);

/* As lseek in a file of this size that has no holes. */
int64_t file_seek_within(struct file *file, uint64_t size, int64_t offset, unsigned int whence);

#endif
