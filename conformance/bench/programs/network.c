/*
 * network serve            prints a port, and serves there for ever: plainly, or by TLS
 * network PORT HANDSHAKES  is the client, which is what runs in a sandbox
 *
 * A connection starts with a byte that says whether TLS follows. Then the client asks for a number
 * of bytes.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>

#include "bench.h"

#define MIB_FOR_EACH_HANDSHAKE 1

static char chunk[64 << 10];

struct peer {
	int fd;
	SSL *tls;
};

/* Under gVisor a blocking read can give EAGAIN. */
#define PERSIST(expression) \
	({ \
		int result; \
		do { \
			errno = 0; \
			result = (int)(expression); \
		} while (result < 0 && errno == EAGAIN); \
		result; \
	})

static int get(struct peer peer, void *bytes, int size)
{
	return PERSIST(peer.tls ? SSL_read(peer.tls, bytes, size) : read(peer.fd, bytes, size));
}

static int put(struct peer peer, const void *bytes, int size)
{
	return peer.tls ? SSL_write(peer.tls, bytes, size) : (int)write(peer.fd, bytes, size);
}

static struct peer adopt(int fd, SSL_CTX *context)
{
	const struct peer peer = { fd, context ? SSL_new(context) : NULL };

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (peer.tls) {
		SSL_set_fd(peer.tls, fd);
		SSL_set_read_ahead(peer.tls, 1);
	}
	return peer;
}

static void hang_up(struct peer peer)
{
	SSL_free(peer.tls);
	close(peer.fd);
}

static SSL_CTX *server_context(void)
{
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());
	EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
	X509 *certificate = X509_new();

	X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
	X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
	MUST(X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256()));
	MUST(SSL_CTX_use_certificate(context, certificate) && SSL_CTX_use_PrivateKey(context, key));
	return context;
}

static _Noreturn void serve(struct sockaddr_in address)
{
	const int listener = socket(AF_INET, SOCK_STREAM, 0);
	SSL_CTX *context = server_context();

	signal(SIGPIPE, SIG_IGN);
	MUST(bind(listener, (void *)&address, sizeof(address)) == 0 && listen(listener, 16) == 0);
	getsockname(listener, (void *)&address, &(socklen_t){ sizeof(address) });
	printf("%d\n", ntohs(address.sin_port));
	for (fflush(stdout);;) {
		const int fd = accept(listener, NULL, NULL);
		const struct peer peer =
			adopt(fd, read(fd, chunk, 1) == 1 && chunk[0] ? context : NULL);
		long left = 0;

		if (!peer.tls || SSL_accept(peer.tls) == 1)
			get(peer, &left, sizeof(left));
		for (int sent = 1; left > 0 && sent > 0; left -= sent)
			sent = put(peer, chunk,
				   left < (long)sizeof(chunk) ? (int)left : (int)sizeof(chunk));
		hang_up(peer);
	}
}

static long fetch(struct sockaddr_in address, SSL_CTX *context, long size)
{
	const struct peer peer = adopt(socket(AF_INET, SOCK_STREAM, 0), context);
	long total = 0;

	MUST(connect(peer.fd, (void *)&address, sizeof(address)) == 0);
	MUST(write(peer.fd, &(char){ context != NULL }, 1) == 1);
	MUST(!peer.tls || PERSIST(SSL_connect(peer.tls)) == 1);
	MUST(put(peer, &size, sizeof(size)) > 0);
	for (int count; total < size; total += count)
		MUST((count = get(peer, chunk, sizeof(chunk))) > 0);
	hang_up(peer);
	return total;
}

int main(int count, char **words)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	const long handshakes = size_of_work(count, words);
	const long size = handshakes * MIB_FOR_EACH_HANDSHAKE << 20;
	long total = 0;

	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
	if (count == 2)
		serve(address);
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());

	address.sin_port = htons(atoi(words[1]));
	TIMED("TCP throughput", 1, total += fetch(address, NULL, size));
	TIMED("TLS handshake", handshakes, total += fetch(address, context, 1));
	TIMED("TLS throughput", 1, total += fetch(address, context, size));
	printf("%ld\n", total);
	return 0;
}
