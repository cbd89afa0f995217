/*
 * What the files in this folder share. From the bottom up:
 *
 *   disk.c     files in the OS's folder
 *   journal.c  encrypted blocks on their way to those files
 *   blocks.c   an object's tree, and the cache of plain blocks
 *   objects.c  inodes, and commits
 *   folders.c  the names in a folder
 *
 * Whatever cannot be read or verified ends the box, so changes in memory never fail halfway.
 * Writing can fail, but only between calls, and leaves all that is unwritten in place.
 *
 * The files that routes keep in memory are a volume too, which uses nothing below objects.c.
 */
#ifndef SERVICE_VOLUME_H
#define SERVICE_VOLUME_H

#include <minibox/vault.h>

#include "core/hash.h"
#include "process/timers.h"
#include "protected/anchor.h"
#include "protected/protected.h"

#define BLOCK MB_VAULT_BLOCK_SIZE
#define OPEN_OBJECTS 64

/* A file, folder or link, or the inode table. */
struct object {
	struct volume *volume;
	uint32_t number;
	struct mb_inode inode;
	/* In the volume's `changed` or `free`. */
	struct link link;
	/* Its blocks that are cached. */
	struct list blocks;
	/* Its blocks or size have changed since the last flush. */
	bool rewritten;
	/* The size of its file has been compared with the inode, or no longer has to be. */
	bool checked;
	/* The program has synced it in this run. */
	bool synced;
	size_t open_files;
	struct list locks;
	/* Of a folder whose names have been read. */
	struct index *index;
	/* Of the top folder, or of a fixed one in memory: the node of the table that it stands for.
	 */
	const struct mb_trusted_node *node;
	/* In memory: how many pages it has, and an open FIFO's record or a socket. */
	size_t pages;
	void *special;
};

struct journal {
	/* NULL until there is something to write. */
	struct file *file;
	/* How many bytes it has, and how many of the last are still in the buffer. */
	uint64_t size, buffered;
	char *buffer;
	/* What it says, by object. */
	struct list objects;
	struct hash_table places;
};

/* One protected folder. */
struct volume {
	struct link link;
	const struct mb_trusted_node *node;
	unsigned int ordinal;
	bool in_memory;
	/* The OS's folder. */
	struct file *directory;
	uint8_t key[MB_KEY_SIZE];

	struct mb_anchor_name anchor_name;
	struct mb_anchor anchor;
	/* The state that the anchor names. */
	struct mb_vault_root root;
	uint64_t blocks_written;
	bool uncommitted;
	struct timer commit_timer;
	/* After a failed sync nobody knows what the disk holds, so nothing more is committed. */
	int64_t lasting_error;

	struct object table;
	/* By number. */
	struct object **objects;
	size_t capacity, count;
	struct list changed, free;

	struct hash_table blocks;
	struct list changed_blocks[MB_VAULT_LEVELS];
	size_t changed_block_count;

	struct journal journal;
	struct {
		struct file *file;
		uint32_t number;
	} open_objects[OPEN_OBJECTS];
};

/* mount.c */
_Noreturn void volume_fail(const struct volume *volume, enum mb_folder_problem problem);
/* For an error of the OS's that the program cannot be given. */
void volume_require(const struct volume *volume, int64_t error);

void volume_check_anchor(const struct volume *volume, enum anchor_result result);
/* Sets the anchor to these hashes; NULL means zeros. It ends the box if it cannot. */
void volume_anchor(struct volume *volume, const uint8_t *current, const uint8_t *pending);

/* header.c. Both set the volume's key. */
void header_make(struct volume *volume, struct mb_vault_header *header);
void header_open(struct volume *volume, const struct mb_vault_header *header);

/* cipher.c */
void cipher_derive(uint8_t derived[MB_KEY_SIZE], const uint8_t key[MB_KEY_SIZE], const char *label,
		   uint32_t number);
void cipher_encrypt(struct volume *volume, void *block, struct mb_block_pointer *pointer);
bool cipher_decrypt(const struct volume *volume, void *block, struct mb_block_pointer pointer);
void cipher_copy_for_owner(const struct volume *volume, const uint8_t owner[MB_POINT_SIZE],
			   struct mb_owner_copy *copy);
bool cipher_is_signed(const struct mb_vault_header *header, const uint8_t owner[MB_POINT_SIZE]);
void cipher_sign_root(const struct volume *volume, struct mb_vault_root *root);
void cipher_digest(uint8_t digest[MB_DIGEST_SIZE], const void *bytes, size_t size);

/* disk.c: files in the OS's folder. Reads return how many bytes there were. */
int64_t disk_open(const struct volume *volume, const char *name, uint32_t flags,
		  struct file **file);
