/*
 * Which paths lead to trusted and protected files, and to routes. The table has every folder and
 * link on the way to them, so the walk asks the OS nothing. A name that it lacks is taken for a
 * folder: that way no spelling of such a path with `..` in it reaches the OS unchecked.
 */
#include "files/descriptors.h"
#include "files/outside.h"
#include "protected/protected.h"
#include "routes/routes.h"
#include "threads/thread.h"
#include "trusted/table.h"

struct walk {
	const struct mb_trusted_node *at;
	/* How many names that the table lacks lie between `at` and where the walk is. */
	size_t depth;
	/* In a protected folder or in memory: where the walk is, and in which folder it found that.
	 */
	struct object *object, *folder;
	/* The last name that was taken, and what is left. */
	char *name, *rest;
	unsigned int links;
	/* It has relied on a name that the table lacks, or on a link in a trusted folder. */
	bool guessed, entrusted;
	/* The last name is missing from a trusted or protected folder. */
	bool missing;
	/* It has been where the OS cannot follow. The path from `base` on is `from_base`. */
	bool strayed;
	const struct mb_trusted_node *base;
	const char *from_base;
};

/* The path is at the end of this, so that a link's target can be put before what is left of it. */
static char text[3 * MB_PATH_SIZE];
static char *const end = text + sizeof(text);

bool trusted_is_for_loader(void)
{
	return current->registers.rip >= BOOT->interpreter_base &&
	       current->registers.rip < BOOT->interpreter_end;
}

static const struct mb_trusted_node *child(const struct mb_trusted_node *folder, const char *name,
					   size_t size)
{
	size_t low = folder->first, high = low + folder->size;

	while (low < high) {
		const size_t middle = (low + high) / 2;
		const struct mb_trusted_node *node = &NODES[middle];
		const int order = memcmp(name, NAMES + node->name, min(size, node->name_size));

		if (order == 0 && size == node->name_size)
			return node;
		if (order < 0 || (order == 0 && size < node->name_size))
			high = middle;
		else
			low = middle + 1;
	}
	return NULL;
}

static bool is_at_folder(const struct walk *walk)
{
	if (walk->object)
		return protected_is_folder(walk->object);
	if (walk->at->handler == MB_HANDLER_CONSOLE)
		return false;
	return walk->at->kind != MB_NODE_KIND_FILE && walk->at->kind != MB_NODE_KIND_LINK;
}

static bool name_is(const struct walk *walk, const char *dots)
{
	return (size_t)(walk->rest - walk->name) == strlen(dots) &&
	       !memcmp(walk->name, dots, strlen(dots));
}

/* Goes on with this path, and then with what is left. */
static int64_t prepend(struct walk *walk, const char *path, int64_t size)
{
	if (size < 0 || size > walk->rest - text)
		return -ENAMETOOLONG;
	walk->name = walk->rest -= size;
	memcpy(walk->rest, path, size);
	if (*path != '/')
		return 0;
	/* The OS could not follow the path this far, so it must get another. */
	if (walk->object)
		return ROUTE_AGAIN;
	walk->at = NODES;
	walk->depth = 0;
	return 0;
}

static int64_t follow(struct walk *walk, const char *target, int64_t size)
{
	walk->base = NULL;
	return ++walk->links > LINK_LIMIT ? -ELOOP : prepend(walk, target, size);
}

static int64_t step_in_table(struct walk *walk, bool follows)
{
	if (name_is(walk, "."))
		return 0;
	if (name_is(walk, "..")) {
		/* Methods have no folders. */
		if (walk->depth && walk->at->handler != MB_HANDLER_OS)
			return -ENOENT;
		walk->at = walk->depth ? walk->at : parent_of(walk->at);
		walk->depth -= walk->depth > 0;
		return 0;
	}

	const struct mb_trusted_node *node =
		walk->depth ? NULL : child(walk->at, walk->name, walk->rest - walk->name);

	/* The host's own configuration is kept from the loader, and from nothing else. */
	if (node && node->kind == MB_NODE_KIND_ABSENT && trusted_is_for_loader())
		return -ENOENT;
	if (!node || node->kind == MB_NODE_KIND_ABSENT) {
		walk->missing = walk->at->kind == MB_NODE_KIND_FOLDER;
		walk->depth += !walk->missing;
		walk->guessed = true;
		return !walk->missing && walk->at->handler == MB_HANDLER_REFUSE ? -EACCES : 0;
	}
	if (node->kind == MB_NODE_KIND_LINK && follows) {
		walk->entrusted |= walk->at->kind == MB_NODE_KIND_FOLDER;
		return follow(walk, NAMES + node->first, node->size);
	}
	walk->at = node;
	return node->kind == MB_NODE_KIND_CLOSED ? -EACCES : 0;
}

