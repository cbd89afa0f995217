/*
 * An object's tree of blocks, through a cache of plain ones. A block's pointer holds the nonce and
 * tag of its latest version, so the root vouches for every byte, and nothing old can come back.
 *
 * A changed block stays in the cache until it is flushed; only then does its parent change. Any
 * call of `get` may evict the others, so none is held across one.
 */
#include "memory/heap.h"
#include "protected/volume.h"

#define LEVEL_SHIFT 7
#define CACHED_BLOCKS_MAX 8192
#define CACHED_BLOCKS_MIN 32
/* The cache takes at most this part of the box's memory, and changed blocks as much again. */
#define MEMORY_SHARE 16

_Static_assert(MB_FAN_OUT == 1 << LEVEL_SHIFT, "a level is a shift");

struct block {
	struct hash_link by_position;
	/* In `unchanged`, or in the volume's changed blocks of its level. */
	struct link order;
	struct link of_object;
	struct object *object;
	unsigned int level;
	uint64_t index;
	union {
		char *bytes;
		struct mb_block_pointer *pointers;
	};
};

/* Of all volumes, the longest unused first. */
static struct list unchanged;
static size_t unchanged_count;

static size_t cache_limit(void)
{
	return max(min(inherited.memory_limit / MEMORY_SHARE / BLOCK, CACHED_BLOCKS_MAX),
		   CACHED_BLOCKS_MIN);
}

bool blocks_are_crowded(const struct volume *volume)
{
	return volume->changed_block_count >= cache_limit() / 2;
}

/* Which block of this level a block of level 0 is under. */
static uint64_t above(uint64_t index, unsigned int level)
{
	return index >> (LEVEL_SHIFT * level);
}

/* The level of the top. */
static unsigned int height_of(uint64_t size)
{
	unsigned int height = 0;

	while (size > 0 && above((size - 1) / BLOCK, height) > 0)
		height++;
	return height;
}

static uint64_t place_of_block(unsigned int level, uint64_t index)
{
	/* The block of level 0 that first makes this one necessary. */
	const uint64_t first = level > 0 && index == 0 ? 1UL << (LEVEL_SHIFT * (level - 1))
						       : index << (LEVEL_SHIFT * level);
	uint64_t place = first;

	for (unsigned int upper = 1; above(first, upper - 1) > 0; upper++)
		place += above(first, upper) + 1;
	return place - level;
}

uint64_t blocks_places(uint64_t size)
{
	return size ? place_of_block(0, (size - 1) / BLOCK) + 1 : 0;
}

static uint64_t key_of(const struct object *object, unsigned int level, uint64_t index)
{
	return (uint64_t)object->number << 40 | (uint64_t)level << 32 | index;
}

static void take_out_of_order(struct block *block)
{
	if (block->order.list == &unchanged)
		unchanged_count--;
	else if (block->order.list)
		block->object->volume->changed_block_count--;
	list_remove(&block->order);
}

static void mark_unchanged(struct block *block)
{
	take_out_of_order(block);
	list_append(&unchanged, &block->order);
	unchanged_count++;
}

static struct block *mark_changed(struct block *block)
{
	struct volume *volume = block->object->volume;

	if (block->order.list == &unchanged) {
		take_out_of_order(block);
		list_append(&volume->changed_blocks[block->level], &block->order);
		volume->changed_block_count++;
	}
	return block;
}

static void drop(struct block *block)
{
	take_out_of_order(block);
	list_remove(&block->of_object);
	hash_remove(&block->object->volume->blocks, &block->by_position);
	heap_free(block->bytes, BLOCK);
	heap_free(block, sizeof(*block));
}

static void fetch(struct block *block, struct mb_block_pointer pointer)
{
	struct volume *volume = block->object->volume;
	const uint32_t number = block->object->number;
	const uint64_t place = place_of_block(block->level, block->index);
	struct file *file;

	if (!journal_read(volume, number, place, block->bytes)) {
		const int64_t error = disk_open_object(volume, number, false, &file);

		volume_require(volume, error == -ENOENT ? 0 : error);
		if (error || disk_read(volume, file, block->bytes, BLOCK, place * BLOCK) < BLOCK)
			volume_fail(volume, MB_FOLDER_PROBLEM_TAMPERED);
	}
	if (!cipher_decrypt(volume, block->bytes, pointer))
		volume_fail(volume, MB_FOLDER_PROBLEM_TAMPERED);
}

static struct block *get(struct object *object, unsigned int level, uint64_t index, bool reads);

// NOLINTNEXTLINE(misc-no-recursion): once for each level
static struct mb_block_pointer pointer_to(struct object *object, unsigned int level, uint64_t index)
{
	if (level == height_of(object->inode.size))
		return object->inode.top;
	return get(object, level + 1, index / MB_FAN_OUT, true)->pointers[index % MB_FAN_OUT];
}

/* Without `reads`, the caller replaces all that the block holds. */
// NOLINTNEXTLINE(misc-no-recursion): as above
static struct block *get(struct object *object, unsigned int level, uint64_t index, bool reads)
{
	const uint64_t key = key_of(object, level, index);
	struct block *block = (struct block *)hash_find(&object->volume->blocks, key);