int64_t disk_open_object(struct volume *volume, uint32_t number, bool creates, struct file **file);
int64_t disk_remove(const struct volume *volume, const char *name);
int64_t disk_remove_object(struct volume *volume, uint32_t number);
size_t disk_read(const struct volume *volume, struct file *file, void *bytes, size_t size,
		 uint64_t offset);
int64_t disk_write(struct file *file, const void *bytes, size_t size, uint64_t offset);
int64_t disk_truncate(struct file *file, uint64_t size);
int64_t disk_sync(struct volume *volume, struct file *file);
/* A small file as a whole. Loading gives its size, but at most one more than asked, or -ENOENT. */
int64_t disk_load(const struct volume *volume, const char *name, void *bytes, size_t size);
int64_t disk_save(struct volume *volume, const char *name, const void *bytes, size_t size);

/* journal.c. A place counts blocks in an object's file. */
int64_t journal_add_block(struct volume *volume, uint32_t number, uint64_t place,
			  const void *block);
int64_t journal_add_size(struct volume *volume, uint32_t number, uint64_t places);
int64_t journal_drain(struct volume *volume);
/* Makes all that was added durable. */
int64_t journal_commit(struct volume *volume, const struct mb_vault_root *root);
bool journal_read(struct volume *volume, uint32_t number, uint64_t place, void *block);
bool journal_mentions(const struct volume *volume, uint32_t number);
/* Takes over what an earlier run left, up to the commit with this hash, if there is one. */
bool journal_recover(struct volume *volume, const uint8_t hash[MB_DIGEST_SIZE]);
/* Just after a commit: puts everything in its place, and removes the journal. */
int64_t journal_apply(struct volume *volume);

/* blocks.c. A read must lie within the object. */
void blocks_read(struct object *object, void *bytes, size_t size, uint64_t offset);
void blocks_write(struct object *object, const void *bytes, size_t size, uint64_t offset);
void blocks_resize(struct object *object, uint64_t size);
/* How many blocks the file of an object of this size has. */
uint64_t blocks_places(uint64_t size);
bool blocks_are_crowded(const struct volume *volume);
/* Moves every changed block to the journal. */
int64_t blocks_flush(struct volume *volume);

/* objects.c */
void objects_load(struct volume *volume);
/* As those of blocks.c, for a volume of either kind. */
void object_read(struct object *object, void *bytes, size_t size, uint64_t offset);
void object_write(struct object *object, const void *bytes, size_t size, uint64_t offset);
void object_resize(struct object *object, uint64_t size);
/* It has no name yet, and is freed by object_put unless it gets one. NULL if there are too many. */
struct object *object_create(struct volume *volume, uint32_t mode);
/* Frees the object if it has no name and is not open. */
void object_put(struct object *object);
/* Call this after any change. It sets the time of change, and perhaps of modification. */
void object_touch(struct object *object, bool modified);
bool is_in_group(uint32_t gid);
/* Whether the mode gives the program these of R_OK, W_OK and X_OK. */
bool object_allows(const struct object *object, int access);
/* Call this before a change that needs room. */
int64_t volume_make_room(struct volume *volume);
/* Gets all changes to the OS, so that a full disk is noticed. */
int64_t volume_flush(struct volume *volume);
/* Makes them durable, and moves the anchor. */
int64_t volume_commit(struct volume *volume);
/* Flushes, and makes the root for what has been flushed. */
int64_t volume_snapshot(struct volume *volume, struct mb_vault_root *root);

/* folders.c. They keep the counts of links, but free nothing. */
struct object *folder_find(struct object *folder, const char *name, size_t size);
void folder_add(struct object *folder, const char *name, size_t size, struct object *object);
void folder_remove(struct object *folder, const char *name, size_t size);
bool folder_is_empty(struct object *folder);
/* False past the last one. */
bool folder_entry(struct object *folder, uint64_t position, struct mb_folder_entry *entry);
void folder_forget(struct object *folder);

/* names.c */
int64_t protected_create(const struct place *place, uint32_t mode, struct object **object);

/* contents.c */
int64_t contents_open(struct object *object, uint32_t flags, struct file **file);
int64_t contents_resize(struct object *object, uint64_t size);

/* locks.c */
int64_t locks_apply(struct file *file, enum mb_lock_operation operation, struct mb_lock *lock);
void locks_release(const struct file *file);

static inline bool same_digest(const uint8_t *one, const uint8_t *other)
{
	return !memcmp(one, other, MB_DIGEST_SIZE);
}

/* What is checked here is authentic, so only a faulty writer that had the key can fail it. */
static inline void volume_expect(const struct volume *volume, bool condition)
{
	if (!condition)
		volume_fail(volume, MB_FOLDER_PROBLEM_TAMPERED);
}

static inline struct object *object_parent(const struct object *object)
{
	volume_expect(object->volume, object->inode.parent >= MB_TOP_FOLDER);
	return object->volume->objects[object->inode.parent];
}

#endif
