/*
 * A whole measured boot, against a TPM that answers each command with the input's next part. The
 * first byte says whether the index may be created, whether there is an IOMMU, and whether each
 * response's size is made true.
 */
#include "x86/tpm/tpm.h"

#include "harness.h"
#include "x86/console.h"
#include "x86/hardware.h"
#include "x86/tpm/fifo.h"

enum {
	MAY_CREATE = 1,
	HAS_IOMMU = 2,
	TRUE_SIZES = 4,
};

static struct input responses;
static unsigned choices;

void panic(const char *format, ...)
{
	(void)format;
	give_up();
}

void console_say(const char *format, ...)
{
	(void)format;
}

void core_wipe(void)
{
}

void core_public_keys(uint8_t *quote_key, uint8_t *sealing_key)
{
	memset(quote_key, 1, MB_QUOTE_KEY_SIZE);
	memset(sealing_key, 2, MB_QUOTE_KEY_SIZE);
}

bool fifo_open(void)
{
	return true;
}

static bool is_within(struct tpm_bytes part, struct tpm_bytes whole)
{
	return !part.size || (part.at >= whole.at && part.size <= whole.size &&
			      (size_t)(part.at - whole.at) <= whole.size - part.size);
}

/* The hypervisor's own buffer is larger than the response, which would hide a read past it. */
static void parse_alone(struct input bytes, bool has_handle)
{
	const struct tpm_bytes whole = { exact_copy(bytes), bytes.size };
	const struct tpm_response response = tpm_parse(whole, has_handle);

	ENSURE(is_within(response.parameters, whole));
	ENSURE(is_within(response.first, response.parameters));
	ENSURE(is_within(response.rest, response.parameters));
	ENSURE(!response.code || (!response.handle && !response.parameters.size));
}

size_t fifo_exchange(struct tpm_bytes command, uint8_t *response, size_t room)
{
	const struct input part = take_part(&responses);
	const uint32_t size = __builtin_bswap32(part.size);

	ENSURE(command.size >= TPM_HEADER_SIZE && command.size <= room);
	if (part.size > room)
		return 0;
	memcpy(response, part.at, part.size);
	if (choices & TRUE_SIZES && part.size >= TPM_HEADER_SIZE)
		memcpy(response + 2, &size, sizeof(size));
	parse_alone((struct input){ response, part.size }, false);
	parse_alone((struct input){ response, part.size }, true);
	return part.size;
}

/* A handle, parameters of a sized buffer and one more byte, and a session's acknowledgement. */
static void check_known_responses(void)
{
	static const uint8_t sample[] =
		"\x80\2\0\0\0\x1d\0\0\0\0\x80\0\0\7\0\0\0\6\0\3abcd\0\0\1\0";
	static const uint8_t refusal[] = { 0x80, 1, 0, 0, 0, 10, 0, 0, 1, 0x8b };
	const struct tpm_response response =
		tpm_parse((struct tpm_bytes){ sample, sizeof(sample) }, true);

	ENSURE(response.code == 0 && response.handle == 0x80000007);
	ENSURE(response.first.size == 3 && !memcmp(response.first.at, "abc", 3));
	ENSURE(response.rest.size == 1 && response.rest.at[0] == 'd');
	ENSURE(tpm_parse((struct tpm_bytes){ refusal, sizeof(refusal) }, true).code == 0x18b);
	for (size_t size = 0; size < sizeof(sample); size++)
		ENSURE(tpm_parse((struct tpm_bytes){ sample, size }, true).code == TPM_NO_RESPONSE);
}

void target_open(void)
{
	check_known_responses();
}

bool target_run(struct input input)
{
	struct mb_boot_proof *proof = allocate(sizeof(*proof));
	struct mb_anchor_change *change = allocate(sizeof(*change));
	struct core_boot boot = { 0 };
	bool has_root;

	choices = take_number(&input, 1);
	responses = input;
	has_root = tpm_take_root(choices & MAY_CREATE);
	boot.features = choices & HAS_IOMMU ? MB_FEATURE_HIDES_FROM_DMA : 0;
	tpm_lend_root(&boot);
	ENSURE(!boot.root == !(has_root && choices & HAS_IOMMU));
	tpm_prove(proof);
	ENSURE(!boot.root == (proof->state != MB_ROOT_STATE_PRESENT));
	ENSURE(proof->key.size <= sizeof(proof->key.data));
	ENSURE(proof->quote.size <= sizeof(proof->quote.data));
	ENSURE(proof->signature.size <= sizeof(proof->signature.data));
	if (!boot.root)
		return has_root;
	return boot.anchor_index->read(change) && boot.anchor_index->write(change);
}
