/* The core's sealed blobs, with no port. */
#include "core/crypto.h"
#include "core/platform.h"
#include "tags.h"

#define SIZE 16

static const struct mb_seal_header header;
static uint8_t blob[SIZE + TAG_SIZE];

void platform_crypto_begin(void)
{
}

void platform_crypto_end(void)
{
}

void monitor_prepare(int wrong_byte)
{
	static const uint8_t secret[64] = { 1 };

	crypto_boot(secret, secret);
	crypto_seal(&header, blob, SIZE);
	if (wrong_byte >= 0)
		blob[SIZE + wrong_byte] ^= 1;
}

bool monitor_accepts(void)
{
	return crypto_open(&header, blob, SIZE);
}
