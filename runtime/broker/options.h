/* What the launcher, or a user at a shell, tells the broker. */
#ifndef BROKER_OPTIONS_H
#define BROKER_OPTIONS_H

#include <minibox/attest.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Paths, or addresses, as the user typed them. */
struct path_list {
	const char **paths;
	size_t count;
};

/* A descriptor that was not given is -1. */
struct options {
	const char *image;
	int image_fd;
	int channel_fd;
	int root_fd;
	int anchors_fd;
	int proxy_fd;
	/* The bytes that the MIEE may hold: image, page tables and data. */
	uint64_t memory;
	bool ask;
	bool debugger;
	/* A bit for the number of each OS call that the policy does not want. */
	uint64_t unasked;
	/* The proxy holds every handle, and not only those of sockets. */
	bool proxy_all;
	bool trace;
	/* A write may fail for a reason that cannot be seen from here, so none is to be held. */
	bool single_writes;
	bool measure;
	bool dedicated_core;
	struct path_list read;
	struct path_list write;
	struct path_list listen;
	struct path_list connect;
	/* What the program reads as /etc/hosts, or NULL. */
	const char *hosts;
	struct path_list hide;
	struct path_list freeze;
	/* With a nonce the runtime gives evidence. With no launcher, that goes to `attest`. */
	uint8_t nonce[MB_NONCE_SIZE];
	size_t nonce_size;
	const char *attest;
};

/* Like every step of set-up, it returns NULL or one line that names what is wrong. */
const char *options_parse(int count, char **words, struct options *options);

#endif
