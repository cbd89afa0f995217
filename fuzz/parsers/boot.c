/*
 * The runtime's readers of the boot data. The input's parts are the trusted nodes, their names, the
 * first directory, the program's file, the unpinned arguments, and paths that the program names.
 *
 * The tables are measured together with the code that reads them, so that code trusts their shape.
 * Only tables of the builder's shape run here. All else is anyone's to choose.
 */
#include <linux/elf.h>

#include "attest/arguments.h"
#include "attest/utpm.h"
#include "box.h"
#include "core/os.h"
#include "files/descriptors.h"
#include "files/inside.h"
#include "files/outside.h"
#include "memory/image.h"
#include "memory/pages.h"
#include "memory/supply.h"
#include "memory/user.h"
#include "threads/thread.h"
#include "trusted/table.h"

#define MOST_PATHS 8
#define MOST_BLOCKS 16
#define STACK_ROOM (64UL << 10)
#define DATA_ADDRESS 0x404000

struct mb_start inherited;
struct file *first_directory;
struct thread *current;
static struct input unpinned;
static char *stack;
static uint64_t opened_size;

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters): stand-ins for the rest of the runtime

int64_t box_call_out(const struct mb_descriptor *call)
{
	return -EIO;
}

/* Only `read` and `unpinned` are reached. */
int64_t os_call(const struct mb_descriptor *call)
{
	if (call->number == MB_OS_UNPINNED)
		return take_bytes(&unpinned, bytes_of(call, MB_AT_UNPINNED_DATA),
				  call->parameters[MB_AT_UNPINNED_DATA].size);
	ENSURE(call->number == MB_OS_READ);

	const uint64_t offset = min(call->parameters[MB_AT_READ_OFFSET].value, opened_size);
	const size_t size = min(call->parameters[MB_AT_READ_DATA].size, opened_size - offset);

	memset(bytes_of(call, MB_AT_READ_DATA), 1, size);
	return size;
}

static const struct file_operations outside_operations = { .file_system = &outside_file_system };

static int64_t open_outside(const struct place *place, uint32_t flags, uint32_t mode,
			    struct file **file)
{
	*file = file_create(&outside_operations, flags, 0, 0);
	return 0;
}

static int64_t locate_outside(const struct file *file, struct path_buffer *path)
{
	return text_put(path->text, "/");
}

static int64_t stat_outside(const struct place *place, struct mb_stat *stat)
{
	return 0;
}

const struct file_system outside_file_system = { .open = open_outside,
						 .stat = stat_outside,
						 .locate = locate_outside };

void utpm_record(unsigned int index, const void *bytes, size_t size)
{
}

size_t user_prepare(uint64_t address, size_t size, int access)
{
	if (address < (uintptr_t)stack)
		give_up();
	return size;
}

struct mapping *mapping_from(uint64_t address)
{
	return NULL;
}

uint64_t mappings_first_hole(uint64_t start, uint64_t end)
{
	return end;
}

bool mappings_leave_free(uint64_t start, uint64_t size)
{
	return true;
}

void mappings_add(uint64_t start, uint64_t end, const struct backing *backing)
{
	ENSURE(start < end);
}

void page_set_change(union page_set *set, uint64_t start, uint64_t end, bool present)
{
}

void supply_adopt(uint64_t pages)
{
}

struct file *inside_executable(void)
{
	return NULL;
}

// NOLINTEND(misc-unused-parameters)

static struct mb_span span_of(struct input part, size_t element_size)
{
	part.size -= part.size % element_size;
	return (struct mb_span){ (uintptr_t)exact_copy(part), part.size / element_size };
}

static bool fits(uint64_t first, uint64_t size, uint64_t count)
{
	return first <= count && size <= count - first;
}

static bool is_well_made(const struct mb_trusted *table, size_t index)
{
	const struct mb_trusted_node *node = &NODES[index];

	if (node->parent >= max(index, 1) ||
	    !fits(node->name, node->name_size, table->names.count) || node->name_size > 255 ||
	    node->code_count > 0)
		return false;
	if (node->kind == MB_NODE_KIND_LINK)
		return node->size > 0 && node->size < MB_PATH_SIZE &&
		       fits(node->first, node->size, table->names.count);
	if (node->kind == MB_NODE_KIND_FILE)
		return node->first == 0 && node->size <= MOST_BLOCKS * MB_TRUSTED_BLOCK_SIZE;
	/* Protected folders have a target of their own, and memory is one of their kind. */
	return node->kind <= MB_NODE_KIND_HANDLED && node->kind != MB_NODE_KIND_PROTECTED &&
	       node->handler != MB_HANDLER_MEMORY &&
	       fits(node->first, node->size, table->nodes.count);
}

