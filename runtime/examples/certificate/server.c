/*
 * An ordinary process: an HTTPS server on loopback that has a certificate and no key.
 *
 *   server CERTIFICATE.der      prints its port, and serves one client at a time
 */
#include <bearssl.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "signing.h"

static const char page[] = "HTTP/1.0 200 OK\r\nContent-Length: 18\r\n\r\nsigned in the box\n";

/* Takes the place of BearSSL's own ECDSA. The size zero fails the handshake. */
static size_t ask_signer(const br_ec_impl *curves, const br_hash_class *hash, const void *digest,
			 const br_ec_private_key *no_key, void *signature)
{
	const int signer = socket(AF_UNIX, SOCK_STREAM, 0);
	ssize_t size = 0;

	(void)curves, (void)no_key;
	if (hash == &br_sha256_vtable &&
	    connect(signer, (const void *)&signer_address, sizeof(signer_address)) == 0 &&
	    send(signer, digest, br_sha256_SIZE, MSG_NOSIGNAL) == br_sha256_SIZE)
		size = recv(signer, signature, SIGNATURE_SIZE, MSG_WAITALL);
	close(signer);
	return size < 0 ? 0 : size;
}

static int receive(void *client, unsigned char *bytes, size_t size)
{
	return (int)recv(*(int *)client, bytes, size, 0) ?: -1;
}

static int transmit(void *client, const unsigned char *bytes, size_t size)
{
	return (int)send(*(int *)client, bytes, size, MSG_NOSIGNAL);
}

static void serve(int client, const br_x509_certificate *certificate)
{
	static const br_ec_private_key no_key = { .curve = BR_EC_secp256r1 };
	static unsigned char buffer[BR_SSL_BUFSIZE_BIDI], request[4096];
	br_ssl_server_context server;
	br_sslio_context stream;

	br_ssl_server_init_minf2g(&server, certificate, 1, &no_key);
	br_ssl_server_set_single_ec(&server, certificate, 1, &no_key, BR_KEYTYPE_SIGN,
				    BR_KEYTYPE_EC, br_ec_get_default(), ask_signer);
	br_ssl_engine_set_buffer(&server.eng, buffer, sizeof(buffer), 1);
	br_ssl_server_reset(&server);
	br_sslio_init(&stream, &server.eng, receive, &client, transmit, &client);
	if (br_sslio_read(&stream, request, sizeof(request)) > 0)
		br_sslio_write_all(&stream, page, sizeof(page) - 1);
	br_sslio_close(&stream);
}

int main(int count, char **words)
{
	static unsigned char der[4096];
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	const int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (count != 2)
		errx(2, "usage: server CERTIFICATE.der");
	const ssize_t size = read(open(words[1], O_RDONLY), der, sizeof(der));

	if (size < 0)
		err(1, "%s", words[1]);
	if (bind(listener, (void *)&address, sizeof(address)) || listen(listener, SOMAXCONN) ||
	    getsockname(listener, (void *)&address, &(socklen_t){ sizeof(address) }))
		err(1, "cannot listen");
	printf("%d\n", ntohs(address.sin_port));
	fflush(stdout);
	for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client))
		serve(client, &(br_x509_certificate){ der, size });
	err(1, "accept");
}
