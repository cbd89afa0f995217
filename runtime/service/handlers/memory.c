/*
 * The volume in memory, and its fixed folders. Each stands for a node of the table, and can be
 * neither removed nor renamed. It has an entry for each of that node's children, so that they are
 * listed, but a path to one of them is resolved by the table.
 */
#include "handlers/memory.h"

#include "files/descriptors.h"
#include "files/write_behind.h"
#include "memory/heap.h"
#include "protected/volume.h"
#include "routes/routes.h"
#include "trusted/table.h"

/* Above the ordinal of any protected folder. */
#define ORDINAL MB_ANCHOR_LEASES

struct fixed_folder {
	struct hash_link by_node;
	struct object *object;
};

static struct volume *volume;
static struct hash_table fixed_folders;

static bool is_in_memory(const struct mb_trusted_node *node)
{
	return node->kind == MB_NODE_KIND_PASSAGE && node->handler == MB_HANDLER_MEMORY;
}

struct object *memory_folder(const struct mb_trusted_node *node)
{
	return ((struct fixed_folder *)hash_find(&fixed_folders, node - NODES))->object;
}

static struct object *create(uint32_t mode)
{
	struct object *object = object_create(volume, mode);

	if (!object) {
		write_behind_flush();
		end_box(MB_ENDING_OUT_OF_MEMORY, 0);
	}
	return object;
}

/* Its top is in no path. It is the parent of the folder of each route. */
static void make_volume(void)
{
	volume = heap_allocate(sizeof(*volume));
	*volume = (struct volume){
		.node = NODES, .ordinal = ORDINAL, .in_memory = true, .count = MB_TOP_FOLDER
	};
	create(S_IFDIR)->inode.links = 2;
}

static uint32_t mode_for(const struct mb_trusted_node *node)
{
	if (node->kind == MB_NODE_KIND_FILE || node->kind == MB_NODE_KIND_LINK)
		return node->kind == MB_NODE_KIND_FILE ? S_IFREG : S_IFLNK;
	return node->handler == MB_HANDLER_CONSOLE ? S_IFCHR : S_IFDIR | (0777 & ~inherited.umask);
}

static void add_node(const struct mb_trusted_node *node, bool has_entry)
{
	if (!volume)
		make_volume();
	struct object *object = create(mode_for(node));

	if (has_entry) {
		folder_add(memory_folder(parent_of(node)), NAMES + node->name, node->name_size,
			   object);
	} else {
		object->inode.links = 2;
		object->inode.parent = MB_TOP_FOLDER;
	}
	if (!is_in_memory(node))
		return;
	struct fixed_folder *fixed = heap_allocate(sizeof(*fixed));

	fixed->object = object;
	object->node = node;
	hash_insert(&fixed_folders, &fixed->by_node, node - NODES);
}

/* A node comes after its parent. */
void memory_begin(void)
{
	const size_t count = routes_cover_paths() ? BOOT->trusted.nodes.count : 0;

	for (const struct mb_trusted_node *node = NODES; node < NODES + count; node++) {
		const bool has_entry = node != NODES && is_in_memory(parent_of(node));

		if (is_in_memory(node) || (has_entry && node->kind != MB_NODE_KIND_ABSENT))
			add_node(node, has_entry);
	}
}

bool memory_holds(const struct place *place)
{
	const struct object *object = place->object ?: place->folder;

	return object && object->volume->in_memory;
}

int64_t memory_bind(const struct place *place, void *socket, struct object **name)
{
	const int64_t error = protected_create(place, S_IFSOCK | (0777 & ~creation_mask), name);

	if (error)
		return error == -EEXIST ? -EADDRINUSE : error;
	(*name)->special = socket;
	(*name)->open_files++;
	return 0;
}

void memory_unbind(struct object *name)
{
	name->special = NULL;
	name->open_files--;
	object_put(name);
}

int64_t memory_find_socket(const struct place *place, void **socket)
{
	if (!place->object)
		return -ENOENT;
	if (!object_allows(place->object, W_OK))
		return -EACCES;
	*socket = S_ISSOCK(place->object->inode.mode) ? place->object->special : NULL;
	return *socket ? 0 : -ECONNREFUSED;
}
