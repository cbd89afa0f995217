/*
 * The hypercalls by which an MIEE arranges its own pages.
 *
 * A change to a mapped page is flushed before the MIEE goes on, once for the whole batch. A page
 * that was empty needs no flush, as no x86 CPU or shadow MMU caches an absent entry.
 */
#include <string.h>

#include "hypercall.h"
#include "platform.h"

static const struct space_page no_page;

static enum mb_status check_range(struct miee_address start, uint64_t pages)
{
	if (pages == 0 || pages > MB_BATCH_PAGES)
		return MB_STATUS_BAD_COUNT;
	return space_range_valid(start, pages) ? MB_STATUS_OK : MB_STATUS_BAD_RANGE;
}

/* List the frames of a range, all of which must be mapped. */
static enum mb_status check_mapped(const struct miee *miee, struct miee_address start,
				   uint64_t pages, struct paddr *batch)
{
	for (uint64_t i = 0; i < pages; i++) {
		struct space_page page = space_find(&miee->space, space_page_after(start, i));

		if (!page.mapped)
			return MB_STATUS_ADDRESS_EMPTY;
		batch[i] = page.frame;
	}
	return MB_STATUS_OK;
}

enum mb_status mapping_check_room(const struct miee *miee, struct miee_address start,
				  uint64_t pages, uint64_t new_frames)
{
	for (uint64_t i = 0; i < pages; i++) {
		if (space_find(&miee->space, space_page_after(start, i)).mapped)
			return MB_STATUS_ADDRESS_IN_USE;
	}
	if (shared_overlap(&miee->sharing, start, pages))
		return MB_STATUS_ADDRESS_IN_USE;
	if (space_tables_lacking(&miee->space, start, pages) + new_frames >
	    miee->holding.spare.count)
		return MB_STATUS_NO_MEMORY;
	return MB_STATUS_OK;
}

static void set_permissions(struct miee *miee, struct miee_address start, struct frames frames,
			    unsigned permissions)
{
	for (size_t i = 0; i < frames.count; i++)
		space_set(&miee->space, space_page_after(start, i),
			  (struct space_page){ true, permissions, frames.at[i] });
	platform_flush(miee->holding.slot, frames, false);
}

enum mb_status hypercall_map(struct hypercall *call)
{
	const __auto_type given = &call->arguments.map;
	struct miee_address start = { given->address };
	struct miee *miee = call->miee;

	REQUIRE(check_range(start, given->pages));
	if (!space_is_data(given->permissions))
		return MB_STATUS_BAD_PERMISSIONS;
	REQUIRE(mapping_check_room(miee, start, given->pages, given->pages));

	for (uint64_t i = 0; i < given->pages; i++) {
		struct space_page page = { .mapped = true, .permissions = given->permissions };

		space_add_tables(&miee->space, space_page_after(start, i));
		page.frame = frames_use_spare(&miee->holding, FRAME_DATA);
		space_set(&miee->space, space_page_after(start, i), page);
	}
	return MB_STATUS_OK;
}

enum mb_status hypercall_unmap(struct hypercall *call)
{
	const __auto_type given = &call->arguments.unmap;
	struct miee_address start = { given->address };
	struct paddr batch[MB_BATCH_PAGES];

	REQUIRE(check_range(start, given->pages));
	REQUIRE(check_mapped(call->miee, start, given->pages, batch));

	for (uint64_t i = 0; i < given->pages; i++)
		space_set(&call->miee->space, space_page_after(start, i), no_page);
	frames_retire(&call->miee->holding, (struct frames){ batch, given->pages });
	return MB_STATUS_OK;
}

enum mb_status hypercall_protect(struct hypercall *call)
{
	const __auto_type given = &call->arguments.protect;
	struct miee_address start = { given->address };
	struct paddr batch[MB_BATCH_PAGES];

	REQUIRE(check_range(start, given->pages));
	if (!space_is_data(given->permissions))
		return MB_STATUS_BAD_PERMISSIONS;
	REQUIRE(check_mapped(call->miee, start, given->pages, batch));

	set_permissions(call->miee, start, (struct frames){ batch, given->pages },
			(unsigned)given->permissions);
	return MB_STATUS_OK;
}

enum mb_status hypercall_move(struct hypercall *call)
{
	const __auto_type given = &call->arguments.move;
	struct miee_address start = { given->address };
	struct miee_address target = { given->target };
	struct paddr batch[MB_BATCH_PAGES];
	struct miee *miee = call->miee;

	REQUIRE(check_range(start, given->pages));
	REQUIRE(check_range(target, given->pages));
	REQUIRE(check_mapped(miee, start, given->pages, batch));
	REQUIRE(mapping_check_room(miee, target, given->pages, 0));

	for (uint64_t i = 0; i < given->pages; i++) {
		struct space_page page = space_find(&miee->space, space_page_after(start, i));

		space_add_tables(&miee->space, space_page_after(target, i));
		space_set(&miee->space, space_page_after(target, i), page);
		space_set(&miee->space, space_page_after(start, i), no_page);
	}
	platform_flush(miee->holding.slot, (struct frames){ batch, given->pages }, false);
	return MB_STATUS_OK;
}

/* SHA-256 of a prefix byte and two parts. The digest may be written over either. */
static void hash_in_tree(uint8_t prefix, const uint8_t *left, const uint8_t *right,
			 size_t part_size, uint8_t *digest)
{
	struct crypto_hash hash;

	crypto_hash_begin(&hash);
	crypto_hash_add(&hash, &prefix, 1);
	crypto_hash_add(&hash, left, part_size);
	crypto_hash_add(&hash, right, part_size);
	crypto_hash_end(&hash, digest);
}

enum mb_status hypercall_make_code(struct hypercall *call)
{
	const __auto_type given = &call->arguments.make_code;
	struct miee_address address = { given->address };
	uint8_t proof[MB_PROOF_DEPTH][MB_DIGEST_SIZE];
	uint8_t node[MB_DIGEST_SIZE];
	struct miee *miee = call->miee;
	const uint8_t *bytes;
	struct paddr frame;

	REQUIRE(check_range(address, 1));
	if (given->depth > MB_PROOF_DEPTH || given->leaf >> given->depth != 0)
		return MB_STATUS_BAD_PROOF;
	REQUIRE(check_mapped(miee, address, 1, &frame));
	if (!space_read(&miee->space, (struct miee_address){ given->proof }, proof,
			given->depth * MB_DIGEST_SIZE))
		return MB_STATUS_BAD_POINTER;

	/* The page cannot change meanwhile: its MIEE has one CPU, and that is here. */
	bytes = platform_bytes(miee->holding.slot, frame);
	hash_in_tree(MB_LEAF_PREFIX, bytes, bytes + MB_PAGE_SIZE / 2, MB_PAGE_SIZE / 2, node);
	for (uint64_t i = 0; i < given->depth; i++) {
		bool on_left = given->leaf >> i & 1;

		hash_in_tree(MB_NODE_PREFIX, on_left ? proof[i] : node, on_left ? node : proof[i],
			     MB_DIGEST_SIZE, node);
	}
	if (memcmp(node, miee->config.code_root, sizeof(node)) != 0)
		return MB_STATUS_NOT_MEASURED;

	set_permissions(miee, address, (struct frames){ &frame, 1 }, SPACE_CODE);
	return MB_STATUS_OK;
}
