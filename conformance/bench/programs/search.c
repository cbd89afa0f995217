/* Two searches that make no system call: for an AES key, and for a SHA-256 digest that is small. */
#include <bearssl/bearssl.h>

#include "bench.h"

static int opens(long key_number, const uint8_t *wanted)
{
	const long key[2] = { key_number };
	uint8_t block[16] = { 0 }, chain[16] = { 0 };
	br_aes_big_cbcenc_keys cipher;

	br_aes_big_cbcenc_init(&cipher, key, sizeof(key));
	br_aes_big_cbcenc_run(&cipher, chain, block, sizeof(block));
	return memcmp(block, wanted, 2) == 0;
}

/* Twice over a header of 80 bytes, as Bitcoin does. */
static int is_small(long nonce)
{
	const long header[10] = { [9] = nonce };
	uint8_t digest[br_sha256_SIZE];
	br_sha256_context hash;

	br_sha256_init(&hash);
	br_sha256_update(&hash, header, sizeof(header));
	br_sha256_out(&hash, digest);
	br_sha256_init(&hash);
	br_sha256_update(&hash, digest, sizeof(digest));
	br_sha256_out(&hash, digest);
	return digest[0] == 0 && digest[1] < 16;
}

int main(int count, char **words)
{
	const long tries = size_of_work(count, words);
	long keys = 0, nonces = 0;

	TIMED("AES key search, a key", 4 * tries, keys += opens(turn, (const uint8_t *)"ok"));
	TIMED("SHA-256 mining, a nonce", tries, nonces += is_small(turn));
	printf("%ld %ld\n", keys, nonces);
	return 0;
}
