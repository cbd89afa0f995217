/*
 * Which paths lead to the runtime's own files. The walk is by name alone, so the OS has no say in
 * what an absolute path such as /dev/urandom means. It gives up at the first unknown name.
 */
#include "attest/devices.h"
#include "files/descriptors.h"
#include "files/inside.h"
#include "routes/routes.h"
#include "threads/thread.h"
#include "trusted/trusted.h"

#define FOLDER (S_IFDIR | 0555)
#define DEVICE (S_IFCHR | 0666)
#define LINK (S_IFLNK | 0777)
#define PCR(name, index) \
	{ \
		name, INSIDE_MINIBOX, S_IFCHR | ((index) < MB_PCR_PROGRAM ? 0444 : 0666), \
			DEVICES_FIRST_PCR + (index), &pcr_operations \
	}

const struct inside_node inside_nodes[INSIDE_NODES] = {
	[INSIDE_ROOT] = { "", INSIDE_ROOT, FOLDER, 0, NULL },
	[INSIDE_DEV] = { "dev", INSIDE_ROOT, S_IFDIR | 0755, 0, NULL },
	[INSIDE_PROC] = { "proc", INSIDE_ROOT, FOLDER, 0, NULL },
	[INSIDE_SELF] = { "self", INSIDE_PROC, FOLDER, 0, NULL },
	[INSIDE_DEV_FD] = { "fd", INSIDE_DEV, FOLDER, 0, NULL },
	[INSIDE_SELF_FD] = { "fd", INSIDE_SELF, FOLDER, 0, NULL },
	[INSIDE_MINIBOX] = { "minibox", INSIDE_DEV, FOLDER, 0, &folder_operations },
	[INSIDE_NULL] = { "null", INSIDE_DEV, DEVICE, 3, &null_operations },
	[INSIDE_ZERO] = { "zero", INSIDE_DEV, DEVICE, 5, &zero_operations },
	[INSIDE_FULL] = { "full", INSIDE_DEV, DEVICE, 7, &full_operations },
	[INSIDE_RANDOM] = { "random", INSIDE_DEV, DEVICE, 8, &random_operations },
	[INSIDE_URANDOM] = { "urandom", INSIDE_DEV, DEVICE, 9, &random_operations },
	[INSIDE_STDIN] = { "stdin", INSIDE_DEV, LINK, 0, NULL },
	[INSIDE_STDOUT] = { "stdout", INSIDE_DEV, LINK, 1, NULL },
	[INSIDE_STDERR] = { "stderr", INSIDE_DEV, LINK, 2, NULL },
	[INSIDE_IDENTITY] = PCR("identity", 0),
	[INSIDE_PCR + 0] = PCR("pcr0", 0),
	[INSIDE_PCR + 1] = PCR("pcr1", 1),
	[INSIDE_PCR + 2] = PCR("pcr2", 2),
	[INSIDE_PCR + 3] = PCR("pcr3", 3),
	[INSIDE_PCR + 4] = PCR("pcr4", 4),
	[INSIDE_PCR + 5] = PCR("pcr5", 5),
	[INSIDE_PCR + 6] = PCR("pcr6", 6),
	[INSIDE_PCR + 7] = PCR("pcr7", 7),
	[INSIDE_QUOTE] = { "quote", INSIDE_MINIBOX, DEVICE, DEVICES_QUOTE, &exchange_operations },
	[INSIDE_SEAL] = { "seal", INSIDE_MINIBOX, DEVICE, DEVICES_SEAL, &exchange_operations },
	[INSIDE_UNSEAL] = { "unseal", INSIDE_MINIBOX, DEVICE, DEVICES_UNSEAL,
			    &exchange_operations },
	[INSIDE_EXE_LINK] = { "exe", INSIDE_SELF, LINK, 0, NULL },
	[INSIDE_CWD_LINK] = { "cwd", INSIDE_SELF, LINK, 0, NULL },
	[INSIDE_MAPS] = { "maps", INSIDE_SELF, S_IFREG | 0444, 0, &maps_operations },
	[INSIDE_FD_LINK] = { "", INSIDE_SELF_FD, LINK, 0, NULL },
	[INSIDE_EXECUTABLE] = { "", INSIDE_ROOT, S_IFREG | 0755, 0, &executable_operations },
	[INSIDE_PIPE] = { "", INSIDE_ROOT, S_IFIFO | 0600, 0, NULL },
	[INSIDE_SOCKET] = { "", INSIDE_ROOT, S_IFSOCK | 0777, 0, NULL },
	[INSIDE_EVENTS] = { "", INSIDE_ROOT, 0600, 0, NULL },
};

struct walk {
	/* What is left of the path, and the last name taken from it. */
	const char *rest, *end, *name;
	enum inside_id at;
	/* How many real folders lie between `at` and where the walk is. */
	size_t depth;
};

static bool take_name(struct walk *walk)
{
	while (walk->rest < walk->end && *walk->rest == '/')
		walk->rest++;
	walk->name = walk->rest;
	walk->rest += bytes_find(walk->rest, walk->end - walk->rest, '/');
	return walk->name < walk->rest;
}

static bool name_is(const struct walk *walk, const char *name)
{
	const size_t size = walk->rest - walk->name;

	return *name == *walk->name && strlen(name) == size && !memcmp(walk->name, name, size);
}

