/*
 * Routes: who serves a path, a socket address or a standard stream. They are part of the identity,
 * and looking one up asks the OS nothing. Those for paths are applied in trusted/route.c.
 */
#ifndef SERVICE_ROUTES_H
#define SERVICE_ROUTES_H

#include <minibox/sockets.h>

#include "files/place.h"

/* Serves the folders on the way to other routes, and the paths of the console and of methods. */
extern const struct file_system routed_file_system;

/* Gives the streams and the working directory to their handlers. */
void routes_begin(void);

static inline bool routes_cover_paths(void)
{
	return BOOT->routes.cover_paths;
}

static inline bool routes_cover_sockets(void)
{
	return BOOT->routes.cover_paths || BOOT->routes.addresses.count > 0;
}

/* An IP address and port. IPv4 addresses are mapped to IPv6, so that each has one spelling. */
struct endpoint {
	uint8_t host[16];
	uint32_t port;
};

#define ENDPOINT_IPV4_AT 12

/* A peer's wildcard address means loopback, as on Linux. */
struct endpoint endpoint_of(const struct mb_address *address, bool is_peer);
bool endpoint_is_ipv4(const struct endpoint *endpoint);
bool endpoint_is_wildcard(const struct endpoint *endpoint);

enum mb_handler routes_for_endpoint(const struct endpoint *endpoint);
enum mb_handler routes_for_abstract_names(void);

/* A folder on the way to other routes, as `stat` tells of it. */
void routes_describe_passage(const struct mb_trusted_node *node, struct mb_stat *stat);

#endif
