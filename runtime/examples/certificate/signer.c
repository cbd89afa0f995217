/*
 * Runs in the box, and holds the key of a TLS server that runs outside.
 *
 * It makes the key on its first run and keeps it in a protected folder. It prints the public half,
 * for a certificate. Then it signs one SHA-256 digest for each connection to its socket.
 */
#include <bearssl.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "signing.h"

#define KEY_FILE "keys/p256"
#define KEY_SIZE 32

static unsigned char secret[BR_EC_KBUF_PRIV_MAX_SIZE];
static const br_ec_private_key key = { BR_EC_secp256r1, secret, KEY_SIZE };

static void make_key(int file)
{
	unsigned char seed[KEY_SIZE];
	br_hmac_drbg_context generator;

	/* In the box, these bytes come from the monitor. */
	if (getrandom(seed, sizeof(seed), 0) != sizeof(seed))
		err(1, "getrandom");
	br_hmac_drbg_init(&generator, &br_sha256_vtable, seed, sizeof(seed));
	br_ec_keygen(&generator.vtable, br_ec_get_default(), NULL, secret, key.curve);
	if (write(file, secret, KEY_SIZE) != KEY_SIZE || fsync(file))
		err(1, KEY_FILE);
}

static void load_key(void)
{
	const int file = open(KEY_FILE, O_RDWR | O_CREAT, 0600);
	const ssize_t size = read(file, secret, KEY_SIZE);

	if (size == 0)
		make_key(file);
	else if (size != KEY_SIZE)
		err(1, KEY_FILE);
	close(file);
}

static void print_public_key(void)
{
	unsigned char point[BR_EC_KBUF_PUB_MAX_SIZE];
	const size_t size = br_ec_compute_pub(br_ec_get_default(), NULL, point, &key);

	for (size_t i = 0; i < size; i++)
		printf("%02x", point[i]);
	printf("\n");
	fflush(stdout);
}

static void sign_for(int client)
{
	unsigned char digest[br_sha256_SIZE], signature[SIGNATURE_SIZE];

	if (recv(client, digest, sizeof(digest), MSG_WAITALL) != sizeof(digest))
		return;
	const size_t size = br_ecdsa_sign_asn1_get_default()(br_ec_get_default(), &br_sha256_vtable,
							     digest, &key, signature);

	send(client, signature, size, MSG_NOSIGNAL);
}

int main(void)
{
	const int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	load_key();
	unlink(signer_address.sun_path);
	if (bind(listener, (const void *)&signer_address, sizeof(signer_address)) ||
	    listen(listener, SOMAXCONN))
		err(1, "%s", signer_address.sun_path);
	print_public_key();
	for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client))
		sign_for(client);
	err(1, "accept");
}