static int64_t step_in_protected(struct walk *walk, bool follows)
{
	static struct path_buffer path;
	struct object *found;
	int64_t size = protected_lookup(walk->object, walk->name, walk->rest - walk->name, &found);

	if (size)
		return size;
	if (!found && name_is(walk, ".."))
		return prepend(walk, path.text, trusted_path(parent_of(walk->at), &path));
	if (found && follows && (size = protected_target(found, &path)) > 0)
		return follow(walk, path.text, size);
	walk->folder = name_is(walk, ".") || name_is(walk, "..") ? NULL : walk->object;
	walk->object = found;
	walk->missing = !found;
	return 0;
}

static bool is_in_volume(const struct walk *walk)
{
	return walk->object || walk->folder;
}

static void enter_volume(struct walk *walk)
{
	const bool is_top =
		walk->at->kind == MB_NODE_KIND_PROTECTED ||
		(walk->at->kind == MB_NODE_KIND_PASSAGE && walk->at->handler == MB_HANDLER_MEMORY);

	if (is_top && !is_in_volume(walk))
		walk->object = protected_top(walk->at);
}

/* In a top folder, the names that the table has come first. */
static void choose_side(struct walk *walk)
{
	enter_volume(walk);
	if (!walk->object || !protected_node(walk->object))
		return;
	walk->at = protected_node(walk->object);

	const struct mb_trusted_node *node = child(walk->at, walk->name, walk->rest - walk->name);

	if (node && (node->kind != MB_NODE_KIND_ABSENT || trusted_is_for_loader()))
		walk->object = walk->folder = NULL;
}

/* The base is the last node at which the walk came out of what is not the OS's. */
static void mark_base(struct walk *walk, const char *rest)
{
	const bool is_private = walk->object || walk->at->handler != MB_HANDLER_OS;

	walk->strayed |= is_private;
	if (walk->depth == 0 &&
	    (is_private || !walk->base || walk->base->handler != MB_HANDLER_OS)) {
		walk->base = walk->at;
		walk->from_base = rest;
	}
}

static int64_t walk_path(struct walk *walk, const char *path, int64_t size, bool follows)
{
	walk->rest = end;
	int64_t error = prepend(walk, path, size);

	while (!error && walk->rest < end) {
		char *name = walk->rest;

		if (!walk->missing && !is_at_folder(walk))
			return -ENOTDIR;
		while (name < end && *name == '/')
			name++;
		if (name == end)
			break;
		if (walk->missing)
			return -ENOENT;
		walk->name = name;
		walk->rest = name + bytes_find(name, end - name, '/');
		choose_side(walk);
		mark_base(walk, name);
		error = (walk->object ? step_in_protected
				      : step_in_table)(walk, follows || walk->rest < end);
	}
	return error;
}

/* The directory is measured whenever a relative path is part of the identity. */
void trusted_begin(void)
{
	const struct mb_span *measured = &BOOT->trusted.directory;
	struct walk walk = { .at = NODES };
	struct path_buffer path;

	if (BOOT->trusted.nodes.count == 0)
		return;
	const int64_t size =
		measured->count ? (int64_t)measured->count : file_locate(first_directory, &path);

	if (walk_path(&walk, measured->count ? (const char *)measured->address : path.text, size,
		      true) ||
	    walk.missing || !is_at_folder(&walk))
		return;
	first_directory->bearing = (struct bearing){ walk.at, walk.depth };
	first_directory->trusted = walk.depth ? NULL : walk.at;
}

static struct walk start(const struct place *place)
{
	const struct file *origin = place->origin;

	if (*place->path == '/')
		return (struct walk){ .at = NODES };
	if (origin->stored)
		return (struct walk){ NODES, .object = origin->stored, .strayed = true };
	return (struct walk){ origin->bearing.node, origin->bearing.depth,
			      .guessed = !origin->trusted };
}

static int64_t give_path(struct place *place, struct path_buffer *buffer, const char *path,
			 size_t size)
{
	if (size > MB_PATH_SIZE)
		return -ENAMETOOLONG;
	place->path = memcpy(buffer->text, path, size);
	place->size = size;
	return 0;
}

/* Replaces the path by an absolute one that starts with the base's. */
static int64_t give_path_from_base(struct place *place, struct path_buffer *buffer,
				   struct walk *walk)
{
	mark_base(walk, walk->rest);

	const size_t more = end - walk->from_base;
	int64_t size = trusted_path(walk->base, buffer);

