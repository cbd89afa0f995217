/*
 * A protected folder's header, root, journal, inodes, folders and trees of blocks, as someone who
 * had its key might have written them. The input's first part is the anchor and what the program
 * then does, and the others are the OS's files.
 */
#include "protected.h"

#include "files/descriptors.h"
#include "memory/pages.h"
#include "process/limits.h"
#include "process/time.h"
#include "protected/volume.h"
#include "trusted/trusted.h"

#define MOST_PLACES 16
#define MOST_ACTIONS 12
#define LISTING_SIZE 512
#define DATA_SIZE (BLOCK + 100)

struct mb_start inherited;
struct file *first_directory, *working_directory;

/* The names that the program has seen. It looks each up again when it uses it. */
static struct name {
	struct object *folder;
	char text[MB_NAME_LIMIT + 1];
} names[MOST_PLACES];
static size_t name_count;

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters): stand-ins for the rest of the runtime

int64_t trusted_path(const struct mb_trusted_node *node, struct path_buffer *path)
{
	return text_put(path->text, "/vault");
}

int64_t time_of_clock(int clock, uint64_t *time)
{
	*time = SECOND;
	return 0;
}

uint64_t time_last_read(void)
{
	return SECOND;
}

void timer_start(struct timer *timer, uint64_t deadline)
{
}

uint64_t limit_of(unsigned int resource)
{
	return UINT64_MAX;
}

bool limit_allows_file_size(uint64_t size)
{
	return true;
}

void pages_refresh_file(const struct inode *inode, uint64_t from, uint64_t to)
{
}

void pages_truncate_file(const struct inode *inode, uint64_t size)
{
}

// NOLINTEND(misc-unused-parameters)

static void note_name(struct object *folder, const char *text)
{
	if (name_count == MOST_PLACES || text[0] == '.')
		return;
	names[name_count].folder = folder;
	text_put(names[name_count++].text, text);
}

/* As the walk along a path leaves it. */
static bool look_up(const struct name *name, struct place *place)
{
	*place = (struct place){ &protected_file_system, first_directory, name->text,
				 strlen(name->text), .folder = name->folder };
	return place->size > 0 && protected_is_folder(name->folder) &&
	       !protected_lookup(name->folder, place->path, place->size, &place->object);
}

static void note_entries(struct file *folder)
{
	char *entries = allocate(LISTING_SIZE);
	struct object *found;

	/* This reads the whole folder, within the bound on memory that a listing would not meet. */
	protected_lookup(folder->stored, "new", 3, &found);
	protected_lookup(folder->stored, "..", 2, &found);

	const int64_t size = folder->operations->list(folder, entries, LISTING_SIZE);

	for (int64_t at = 0; at < size; at += *(uint16_t *)(entries + at + DIRENT_LENGTH))
		note_name(folder->stored, entries + at + DIRENT_NAME);
	note_name(folder->stored, "new");
}

static void look_at(struct object *object)
{
	const struct place place = { &protected_file_system, .object = object };
	struct path_buffer *path = allocate(sizeof(*path));
	struct mb_stat stat;
	struct file *file;

	protected_file_system.stat(&place, &stat);
	ENSURE(protected_file_system.readlink(&place, path) <= (int64_t)MB_PATH_SIZE);
	if (protected_file_system.open(&place, O_RDONLY, 0, &file))
		return;
	if (S_ISDIR(stat.mode))
		note_entries(file);
	ENSURE(file_locate(file, path) <= (int64_t)MB_PATH_SIZE);
	file->operations->read(file, allocate(DATA_SIZE), DATA_SIZE, 0);
	file->operations->read(file, allocate(DATA_SIZE), DATA_SIZE, stat.size - min(stat.size, 9));
	file_release(file);
}

static void write_at(const struct place *place, uint64_t offset)
{
	struct file *file;

	if (protected_file_system.open(place, O_RDWR | O_CREAT, 0600, &file))
		return;
	file->operations->write(file, allocate(DATA_SIZE), DATA_SIZE, offset);
	if (offset & 1)
		file->operations->sync(file, false);
	file_release(file);
}

static void act(struct input *input)
{
	const struct file_system *system = &protected_file_system;
	const uint64_t action = take_number(input, 1);
	const uint64_t first = take_number(input, 1), second = take_number(input, 1);
	const uint64_t amount = second << take_number(input, 1) % 40;
	struct place from, to;

	if (!look_up(&names[first % name_count], &from) ||
	    !look_up(&names[second % name_count], &to))
		return;
	switch (action % 8) {
	case 0:
		write_at(&from, amount);
		break;
	case 1:
		system->truncate(&from, amount);
		break;
	case 2:
		system->remove(&from, second & 1);
		break;
	case 3:
		system->rename(&from, &to, action / 8 % 3);
		break;
	case 4:
		system->link(&from, &to);
		break;
	case 5:
		system->make(&from, S_IFDIR | 0700);
		break;
	case 6:
		system->symlink(&from, "target", 6);
		break;
	default:
		if (from.object)
			look_at(from.object);
	}
}

bool target_run(struct input input)
{
	static const struct mb_trusted_node node = { .kind = MB_NODE_KIND_PROTECTED };
	static const uint32_t number = 0;
	struct input program = take_part(&input);
	struct mb_boot *boot = box_boot();
	struct place place;

	boot->trusted.nodes = (struct mb_span){ (uintptr_t)&node, 1 };
	boot->trusted.protected_folders = (struct mb_span){ (uintptr_t)&number, 1 };
	boot->owner.count = MB_POINT_SIZE;
	first_directory = allocate(sizeof(*first_directory));
	keys_take_anchor(&program);
	while (input.size > 0)
		disk_take_part(take_part(&input));

	protected_begin();
	look_at(protected_top(&node));
	for (size_t i = 0; i < name_count; i++)
		if (look_up(&names[i], &place) && place.object)
			look_at(place.object);
	for (size_t i = 0; i < MOST_ACTIONS && program.size > 0 && name_count > 0; i++)
		act(&program);
	protected_end();
	return true;
}