/* The name as a decimal number, or -1. */
static int name_as_number(const struct walk *walk)
{
	const size_t size = walk->rest - walk->name;
	int number = 0;

	if (size > 9 || (size > 1 && *walk->name == '0'))
		return -1;
	for (const char *digit = walk->name; digit < walk->rest; digit++) {
		if (*digit < '0' || *digit > '9')
			return -1;
		number = 10 * number + (*digit - '0');
	}
	return number;
}

/* INSIDE_NODES if the name is not one of ours. */
static enum inside_id child(const struct walk *walk)
{
	enum inside_id id = INSIDE_DEV;

	if (walk->at == INSIDE_DEV_FD || walk->at == INSIDE_SELF_FD)
		return INSIDE_FD_LINK;
	if (walk->at == INSIDE_PROC &&
	    (name_as_number(walk) == PROCESS_ID || name_is(walk, "thread-self")))
		return INSIDE_SELF;
	while (id < INSIDE_NODES &&
	       (inside_nodes[id].parent != walk->at || !name_is(walk, inside_nodes[id].name)))
		id++;
	return id;
}

/*
 * Walks until the path ends or reaches something that is not a folder. Only in a resolved path is
 * an unknown name sure to be a folder; elsewhere it may be a link, and the walk fails.
 */
static bool walk_folders(struct walk *walk, bool resolved)
{
	while (S_ISDIR(inside_nodes[walk->at].mode) && take_name(walk)) {
		const enum inside_id next = walk->depth ? INSIDE_NODES : child(walk);

		if (name_is(walk, "."))
			continue;
		if (name_is(walk, "..") && walk->depth)
			walk->depth--;
		else if (name_is(walk, ".."))
			walk->at = inside_nodes[walk->at].parent;
		else if (next != INSIDE_NODES)
			walk->at = next;
		else if (resolved)
			walk->depth++;
		else
			return false;
	}
	return true;
}

static bool ends_like_a_device(const struct place *place)
{
	struct walk last = { .name = place->path + place->size, .rest = place->path + place->size };

	while (last.name > place->path && last.name[-1] != '/')
		last.name--;
	for (enum inside_id id = INSIDE_NULL; id <= INSIDE_STDERR; id++)
		if (name_is(&last, inside_nodes[id].name))
			return true;
	return false;
}

/* Brings the walk to where a relative path starts. Only without routes is the OS asked for that. */
static __attribute__((noinline)) bool walk_to(struct walk *walk, const struct file *origin)
{
	struct path_buffer path;
	struct bearing bearing = { 0 };
	int64_t size = -ENOENT;

	if (!routes_cover_paths() || origin->stored)
		size = file_locate(origin, &path);
	else if (origin->bearing.node) {
		bearing = origin->bearing;
		size = trusted_path(bearing.node, &path);
	}
	if (size < 0)
		return false;
	struct walk there = { .rest = path.text, .end = path.text + size };

	walk_folders(&there, true);
	walk->at = there.at;
	walk->depth = there.depth + bearing.depth;
	return S_ISDIR(inside_nodes[there.at].mode);
}

static struct file *link_target(const struct walk *walk)
{
	switch (walk->at) {
	case INSIDE_EXE_LINK:
		return inside_executable();
	case INSIDE_CWD_LINK:
		return working_directory;
	case INSIDE_FD_LINK:
		return descriptor_file_or_path(name_as_number(walk));
	default:
		return descriptor_file_or_path((int)inside_nodes[walk->at].minor);
	}
}

/* Goes on from the file that a link leads to, with what is left of the path. */
static int64_t pass_link(struct place *place, struct walk *walk)
{
	const bool has_rest = walk->rest < walk->end, follows = place->follows;

	*place = place_of(place->origin);
	if (!has_rest)
		return 0;
	if (place->node)
		return -ENOTDIR;
	place->follows = follows;
	place->path = take_name(walk) ? walk->name : ".";
	place->size = max(walk->end - walk->name, 1);
	return 0;
}

int64_t inside_route(struct place *place, bool query)
{
	struct walk walk = { .rest = place->path, .end = place->path + place->size };

	if (place->node == &inside_nodes[INSIDE_MINIBOX])
		walk.at = INSIDE_MINIBOX;
	else if (place->node)
		return -ENOTDIR;
	else if (*place->path != '/' &&
		 !(ends_like_a_device(place) && walk_to(&walk, place->origin)))
		return 0;
	/* The OS has no /dev/minibox, so can follow no path from there. */
	if (!walk_folders(&walk, false) || walk.depth || walk.at == INSIDE_ROOT)
		return place->node || walk.at == INSIDE_MINIBOX ? -ENOENT : 0;

	const struct inside_node *node = &inside_nodes[walk.at];

	if (S_ISDIR(node->mode) && !query && walk.at != INSIDE_MINIBOX)
		return place->node ? -EACCES : 0;
	if (S_ISLNK(node->mode)) {
		place->origin = link_target(&walk);
		if (!place->origin)
			return -ENOENT;
		if (place->follows || walk.rest < walk.end)
			return pass_link(place, &walk);
	}
	place->file_system = &inside_file_system;
	place->node = node;
	return walk.rest < walk.end ? -ENOTDIR : 0;
}
