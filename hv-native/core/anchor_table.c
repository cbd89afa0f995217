/*
 * The table of anchors, for a platform whose only storage is a small index that the OS cannot
 * write.
 *
 * - The index holds the latest change and the digest of the whole table. Writing it is the swap.
 * - The OS stores the table, at most that one change behind: the next swap waits until it has
 *   caught up. Loading applies the change again, so a crash at any moment loses nothing.
 * - An OS that only claims to have stored a change loses the table. It brings back no old one.
 */
#include <string.h>

#include "anchors.h"
#include "hypercall.h"
#include "platform.h"
#include "re_memory.h"

static struct {
	const struct core_anchor_index *index;
	/* Unless it is loaded, the rest means nothing. */
	bool loaded;
	bool saved;
	struct mb_anchor_change latest;
	struct mb_anchor_entry entries[MB_ANCHORS];
} table;

_Static_assert(sizeof(table.entries) == MB_ANCHOR_TABLE_PAGES * MB_PAGE_SIZE, "loaded by pages");

/* Returns `latest.count` if no entry has the name. */
static uint32_t place_of(const struct mb_anchor_name *name)
{
	uint32_t place = 0;

	while (place < table.latest.count &&
	       memcmp(&table.entries[place].name, name, sizeof(*name)) != 0)
		place++;
	return place;
}

static void apply_latest(uint8_t *digest)
{
	struct crypto_hash hash;

	table.entries[table.latest.place] = table.latest.entry;
	crypto_hash_begin(&hash);
	crypto_hash_add(&hash, table.entries, table.latest.count * sizeof(table.entries[0]));
	crypto_hash_end(&hash, digest);
}

static enum mb_status read_anchor(const struct mb_anchor_name *name, struct mb_anchor *anchor)
{
	uint32_t place;

	if (!table.loaded)
		return MB_STATUS_NOT_LOADED;
	place = place_of(name);
	*anchor =
		place < table.latest.count ? table.entries[place].anchor : (struct mb_anchor){ 0 };
	return MB_STATUS_OK;
}

static enum mb_status write_anchor(const struct mb_anchor_entry *entry)
{
	static const struct mb_anchor_entry free_entry;
	struct mb_anchor_change *latest = &table.latest;
	bool removes = crypto_is_zero(&entry->anchor, sizeof(entry->anchor));
	uint32_t place = place_of(&entry->name);

	if (place == latest->count && removes)
		return MB_STATUS_OK;
	if (!table.saved)
		return MB_STATUS_NOT_SAVED;
	if (place == latest->count)
		place = place_of(&free_entry.name);
	if (place == MB_ANCHORS)
		return MB_STATUS_TABLE_FULL;

	latest->serial++;
	if (place == latest->count)
		latest->count++;
	latest->place = place;
	latest->entry = removes ? free_entry : *entry;
	apply_latest(latest->digest);
	table.saved = false;
	/* After a failure only the index knows whether the swap happened. */
	table.loaded = table.index->write(latest);
	return table.loaded ? MB_STATUS_OK : MB_STATUS_WRITE_FAILED;
}

const struct core_anchor_store *anchor_table_boot(const struct core_anchor_index *index)
{
	static const struct core_anchor_store store = { .read = read_anchor,
							.write = write_anchor };

	table.index = index;
	table.loaded = false;
	return index ? &store : NULL;
}

static bool matches_index(uint64_t serial)
{
	const struct mb_anchor_change *latest = &table.latest;
	uint8_t digest[MB_DIGEST_SIZE];

	if (!table.index->read(&table.latest))
		return false;
	if (crypto_is_zero(latest, sizeof(*latest)))
		return serial == 0;
	if (serial != latest->serial && serial != latest->serial - 1)
		return false;
	if (latest->count > MB_ANCHORS || latest->place >= latest->count)
		return false;
	apply_latest(digest);
	return memcmp(digest, latest->digest, sizeof(digest)) == 0;
}

enum mb_status hypercall_anchors_load(struct hypercall *call)
{
	const __auto_type given = &call->arguments.anchors_load;
	struct re_address source = { given->source };
	struct paddr frames[MB_ANCHOR_TABLE_PAGES];

	REQUIRE(hypercall_check_token(given->token));
	REQUIRE(re_check_range(source, given->pages, MB_ANCHOR_TABLE_PAGES));
	REQUIRE(re_translate(call->caller, source, given->pages, frames));
	if (!table.index)
		return MB_STATUS_NO_INDEX;
	if (table.loaded)
		return MB_STATUS_LOADED;

	memset(table.entries, 0, sizeof(table.entries));
	for (uint64_t i = 0; i < given->pages; i++)
		memcpy((uint8_t *)table.entries + i * MB_PAGE_SIZE,
		       platform_bytes(DOMAIN_OS, frames[i]), MB_PAGE_SIZE);
	if (!matches_index(given->serial))
		return MB_STATUS_BAD_TABLE;
	table.loaded = true;
	/* Whatever the serial says, the OS's copy of the latest change may be torn. */
	table.saved = table.latest.serial == 0;
	return MB_STATUS_OK;
}

enum mb_status hypercall_anchors_save(struct hypercall *call)
{
	const __auto_type given = &call->arguments.anchors_save;
	void *page;

	REQUIRE(hypercall_check_token(given->token));
	REQUIRE(re_page(call->caller, (struct re_address){ given->page }, &page));
	if (!table.index)
		return MB_STATUS_NO_INDEX;
	if (!table.loaded)
		return MB_STATUS_NOT_LOADED;

	if (given->serial == table.latest.serial)
		table.saved = true;
	memcpy(page, &table.latest, sizeof(table.latest));
	return MB_STATUS_OK;
}
