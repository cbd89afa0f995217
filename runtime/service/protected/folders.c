/* The names in a folder. They are read once, into an index, when the folder is first looked into.
 */
#include "memory/heap.h"
#include "protected/volume.h"

/* An entry of the folder. A free one has no object and no name. */
struct name {
	struct hash_link by_text;
	struct link in_free;
	uint64_t position;
	struct object *object;
	size_t size;
	char text[];
};

struct index {
	struct hash_table names;
	struct list free;
};

static void remember(struct index *index, uint64_t position, const char *text, size_t size,
		     struct object *object)
{
	struct name *name = heap_allocate(sizeof(*name) + size);

	*name = (struct name){ .position = position, .object = object, .size = size };
	memcpy(name->text, text, size);
	if (object)
		hash_insert(&index->names, &name->by_text, hash_bytes(text, size));
	else
		list_append(&index->free, &name->in_free);
}

static void discard(struct index *index, struct name *name)
{
	if (name->object)
		hash_remove(&index->names, &name->by_text);
	list_remove(&name->in_free);
	heap_free(name, sizeof(*name) + name->size);
}

bool folder_entry(struct object *folder, uint64_t position, struct mb_folder_entry *entry)
{
	if (position >= folder->inode.size / sizeof(*entry))
		return false;
	object_read(folder, entry, sizeof(*entry), position * sizeof(*entry));
	volume_expect(folder->volume,
		      entry->number < folder->volume->count && !entry->name[MB_NAME_LIMIT]);
	return true;
}

static struct index *index_of(struct object *folder)
{
	struct mb_folder_entry entry;

	if (folder->index)
		return folder->index;
	folder->index = heap_allocate(sizeof(struct index));
	for (uint64_t position = 0; folder_entry(folder, position, &entry); position++)
		remember(folder->index, position, (char *)entry.name, strlen((char *)entry.name),
			 folder->volume->objects[entry.number]);
	return folder->index;
}

/* The folder is empty. */
void folder_forget(struct object *folder)
{
	struct index *index = folder->index;

	if (!index)
		return;
	FOR_EACH (struct name, name, &index->free, in_free)
		discard(index, name);
	heap_free(index->names.buckets, index->names.capacity * sizeof(struct hash_link *));
	heap_free(index, sizeof(*index));
	folder->index = NULL;
}

static struct name *find(struct object *folder, const char *text, size_t size)
{
	struct hash_link *link = hash_find(&index_of(folder)->names, hash_bytes(text, size));

	for (; link; link = hash_next(link)) {
		struct name *name = (struct name *)link;

		if (name->size == size && !memcmp(name->text, text, size))
			return name;
	}
	return NULL;
}

struct object *folder_find(struct object *folder, const char *name, size_t size)
{
	const struct name *found = find(folder, name, size);

	return found ? found->object : NULL;
}

bool folder_is_empty(struct object *folder)
{
	return index_of(folder)->names.count == 0;
}

static void store(struct object *folder, uint64_t position, const char *text, size_t size,
		  struct object *object)
{
	struct mb_folder_entry entry = { .number = object ? object->number : 0 };

	memcpy(entry.name, text, size);
	object_write(folder, &entry, sizeof(entry), position * sizeof(entry));
	remember(folder->index, position, text, size, object);
	object_touch(folder, true);
}

/* A folder also counts its own `.`, and the `..` of each folder in it. */
static void count_link(struct object *folder, struct object *object, int change)
{
	const bool is_folder = S_ISDIR(object->inode.mode);

	object->inode.links += is_folder ? 2 * change : change;
	folder->inode.links += is_folder ? change : 0;
	object_touch(object, false);
}

void folder_add(struct object *folder, const char *name, size_t size, struct object *object)
{
	struct name *free = OWNER(index_of(folder)->free.last, struct name, in_free);
	const uint64_t position =
		free ? free->position : folder->inode.size / sizeof(struct mb_folder_entry);

	if (free)
		discard(folder->index, free);
	store(folder, position, name, size, object);
	object->inode.parent = folder->number;
	count_link(folder, object, 1);
}

void folder_remove(struct object *folder, const char *name, size_t size)
{
	struct name *found = find(folder, name, size);
	const uint64_t position = found->position;

	count_link(folder, found->object, -1);
	discard(folder->index, found);
	store(folder, position, "", 0, NULL);
}
