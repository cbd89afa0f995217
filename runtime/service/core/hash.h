/* Hash tables of records that hold their own link. A zeroed table is empty. */
#ifndef SERVICE_HASH_H
#define SERVICE_HASH_H

#include "core/list.h"

struct hash_link {
	struct hash_link *next;
	uint64_t key;
};

struct hash_table {
	struct hash_link **buckets;
	size_t capacity, count;
};

/* Several records may have one key. */
void hash_insert(struct hash_table *table, struct hash_link *link, uint64_t key);
void hash_remove(struct hash_table *table, struct hash_link *link);
/* A record with this key, and then the next one; or NULL. */
struct hash_link *hash_find(const struct hash_table *table, uint64_t key);
struct hash_link *hash_next(const struct hash_link *link);

/* A key for some bytes. Only the program and its manifest choose them, so none are made to collide.
 */
uint64_t hash_bytes(const void *bytes, size_t size);

#endif
