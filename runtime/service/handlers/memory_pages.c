/* The contents of the files in memory. A hole has no page, and a page holds zeros past the end. */
#include <linux/magic.h>

#include "handlers/memory.h"
#include "memory/heap.h"
#include "protected/volume.h"

/* As a tmpfs does, they take at most this part of the box's memory. */
#define MEMORY_SHARE 2
/* What an object and its name cost, roughly. */
#define OBJECT_COST 1024
#define NUMBER_SHIFT 32

_Static_assert(MB_VAULT_FILE_LIMIT / PAGE <= 1UL << NUMBER_SHIFT, "a key holds any index");

struct page {
	struct hash_link by_position;
	struct link of_object;
	char *bytes;
};

static uint64_t used;

static uint64_t room(void)
{
	const uint64_t limit = inherited.memory_limit / MEMORY_SHARE;

	return limit - min(used, limit);
}

static uint64_t key_of(const struct object *object, uint64_t offset)
{
	return (uint64_t)object->number << NUMBER_SHIFT | offset / PAGE;
}

static uint64_t offset_of(const struct page *page)
{
	return (uint32_t)page->by_position.key * PAGE;
}

static struct page *find(const struct object *object, uint64_t offset)
{
	return (struct page *)hash_find(&object->volume->blocks, key_of(object, offset));
}

static struct page *add(struct object *object, uint64_t offset)
{
	struct page *page = heap_allocate(sizeof(*page));

	page->bytes = heap_allocate(PAGE);
	hash_insert(&object->volume->blocks, &page->by_position, key_of(object, offset));
	list_append(&object->blocks, &page->of_object);
	object->pages++;
	used += PAGE;
	return page;
}

static void drop(struct object *object, struct page *page)
{
	hash_remove(&object->volume->blocks, &page->by_position);
	list_remove(&page->of_object);
	heap_free(page->bytes, PAGE);
	heap_free(page, sizeof(*page));
	object->pages--;
	used -= PAGE;
}

void memory_read(struct object *object, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0, count; done < size; done += count, offset += count) {
		const struct page *page = find(object, offset);

		count = min(size - done, PAGE - offset % PAGE);
		if (page)
			memcpy((char *)bytes + done, page->bytes + offset % PAGE, count);
		else
			memset((char *)bytes + done, 0, count);
	}
}

void memory_write(struct object *object, const void *bytes, size_t size, uint64_t offset)
{
	object->inode.size = max(object->inode.size, offset + size);
	for (size_t done = 0, count; done < size; done += count, offset += count) {
		const struct page *page = find(object, offset) ?: add(object, offset);

		count = min(size - done, PAGE - offset % PAGE);
		memcpy(page->bytes + offset % PAGE, (const char *)bytes + done, count);
	}
}

size_t memory_reserve(struct object *object, size_t size, uint64_t offset)
{
	for (uint64_t at = page_down(offset); at < offset + size; at += PAGE) {
		if (find(object, at))
			continue;
		if (room() < PAGE)
			return at - min(at, offset);
		add(object, at);
	}
	return size;
}

bool memory_reserve_all(struct object *object, size_t size, uint64_t offset)
{
	uint64_t needed = 0;

	for (uint64_t at = page_down(offset); at < offset + size && needed <= room(); at += PAGE)
		needed += find(object, at) ? 0 : PAGE;
	return needed <= room() && memory_reserve(object, size, offset) == size;
}

static void clear(struct object *object, struct page *page, uint64_t start, uint64_t end)
{
	start = max(start, offset_of(page));
	end = min(end, offset_of(page) + PAGE);
	if (start + PAGE == end)
		drop(object, page);
	else if (start < end)
		memset(page->bytes + start % PAGE, 0, end - start);
}

/* Goes through the range or through the pages, whichever is shorter. */
void memory_punch(struct object *object, uint64_t size, uint64_t offset)
{
	if (size / PAGE >= object->pages) {
		FOR_EACH (struct page, page, &object->blocks, of_object)
			clear(object, page, offset, offset + size);
		return;
	}
	for (uint64_t at = page_down(offset); at < offset + size; at += PAGE)
		if (find(object, at))
			clear(object, find(object, at), offset, offset + size);
}

void memory_resize(struct object *object, uint64_t size)
{
	if (size <= object->inode.size)
		memory_punch(object, MB_VAULT_FILE_LIMIT - size, size);
	object->inode.size = size;
}

int64_t memory_seek(struct object *object, uint64_t offset, bool wants_data)
{
	uint64_t found = object->inode.size;

	while (!wants_data && offset < found && find(object, offset))
		offset = page_down(offset) + PAGE;
	if (!wants_data || find(object, offset))
		return min(offset, found);
	FOR_EACH (struct page, page, &object->blocks, of_object)
		if (offset_of(page) > offset)
			found = min(found, offset_of(page));
	return found < object->inode.size ? (int64_t)found : -ENXIO;
}

bool memory_admit_object(void)
{
	if (room() < OBJECT_COST)
		return false;
	used += OBJECT_COST;
	return true;
}

void memory_dismiss_object(void)
{
	used -= OBJECT_COST;
}

void memory_statfs(struct mb_stat_fs *statfs)
{
	*statfs = (struct mb_stat_fs){
		.type = TMPFS_MAGIC,
		.block_size = PAGE,
		.blocks = inherited.memory_limit / MEMORY_SHARE / PAGE,
		.free_blocks = room() / PAGE,
		.available_blocks = room() / PAGE,
		.name_size = MB_NAME_LIMIT,
		.fragment_size = PAGE,
	};
}
