/*
 * Cryptography that any input can pass, so that the parsers behind it are reached: a block is its
 * own plain text, a digest is 1 and the first byte, and a blob is the sealer and then the secret.
 */
#include "attest/utpm.h"
#include "process/random.h"
#include "protected.h"
#include "protected/volume.h"

static struct mb_anchor anchor;

void keys_take_anchor(struct input *input)
{
	take_bytes(input, anchor.current, 2);
	take_bytes(input, anchor.pending, 2);
}

void cipher_digest(uint8_t digest[MB_DIGEST_SIZE], const void *bytes, size_t size)
{
	const uint8_t first = size ? *(const uint8_t *)bytes : 0;

	memset(digest, 0, MB_DIGEST_SIZE);
	digest[0] = 1;
	digest[1] = first;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters): there are no keys

void cipher_derive(uint8_t derived[MB_KEY_SIZE], const uint8_t key[MB_KEY_SIZE], const char *label,
		   uint32_t number)
{
	memset(derived, 0, MB_KEY_SIZE);
}

void cipher_encrypt(struct volume *volume, void *block, struct mb_block_pointer *pointer)
{
	*pointer = (struct mb_block_pointer){ .key = 1 };
}

bool cipher_decrypt(const struct volume *volume, void *block, struct mb_block_pointer pointer)
{
	return pointer.key != UINT32_MAX;
}

void cipher_copy_for_owner(const struct volume *volume, const uint8_t owner[MB_POINT_SIZE],
			   struct mb_owner_copy *copy)
{
}

bool cipher_is_signed(const struct mb_vault_header *header, const uint8_t owner[MB_POINT_SIZE])
{
	return header->signature[0];
}

void cipher_sign_root(const struct volume *volume, struct mb_vault_root *root)
{
}

void random_fill(void *buffer, size_t size)
{
	memset(buffer, 0, size);
}

int64_t utpm_seal(enum mb_domain domain, const void *data, size_t size, const uint8_t *recipient,
		  void *blob)
{
	memcpy((char *)memset(blob, 0, MB_DIGEST_SIZE) + MB_DIGEST_SIZE, data, size);
	return MB_DIGEST_SIZE + size;
}

int64_t utpm_unseal(enum mb_domain domain, const void *blob, size_t size, void *data,
		    uint8_t *sealer)
{
	if (size < MB_DIGEST_SIZE)
		return -EBADMSG;
	memcpy(sealer, blob, MB_DIGEST_SIZE);
	memcpy(data, (const char *)blob + MB_DIGEST_SIZE, size - MB_DIGEST_SIZE);
	return size - MB_DIGEST_SIZE;
}

/* Another identity's anchor holds what this one's does, unless its name says that it is absent. */
enum anchor_result anchor_lease(const struct mb_anchor_name *name, const uint8_t *secret,
				struct mb_anchor *leased)
{
	*leased = anchor;
	return secret && name->identity[1] ? ANCHOR_ABSENT : ANCHOR_OK;
}

enum anchor_result anchor_swap(const struct mb_anchor_name *name, const uint8_t *expected,
			       const struct mb_anchor *swapped)
{
	return ANCHOR_OK;
}

// NOLINTEND(misc-unused-parameters)
