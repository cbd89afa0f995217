/*
 * The `unseal` hypercall, from an MIEE on the simulated machine. The input is a byte of choices and
 * a blob. Choices can get a blob past the tag and the identity, to what lies behind them.
 */
#include <bearssl/bearssl_aead.h>
#include <minibox/utpm.h>
#include <string.h>

#include "harness.h"
#include "host/host.h"
#include "host/test_rig.h"

#define OVERHEAD (sizeof(struct mb_seal_header) + MB_SEAL_TAG_SIZE)
/* Two pages for the blob, and two for what it holds. Each lies against a page that is absent. */
#define BLOB_PAGES (RIG_FREE + MB_PAGE_SIZE)
#define OUTPUT_PAGES (RIG_FREE + 4 * MB_PAGE_SIZE)
#define ROOM (2 * MB_PAGE_SIZE)
#define UNTOUCHED 0xa5

enum {
	ANY_TAG = 1,
	OWN_IDENTITY = 2,
	/* The rest of the input is plain text, and the monitor seals it. */
	ROUND_TRIP = 4,
};

static uint8_t identity[MB_DIGEST_SIZE];
static unsigned choices;

uint32_t __real_br_gcm_check_tag(br_gcm_context *context, const void *tag);

uint32_t __wrap_br_gcm_check_tag(br_gcm_context *context, const void *tag)
{
	return __real_br_gcm_check_tag(context, tag) || choices & ANY_TAG;
}

static void move(enum host_access access, uint64_t address, void *bytes, size_t size)
{
	ENSURE(host_miee_access(0, access, address, bytes, size) == size);
}

void target_open(void)
{
	struct rig_box box = rig_place(0);

	rig_boot_host(false);
	rig_build(&box, MB_PRIORITY_DEFAULT);
	rig_enter(&box);
	OK(mb_map(BLOB_PAGES, ROOM / MB_PAGE_SIZE, RIG_RW));
	OK(mb_map(OUTPUT_PAGES, ROOM / MB_PAGE_SIZE, RIG_RW));
	OK(mb_pcr_read(0, RIG_DATA));
	move(HOST_LOAD, RIG_DATA, identity, sizeof(identity));
}

/* Whatever the outcome, no byte of the output past the opened size has changed. */
static bool unseal(uint8_t *blob, size_t size, uint8_t output[ROOM], uint64_t *opened)
{
	const uint64_t address = BLOB_PAGES + ROOM - size;
	uint8_t untouched[ROOM];
	enum mb_status status;

	move(HOST_STORE, address, blob, size);
	move(HOST_STORE, OUTPUT_PAGES, memset(untouched, UNTOUCHED, ROOM), ROOM);
	status = mb_unseal(address, size, OUTPUT_PAGES, RIG_DATA, opened);
	move(HOST_LOAD, OUTPUT_PAGES, output, ROOM);
	ENSURE(status != MB_STATUS_OK || *opened + OVERHEAD <= size);
	ENSURE(!memcmp(output + *opened, untouched, ROOM - *opened));
	ENSURE(!host_violation());
	return status == MB_STATUS_OK;
}

/* What was sealed opens, and does not once one bit has changed. */
static bool round_trip(uint8_t *plain, size_t size, size_t bit)
{
	uint8_t blob[ROOM], output[ROOM];
	uint64_t sealed, opened;

	move(HOST_STORE, OUTPUT_PAGES, plain, size);
	if (mb_seal(OUTPUT_PAGES, size, 0, BLOB_PAGES, &sealed) != MB_STATUS_OK)
		return false;
	move(HOST_LOAD, BLOB_PAGES, blob, sealed);
	choices = 0;
	ENSURE(unseal(blob, sealed, output, &opened));
	ENSURE(opened == size && !memcmp(output, plain, size));
	blob[bit / 8 % sealed] ^= 1 << bit % 8;
	ENSURE(!unseal(blob, sealed, output, &opened));
	return true;
}

bool target_run(struct input input)
{
	uint8_t bytes[ROOM], output[ROOM];
	uint64_t opened;
	size_t size;

	choices = take_number(&input, 1);
	if (choices & ROUND_TRIP) {
		const size_t bit = take_number(&input, 2);

		return round_trip(bytes, take_bytes(&input, bytes, ROOM), bit);
	}
	size = take_bytes(&input, bytes, ROOM);
	if (choices & OWN_IDENTITY)
		memcpy(bytes + offsetof(struct mb_seal_header, recipient), identity,
		       sizeof(identity));
	if (!unseal(bytes, size, output, &opened))
		return false;
	/* No seed was sealed under this root, so only a forgery could open. */
	ENSURE(choices & ANY_TAG);
	return true;
}
