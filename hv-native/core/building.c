/*
 * The hypercalls by which an RE gives pages to its MIEE and takes them back, and the measurement.
 *
 * A range is translated once, and every check and change then goes by that list of frames. What is
 * measured is the copy that the OS can no longer reach.
 */
#include <string.h>

#include "hypercall.h"
#include "platform.h"
#include "re_memory.h"

#define FRAME_ALIGNMENT 16

static enum mb_status find_unfinished(struct hypercall *call, const uint64_t *handle)
{
	REQUIRE(hypercall_find_living(call, handle));
	return call->miee->state == MIEE_BUILDING ? MB_STATUS_OK : MB_STATUS_WRONG_STATE;
}

/* Translate a range into `batch`, if the caller may give it away. */
static enum mb_status check_gift(const struct hypercall *call, struct re_address source,
				 uint64_t pages, struct paddr *batch)
{
	struct frames frames = { batch, pages };

	REQUIRE(re_translate(call->caller, source, pages, batch));
	for (unsigned slot = 0; slot < MB_SLOTS; slot++) {
		const struct miee *miee = &core_state.slots[slot];
		struct frames buffer = { miee->buffer, miee->buffer_pages };
		struct frames shared = { miee->sharing.frames, miee->sharing.offered_pages };

		if (miee->state == MIEE_RUNNING &&
		    (frames_overlap(buffer, frames) || frames_overlap(shared, frames)))
			return MB_STATUS_PAGE_LENT;
	}
	return frames_repeat(frames) ? MB_STATUS_PAGE_REPEATED : MB_STATUS_OK;
}

enum mb_status hypercall_donate(struct hypercall *call)
{
	const __auto_type given = &call->arguments.donate;
	struct re_address source = { given->source };
	struct paddr batch[MB_BATCH_PAGES];

	REQUIRE(hypercall_find_living(call, given->handle));
	REQUIRE(re_check_range(source, given->pages, MB_BATCH_PAGES));
	REQUIRE(check_gift(call, source, given->pages, batch));

	frames_donate(&call->miee->holding, (struct frames){ batch, given->pages });
	return MB_STATUS_OK;
}

enum mb_status hypercall_reclaim(struct hypercall *call)
{
	const __auto_type given = &call->arguments.reclaim;
	struct re_address source = { given->source };
	struct paddr batch[MB_BATCH_PAGES];
	struct frames frames = { batch, given->pages };
	enum mb_status status;

	REQUIRE(hypercall_find_living(call, given->handle));
	REQUIRE(re_check_range(source, given->pages, MB_BATCH_PAGES));
	status = re_translate(call->caller, source, given->pages, batch);
	if (status == MB_STATUS_NOT_MAPPED || status == MB_STATUS_NOT_RAM)
		return status;
	for (size_t i = 0; i < frames.count; i++) {
		if (!frame_held(&call->miee->holding, batch[i], FRAME_SPARE))
			return MB_STATUS_NOT_SPARE;
	}
	if (frames_repeat(frames))
		return MB_STATUS_PAGE_REPEATED;

	frames_release(&call->miee->holding, frames);
	return MB_STATUS_OK;
}

static void measure(struct miee *miee, struct mb_measurement_entry entry, const void *bytes,
		    size_t size)
{
	crypto_hash_add(&miee->measurement, &entry, sizeof(entry));
	crypto_hash_add(&miee->measurement, bytes, size);
}

static void map_loaded_page(struct miee *miee, struct miee_address address, struct space_page page)
{
	struct mb_measurement_entry entry = { MB_MEASUREMENT_TAG_PAGE, page.permissions,
					      address.value };

	space_add_tables(&miee->space, address);
	frames_use_loaded(&miee->holding, page.frame);
	space_set(&miee->space, address, page);
	measure(miee, entry, platform_bytes(miee->holding.slot, page.frame), MB_PAGE_SIZE);
}

enum mb_status hypercall_add(struct hypercall *call)
{
	const __auto_type given = &call->arguments.add;
	struct re_address source = { given->source };
	struct miee_address address = { given->address };
	struct paddr batch[MB_BATCH_PAGES];
	struct miee *miee;

	REQUIRE(find_unfinished(call, given->handle));
	miee = call->miee;
	REQUIRE(re_check_range(source, given->pages, MB_BATCH_PAGES));
	if (!space_range_valid(address, given->pages))
		return MB_STATUS_BAD_RANGE;
	if (!space_is_data(given->permissions) && given->permissions != SPACE_CODE)
		return MB_STATUS_BAD_PERMISSIONS;
	REQUIRE(check_gift(call, source, given->pages, batch));
	REQUIRE(mapping_check_room(miee, address, given->pages, 0));

	frames_load(&miee->holding, (struct frames){ batch, given->pages });
	for (uint64_t i = 0; i < given->pages; i++)
		map_loaded_page(miee, space_page_after(address, i),
				(struct space_page){ true, given->permissions, batch[i] });
	return MB_STATUS_OK;
}

static bool executable(struct miee *miee, uint64_t address)
{
	return space_allows(&miee->space, (struct miee_address){ address }, 1, SPACE_EXECUTE);
}

static enum mb_status check_config(struct miee *miee, const struct mb_config *config)
{
	if (config->version != MB_ABI_VERSION || (config->flags & ~MB_CONFIG_FLAG_DEBUG))
		return MB_STATUS_BAD_CONFIG;
	for (unsigned i = 0; i < MB_ENTRIES; i++) {
		if ((i == 0 || config->entries[i] != 0) && !executable(miee, config->entries[i]))
			return MB_STATUS_BAD_ENTRY;
	}
	if (!executable(miee, config->syscall_entry) || !executable(miee, config->upcall_entry))
		return MB_STATUS_BAD_ENTRY;
	if (config->upcall_frame % FRAME_ALIGNMENT != 0 ||
	    !space_allows(&miee->space, (struct miee_address){ config->upcall_frame },
			  sizeof(struct mb_frame), SPACE_WRITE))
		return MB_STATUS_BAD_FRAME;
	return MB_STATUS_OK;
}

enum mb_status hypercall_finalize(struct hypercall *call)
{
	const __auto_type given = &call->arguments.finalize;
	struct mb_measurement_entry entry = { .tag = MB_MEASUREMENT_TAG_CONFIG };
	struct mb_config config;
	struct miee *miee;
	void *page;

	REQUIRE(find_unfinished(call, given->handle));
	miee = call->miee;
	REQUIRE(re_page(call->caller, (struct re_address){ given->config }, &page));
	memcpy(&config, page, sizeof(config));
	/* Keep the compiler from reading the RE's page again in place of the copy. */
	__asm__ volatile("" : "+m"(config));
	REQUIRE(check_config(miee, &config));

	miee->config = config;
	measure(miee, entry, &config, sizeof(config));
	crypto_hash_end(&miee->measurement, miee->pcrs[0]);
	space_set_port_entry(&miee->space,
			     platform_miee_prepare(miee->holding.slot, miee->space.root,
						   (struct miee_address){ config.syscall_entry }));
	miee->state = MIEE_READY;
	memcpy(call->results.finalize.identity, miee->pcrs[0], MB_DIGEST_SIZE);
	return MB_STATUS_OK;
}
