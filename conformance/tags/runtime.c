/* The runtime's encrypted blocks, outside a box. */
#include "core/crypto.h"
#include "process/random.h"
#include "protected/volume.h"
#include "tags.h"

static struct volume volume;
static struct mb_block_pointer pointer;
static char block[BLOCK];

void crypto_begin(void)
{
}

void crypto_end(void)
{
}

void random_fill(void *bytes, size_t size)
{
	memset(bytes, 0, size);
}

void runtime_prepare(int wrong_byte)
{
	cipher_encrypt(&volume, block, &pointer);
	if (wrong_byte >= 0)
		pointer.tag[wrong_byte] ^= 1;
}

bool runtime_accepts(void)
{
	return cipher_decrypt(&volume, block, pointer);
}
