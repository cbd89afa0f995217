/*
 * The table of anchors that the OS stores, and then the swaps of a monitor that has loaded it. The
 * input's parts are the index with the serial that the OS claims, the table, and the swaps.
 */
#include <bearssl/bearssl_hash.h>
#include <string.h>

#include "core/platform.h"
#include "core/state.h"
#include "harness.h"
#include "host/host.h"
#include "host/test_rig.h"

#define TABLE_ADDRESS (512 * MB_PAGE_SIZE)
#define SAVED_ADDRESS (511 * MB_PAGE_SIZE)
#define MOST_SWAPS 8

static struct mb_anchor_entry entries[MB_ANCHORS];

/* Makes the index one that the monitor could have written for this table. */
static void vouch(struct mb_anchor_change *change)
{
	br_sha256_context hash;

	if (change->count > MB_ANCHORS || change->place >= change->count)
		return;
	entries[change->place] = change->entry;
	br_sha256_init(&hash);
	br_sha256_update(&hash, entries, change->count * sizeof(entries[0]));
	br_sha256_out(&hash, change->digest);
}

void target_open(void)
{
	rig_boot_host(false);
}

static void swap(struct input *input)
{
	const bool saves = take_number(input, 1) & 1;
	struct mb_anchor_entry entry;
	struct mb_anchor stored;

	take_bytes(input, &entry, sizeof(entry));
	/* A hypercall's name always has an identity. */
	entry.name.identity[0] |= 1;
	if (saves)
		OK(mb_anchors_save(core_state.token, SAVED_ADDRESS, host_index.change.serial));
	platform_lock();
	OK(core_state.anchors->read(&entry.name, &stored));
	if (core_state.anchors->write(&entry) == MB_STATUS_OK)
		ENSURE(host_index.change.place < MB_ANCHORS &&
		       host_index.change.count <= MB_ANCHORS);
	platform_unlock();
}

bool target_run(struct input input)
{
	struct input head = take_part(&input);
	const struct input table = take_part(&input);
	const bool vouched = take_number(&head, 1) & 1;
	const uint64_t pages = take_number(&head, 1);
	const uint64_t serial = take_number(&head, 8);
	static size_t last_size;

	if (table.size > sizeof(entries))
		return false;
	host_restart();
	rig_begin();
	memset(entries, 0, sizeof(entries));
	memcpy(entries, table.at, table.size);
	host_os_write(0, TABLE_ADDRESS, entries, table.size > last_size ? table.size : last_size);
	last_size = table.size;
	take_bytes(&head, &host_index.change, sizeof(host_index.change));
	if (vouched)
		vouch(&host_index.change);

	if (mb_anchors_load(core_state.token, TABLE_ADDRESS, pages, serial) != MB_STATUS_OK)
		return false;
	ENSURE(serial == host_index.change.serial || serial + 1 == host_index.change.serial);
	for (unsigned i = 0; i < MOST_SWAPS && input.size > 0; i++)
		swap(&input);
	ENSURE(!host_violation());
	return true;
}
