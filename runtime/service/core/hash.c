#include "core/hash.h"

#include "memory/heap.h"

#define FIRST_CAPACITY 64
/* 2 to the 64 over the golden ratio, which spreads keys that are in a row. */
#define SPREAD 0x9e3779b97f4a7c15UL
/* FNV-1a. */
#define HASH_START 0xcbf29ce484222325UL
#define HASH_FACTOR 0x100000001b3UL

static struct hash_link **bucket_of(const struct hash_table *table, uint64_t key)
{
	return &table->buckets[key * SPREAD >> (64 - __builtin_ctzl(table->capacity))];
}

static void push(struct hash_table *table, struct hash_link *link)
{
	link->next = *bucket_of(table, link->key);
	*bucket_of(table, link->key) = link;
}

static void grow(struct hash_table *table)
{
	const struct hash_table old = *table;

	table->capacity = max(2 * old.capacity, FIRST_CAPACITY);
	table->buckets = heap_allocate(table->capacity * sizeof(struct hash_link *));
	for (size_t i = 0; i < old.capacity; i++) {
		for (struct hash_link *link = old.buckets[i], *next; link; link = next) {
			next = link->next;
			push(table, link);
		}
	}
	heap_free(old.buckets, old.capacity * sizeof(struct hash_link *));
}

void hash_insert(struct hash_table *table, struct hash_link *link, uint64_t key)
{
	if (table->count++ == table->capacity)
		grow(table);
	link->key = key;
	push(table, link);
}

void hash_remove(struct hash_table *table, struct hash_link *link)
{
	struct hash_link **from = bucket_of(table, link->key);

	while (*from != link)
		from = &(*from)->next;
	*from = link->next;
	table->count--;
}

static struct hash_link *first_with(struct hash_link *link, uint64_t key)
{
	while (link && link->key != key)
		link = link->next;
	return link;
}

struct hash_link *hash_find(const struct hash_table *table, uint64_t key)
{
	return table->count ? first_with(*bucket_of(table, key), key) : NULL;
}

struct hash_link *hash_next(const struct hash_link *link)
{
	return first_with(link->next, link->key);
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
	uint64_t hash = HASH_START;

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * HASH_FACTOR;
	return hash;
}
