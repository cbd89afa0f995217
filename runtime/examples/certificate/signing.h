/* A client sends a SHA-256 digest, and reads an ECDSA signature in DER until the socket closes. */
#ifndef SIGNING_H
#define SIGNING_H

#include <sys/socket.h>
#include <sys/un.h>

#define SIGNATURE_SIZE 72

static const struct sockaddr_un signer_address = { AF_UNIX, "run/signer" };

#endif