	if (size < 0 || size + 1 + more > MB_PATH_SIZE)
		return -ENAMETOOLONG;
	if (size > 1 && more > 0)
		buffer->text[size++] = '/';
	memcpy(buffer->text + size, walk->from_base, more);
	place->origin = first_directory;
	place->path = buffer->text;
	place->size = size + more;
	return 0;
}

/* Gives each path one spelling, for the methods. It has no `..`. */
static void tidy(struct place *place, struct path_buffer *buffer)
{
	size_t kept = 0;

	for (size_t at = 0, size; at < place->size; at += size + 1) {
		size = bytes_find(buffer->text + at, place->size - at, '/');
		if (size == 0 || (size == 1 && buffer->text[at] == '.'))
			continue;
		buffer->text[kept++] = '/';
		memmove(buffer->text + kept, buffer->text + at, size);
		kept += size;
	}
	place->size = max(kept, 1);
}

static bool is_measured(const struct walk *walk)
{
	return walk->at->kind != MB_NODE_KIND_PASSAGE && walk->at->kind != MB_NODE_KIND_HANDLED;
}

static int64_t give_to_handler(struct place *place, struct path_buffer *buffer, struct walk *walk)
{
	if (walk->at->handler == MB_HANDLER_OS) {
		place->trusted =
			walk->guessed || walk->at->kind == MB_NODE_KIND_HANDLED ? NULL : walk->at;
		return walk->strayed ? give_path_from_base(place, buffer, walk) : 0;
	}

	const int64_t error = give_path_from_base(place, buffer, walk);

	place->file_system = &routed_file_system;
	place->wants_folder = walk->rest < end;
	if (!error)
		tidy(place, buffer);
	return error;
}

int64_t trusted_route(struct place *place, struct path_buffer *buffer)
{
	struct walk walk = start(place);

	/* The OS could make any folder a standard stream, and so has no say in where that is. */
	if (BOOT->trusted.nodes.count == 0 || !walk.at)
		return routes_cover_paths() ? -ENOTDIR : 0;

	const int64_t error = walk_path(&walk, place->path, place->size, place->follows);

	*place = (struct place){ &outside_file_system, place->origin, place->path, place->size,
				 .follows = place->follows };
	if (error == ROUTE_AGAIN) {
		place->origin = first_directory;
		return give_path(place, buffer, walk.rest, end - walk.rest) ? -ENAMETOOLONG : error;
	}
	/* Otherwise the OS could supply what a name in a trusted folder holds. */
	if (error || (walk.entrusted && !is_measured(&walk)))
		return error ? error : -EACCES;
	enter_volume(&walk);
	if (is_in_volume(&walk)) {
		place->file_system = &protected_file_system;
		place->object = walk.object;
		place->folder = walk.folder;
		place->wants_folder = walk.rest < end;
		return give_path(place, buffer, walk.name, walk.rest - walk.name);
	}
	place->bearing = (struct bearing){ walk.at, walk.depth };
	if (!is_measured(&walk))
		return give_to_handler(place, buffer, &walk);
	place->file_system = &trusted_file_system;
	place->trusted = walk.missing ? NULL : walk.at;
	return 0;
}

/* A name before `..` could be another link, which would make the step up one that nobody saw. */
static bool climbs_only_at_first(const char *path, size_t size)
{
	bool has_named = false;

	for (size_t at = 0, length; at < size; at += length + 1) {
		length = bytes_find(path + at, size - at, '/');

		const bool is_dots = length <= 2 && !memcmp(path + at, "..", length);

		if (is_dots && length == 2 && has_named)
			return false;
		has_named |= !is_dots;
	}
	return true;
}

bool trusted_os_may_point(struct bearing from, const char *path, size_t size)
{
	if (!routes_cover_paths())
		return true;
	if (size == 0 || (*path != '/' && !from.node) || !climbs_only_at_first(path, size))
		return false;

	/* A relative path starts in the folder that holds the link. */
	struct walk walk = { .at = NODES };

	if (*path != '/')
		walk = (struct walk){ from.depth ? from.node : parent_of(from.node),
				      .depth = from.depth - (from.depth > 0) };
	if (walk_path(&walk, path, size, true))
		return false;
	enter_volume(&walk);
	if (is_in_volume(&walk) || is_measured(&walk))
		return !is_in_volume(&walk);
	if (walk.at->handler != MB_HANDLER_OS || walk.at->privacy == MB_PRIVACY_WHOLE)
		return false;
	return walk.depth > 0 || walk.at->privacy == MB_PRIVACY_NONE;
}