static bool take_table(struct input *input, struct mb_trusted *table)
{
	table->nodes = span_of(take_part(input), sizeof(struct mb_trusted_node));
	table->names = span_of(take_part(input), 1);
	table->directory = span_of(take_part(input), 1);
	table->digests.address = (uintptr_t)allocate(MOST_BLOCKS * MB_DIGEST_SIZE);
	for (size_t i = 0; i < table->nodes.count; i++)
		if (!is_well_made(table, i) || parent_of(&NODES[i])->kind > MB_NODE_KIND_FOLDER)
			return false;
	return table->nodes.count > 0;
}

/* The file lies in two extents, and the runtime looks in its headers for the data's offset. */
static void adopt_program(struct input file, struct mb_boot *boot)
{
	const struct input first = { file.at, file.size / 2 };
	const struct input second = { file.at + first.size, file.size - first.size };
	const struct mb_boot_extent extents[] = {
		{ 0, first.size, (uintptr_t)exact_copy(first) },
		{ first.size, second.size, (uintptr_t)exact_copy(second) },
	};
	const struct mb_boot_segment data = { DATA_ADDRESS, 2, 1, PROT_READ | PROT_WRITE, 0 };
	char *copy = allocate(file.size);

	boot->entry = DATA_ADDRESS - PAGE;
	boot->extents =
		span_of((struct input){ (void *)extents, sizeof(extents) }, sizeof(*extents));
	boot->segments = span_of((struct input){ (void *)&data, sizeof(data) }, sizeof(data));
	image_adopt();
	ENSURE(image_file_read(copy, file.size, 0) == (int64_t)image_file_size());
	ENSURE(!memcmp(copy, file.at, file.size));
}

static void place_arguments(void)
{
	stack = allocate(STACK_ROOM);

	const struct arguments placed = arguments_place((uintptr_t)stack + STACK_ROOM);
	const char *text = (const char *)placed.strings;

	for (uint64_t i = 0; i < placed.argument_count + placed.environment_count; i++)
		text += strlen(text) + 1;
	ENSURE(text == stack + STACK_ROOM);
}

static void use(const struct place *place, uint64_t offset, size_t size)
{
	struct path_buffer *path = allocate(sizeof(*path));
	struct file *file;

	/* The OS leaves the answer as it finds it, which is true unless the offset is odd. */
	if (place->trusted)
		trusted_file_system.stat(
			place, &(struct mb_stat){ .mode = offset & 1 ? 0 : type_of(place->trusted),
						  .size = place->trusted->size });
	trusted_file_system.readlink(place, path);
	if (trusted_file_system.open(place, O_RDONLY, 0, &file))
		return;
	opened_size = place->trusted->size;
	ENSURE(file_locate(file, path) <= (int64_t)MB_PATH_SIZE);
	ENSURE(file->operations->read(file, allocate(size), size, offset) <= (int64_t)size);
	if (file->operations->list)
		ENSURE(file->operations->list(file, allocate(size), size) <= (int64_t)size);
	file_release(file);
}

static bool follow(struct input part)
{
	const uint64_t offset = take_number(&part, 3);
	const size_t size = take_number(&part, 2);
	struct path_buffer *path = allocate(sizeof(*path));
	struct place place = { .origin = first_directory, .path = path->text, .follows = size & 1 };

	take_bytes(&part, path->text, MB_PATH_SIZE);
	place.size = strlen(path->text);
	trusted_os_may_point(first_directory->bearing, path->text, place.size);
	if (place.size == 0 || trusted_route(&place, path) ||
	    place.file_system != &trusted_file_system)
		return false;
	use(&place, offset, size);
	return true;
}

bool target_run(struct input input)
{
	struct mb_boot *boot = box_boot();
	bool found = false;

	current = allocate(sizeof(*current));
	open_outside(NULL, O_PATH, 0, &first_directory);
	if (!take_table(&input, &boot->trusted))
		return false;
	adopt_program(take_part(&input), boot);
	unpinned = take_part(&input);
	boot->unpinned = true;
	boot->routes.cover_paths = true;
	place_arguments();
	trusted_begin();
	/* Where there are routes, the builder puts the first directory in the table. */
	if (first_directory->bearing.depth && first_directory->bearing.node->handler)
		return false;
	for (size_t i = 0; i < MOST_PATHS && input.size > 0; i++)
		found |= follow(take_part(&input));
	return found;
}