	if (block) {
		if (block->order.list == &unchanged)
			mark_unchanged(block);
		return block;
	}

	const struct mb_block_pointer pointer =
		reads ? pointer_to(object, level, index) : (struct mb_block_pointer){ 0 };

	while (unchanged_count >= cache_limit())
		drop(OWNER(unchanged.first, struct block, order));
	block = heap_allocate(sizeof(*block));
	*block = (struct block){ .object = object, .level = level, .index = index };
	block->bytes = heap_allocate(BLOCK);
	hash_insert(&object->volume->blocks, &block->by_position, key);
	list_append(&object->blocks, &block->of_object);
	mark_unchanged(block);
	if (!is_zero(&pointer, sizeof(pointer)))
		fetch(block, pointer);
	return block;
}

/* Notices a file that was removed, cut or extended, without reading it. */
static void blocks_check(struct object *object)
{
	struct volume *volume = object->volume;
	struct mb_stat stat;
	struct file *file;

	if (object->checked || object->inode.size == 0 || journal_mentions(volume, object->number))
		return;
	int64_t error = disk_open_object(volume, object->number, false, &file);

	if (!error)
		error = file_stat(file, &stat);
	volume_require(volume, error == -ENOENT ? 0 : error);
	if (error || stat.size != blocks_places(object->inode.size) * BLOCK)
		volume_fail(volume, MB_FOLDER_PROBLEM_TAMPERED);
	object->checked = true;
}

void blocks_read(struct object *object, void *bytes, size_t size, uint64_t offset)
{
	blocks_check(object);
	for (size_t done = 0, count; done < size; done += count, offset += count) {
		count = min(size - done, BLOCK - offset % BLOCK);
		memcpy((char *)bytes + done,
		       get(object, 0, offset / BLOCK, true)->bytes + offset % BLOCK, count);
	}
}

static void grow(struct object *object, uint64_t size)
{
	for (unsigned int level = height_of(object->inode.size); level < height_of(size); level++) {
		mark_changed(get(object, level + 1, 0, false))->pointers[0] = object->inode.top;
		object->inode.top = (struct mb_block_pointer){ 0 };
	}
}

static void clear_tail(struct object *object, unsigned int level, uint64_t index, size_t kept)
{
	if (kept < BLOCK)
		memset(mark_changed(get(object, level, index, true))->bytes + kept, 0,
		       BLOCK - kept);
}

/* An object that is emptied is not read, so a corrupt one can be. */
static void shrink(struct object *object, uint64_t size)
{
	const unsigned int height = height_of(size);
	const uint64_t last = (size - 1) / BLOCK;

	if (size > 0) {
		clear_tail(object, 0, last, size - last * BLOCK);
		for (unsigned int level = 1; level <= height; level++)
			clear_tail(object, level, above(last, level),
				   (above(last, level - 1) % MB_FAN_OUT + 1) *
					   sizeof(struct mb_block_pointer));
	}
	object->inode.top = size ? pointer_to(object, height, 0) : (struct mb_block_pointer){ 0 };
	FOR_EACH (struct block, block, &object->blocks, of_object)
		if (size == 0 || block->level > height || block->index > above(last, block->level))
			drop(block);
}

void blocks_resize(struct object *object, uint64_t size)
{
	if (size > 0)
		blocks_check(object);
	if (size < object->inode.size)
		shrink(object, size);
	else
		grow(object, size);
	object->inode.size = size;
	object->rewritten = object->checked = true;
}

void blocks_write(struct object *object, const void *bytes, size_t size, uint64_t offset)
{
	blocks_resize(object, max(object->inode.size, offset + size));
	for (size_t done = 0, count; done < size; done += count, offset += count) {
		count = min(size - done, BLOCK - offset % BLOCK);
		memcpy(mark_changed(get(object, 0, offset / BLOCK, count < BLOCK))->bytes +
			       offset % BLOCK,
		       (const char *)bytes + done, count);
	}
}

static int64_t flush(struct block *block)
{
	static char encrypted[BLOCK];
	struct object *object = block->object;
	struct mb_block_pointer pointer;

	memcpy(encrypted, block->bytes, BLOCK);
	cipher_encrypt(object->volume, encrypted, &pointer);

	const int64_t error =
		journal_add_block(object->volume, object->number,
				  place_of_block(block->level, block->index), encrypted);

	if (error)
		return error;
	if (block->level == height_of(object->inode.size))
		object->inode.top = pointer;
	else
		mark_changed(get(object, block->level + 1, block->index / MB_FAN_OUT, true))
			->pointers[block->index % MB_FAN_OUT] = pointer;
	mark_unchanged(block);
	return 0;
}

int64_t blocks_flush(struct volume *volume)
{
	int64_t error = 0;

	for (unsigned int level = 0; level < MB_VAULT_LEVELS; level++)
		while (!error && volume->changed_blocks[level].first)
			error = flush(
				OWNER(volume->changed_blocks[level].first, struct block, order));
	return error;
}
