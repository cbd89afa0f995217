/* Inodes, which are all kept in memory, and the way from a change to a commit. */
#include "handlers/memory.h"
#include "memory/heap.h"
#include "protected/volume.h"

/* As on ext4, what the program does not sync is committed after this long. */
#define COMMIT_DELAY (5 * SECOND)
#define JOURNAL_LIMIT (32UL << 20)
#define FIRST_CAPACITY 64

static struct object *append(struct volume *volume)
{
	struct object *object = heap_allocate(sizeof(*object));

	if (volume->count >= volume->capacity) {
		const size_t size = volume->capacity * sizeof(struct object *);
		struct object **old = volume->objects;

		volume->capacity = max(2 * volume->capacity, FIRST_CAPACITY);
		volume->objects = heap_allocate(volume->capacity * sizeof(struct object *));
		memcpy(volume->objects, old, size);
		heap_free(old, size);
	}
	object->volume = volume;
	object->number = volume->count++;
	volume->objects[object->number] = object;
	return object;
}

static void commit_late(struct timer *timer)
{
	/* After an error the changes stay, and the next call that flushes meets it again. */
	volume_commit(OWNER(timer, struct volume, commit_timer));
}

void objects_load(struct volume *volume)
{
	const uint64_t count = volume->root.table_size / sizeof(struct mb_inode);
	struct object *table = &volume->table;

	volume_expect(volume, count <= MB_VAULT_INODES);
	volume->commit_timer.expire = commit_late;
	volume->blocks_written = volume->root.blocks_written;
	volume->count = MB_TOP_FOLDER;
	table->volume = volume;
	table->inode.size = volume->root.table_size;
	table->inode.top = volume->root.table;
	while (volume->count < count) {
		struct object *object = append(volume);

		blocks_read(table, &object->inode, sizeof(object->inode),
			    object->number * sizeof(object->inode));
		volume_expect(volume, object->inode.size <= MB_VAULT_FILE_LIMIT &&
					      object->inode.parent < count);
		/* One that has a mode and no name was open when an earlier run ended. */
		if (object->inode.mode)
			object_put(object);
		else
			list_append(&volume->free, &object->link);
	}
}

void object_read(struct object *object, void *bytes, size_t size, uint64_t offset)
{
	(object->volume->in_memory ? memory_read : blocks_read)(object, bytes, size, offset);
}

void object_write(struct object *object, const void *bytes, size_t size, uint64_t offset)
{
	(object->volume->in_memory ? memory_write : blocks_write)(object, bytes, size, offset);
}

void object_resize(struct object *object, uint64_t size)
{
	(object->volume->in_memory ? memory_resize : blocks_resize)(object, size);
}

void object_touch(struct object *object, bool modified)
{
	struct volume *volume = object->volume;
	uint64_t now;

	time_of_clock(CLOCK_REALTIME, &now);
	object->inode.changed = (struct mb_time){ now / SECOND, now % SECOND };
	if (modified)
		object->inode.modified = object->inode.changed;
	if (volume->in_memory)
		return;
	if (object->link.list != &volume->changed) {
		list_remove(&object->link);
		list_append(&volume->changed, &object->link);
	}
	volume->uncommitted = true;
	if (!timer_is_running(&volume->commit_timer))
		timer_start(&volume->commit_timer, time_last_read() + COMMIT_DELAY);
}

struct object *object_create(struct volume *volume, uint32_t mode)
{
	struct object *object = OWNER(volume->free.last, struct object, link);

	if ((!object && volume->count == MB_VAULT_INODES) ||
	    (volume->in_memory && !memory_admit_object()))
		return NULL;
	if (!object)
		object = append(volume);
	list_remove(&object->link);
	object->inode =
		(struct mb_inode){ .mode = mode, .uid = inherited.euid, .gid = inherited.egid };
	object_touch(object, true);
	object->inode.accessed = object->inode.changed;
	return object;
}

void object_put(struct object *object)
{
	if (object->inode.links > 0 || object->open_files > 0)
		return;
	folder_forget(object);
	object_resize(object, 0);
	object_touch(object, false);
	object->inode = (struct mb_inode){ 0 };
	object->synced = false;
	if (object->volume->in_memory) {
		memory_dismiss_object();
		list_append(&object->volume->free, &object->link);
	}
}

bool is_in_group(uint32_t gid)
{
	for (size_t i = 0; i < inherited.group_count; i++)
		if (gid == inherited.groups[i])
			return true;
	return gid == inherited.egid;
}

bool object_allows(const struct object *object, int access)
{
	const struct mb_inode *inode = &object->inode;
	const unsigned int shift = inode->uid == inherited.euid ? 6
				   : is_in_group(inode->gid)	? 3
								: 0;

	if (inherited.euid == 0)
		return !(access & X_OK) || S_ISDIR(inode->mode) || inode->mode & 0111;
	return !(access & ~(inode->mode >> shift));
}

static int64_t note_size(struct object *object)
{
	const int64_t error = object->rewritten
				      ? journal_add_size(object->volume, object->number,
							 blocks_places(object->inode.size))
				      : 0;

	if (!error)
		object->rewritten = false;
	return error;
}

/* The table holds the other objects' tops, so it goes last. */
static int64_t flush(struct volume *volume)
{
	int64_t error = volume->lasting_error ? volume->lasting_error : blocks_flush(volume);

	FOR_EACH (struct object, object, &volume->changed, link) {
		if (error || (error = note_size(object)))
			return error;
		blocks_write(&volume->table, &object->inode, sizeof(object->inode),
			     object->number * sizeof(object->inode));
		list_remove(&object->link);
		if (!object->inode.mode)
			list_append(&volume->free, &object->link);
	}
	if (error || (error = blocks_flush(volume)))
		return error;
	return note_size(&volume->table);
}

int64_t volume_flush(struct volume *volume)
{
	const int64_t error = flush(volume);

	return error ? error : journal_drain(volume);
}

int64_t volume_snapshot(struct volume *volume, struct mb_vault_root *root)
{
	const int64_t error = flush(volume);

	*root = (struct mb_vault_root){
		.generation = volume->root.generation + 1,
		.blocks_written = volume->blocks_written,
		.table_size = volume->table.inode.size,
		.table = volume->table.inode.top,
	};
	cipher_sign_root(volume, root);
	return error;
}

int64_t volume_commit(struct volume *volume)
{
	struct mb_vault_root root;
	uint8_t hash[MB_DIGEST_SIZE];

	if (!volume->uncommitted)
		return 0;
	int64_t error = volume_snapshot(volume, &root);

	if (error || (error = journal_commit(volume, &root)))
		return error;
	/* The disk has both states now, so the anchor can go from one to the other in one step. */
	cipher_digest(hash, &root, sizeof(root));
	volume_anchor(volume, hash, NULL);
	volume->root = root;
	volume->uncommitted = false;
	timer_stop(&volume->commit_timer);
	/* If this fails, the journal still has everything. */
	if (volume->journal.size >= JOURNAL_LIMIT)
		journal_apply(volume);
	return 0;
}

int64_t volume_make_room(struct volume *volume)
{
	if (volume->lasting_error)
		return volume->lasting_error;
	if (volume->journal.size >= JOURNAL_LIMIT)
		return volume_commit(volume);
	return blocks_are_crowded(volume) ? flush(volume) : 0;
}
