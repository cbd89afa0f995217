/* The routes for streams and addresses. */
#include "routes/routes.h"

#include "core/hash.h"
#include "files/descriptors.h"
#include "files/inside.h"
#include "handlers/console.h"
#include "handlers/methods.h"
#include "memory/heap.h"
#include "net/linux_sockets.h"
#include "protected/protected.h"

struct address_rule {
	struct hash_link link;
	const struct mb_address_route *route;
};

static const uint8_t ipv4_prefix[ENDPOINT_IPV4_AT] = { [10] = 0xff, [11] = 0xff };
static struct hash_table address_rules;

bool endpoint_is_ipv4(const struct endpoint *endpoint)
{
	return !memcmp(endpoint->host, ipv4_prefix, sizeof(ipv4_prefix));
}

bool endpoint_is_wildcard(const struct endpoint *endpoint)
{
	const size_t start = endpoint_is_ipv4(endpoint) ? ENDPOINT_IPV4_AT : 0;

	return is_zero(endpoint->host + start, sizeof(endpoint->host) - start);
}

struct endpoint endpoint_of(const struct mb_address *address, bool is_peer)
{
	const size_t start = address->family == AF_INET ? ENDPOINT_IPV4_AT : 0;
	struct endpoint endpoint = { .port = address->port };

	memcpy(endpoint.host, ipv4_prefix, start);
	memcpy(endpoint.host + start, address->name, sizeof(endpoint.host) - start);
	if (is_peer && endpoint_is_wildcard(&endpoint)) {
		endpoint.host[ENDPOINT_IPV4_AT] = endpoint_is_ipv4(&endpoint) ? IN_LOOPBACKNET : 0;
		endpoint.host[sizeof(endpoint.host) - 1] = 1;
	}
	return endpoint;
}

/* NULL is any host. */
static uint64_t key_of(const uint8_t *host, uint32_t port)
{
	return (host ? hash_bytes(host, sizeof(struct in6_addr)) : 0) + port;
}

static const struct mb_address_route *find(const uint8_t *host, uint32_t port)
{
	struct hash_link *link = hash_find(&address_rules, key_of(host, port));

	for (; link; link = hash_next(link)) {
		const struct mb_address_route *route = ((struct address_rule *)link)->route;

		if (route->port == port && route->any_host == !host &&
		    (!host || !memcmp(route->host, host, sizeof(route->host))))
			return route;
	}
	return NULL;
}

static enum mb_handler handler_for(const uint8_t *host, uint32_t port)
{
	const struct mb_address_route *route = find(host, port);

	route = route ?: find(host, MB_ROUTE_ANY_PORT);
	route = route ?: find(NULL, port);
	route = route ?: find(NULL, MB_ROUTE_ANY_PORT);
	return route ? route->handler : MB_HANDLER_OS;
}

enum mb_handler routes_for_endpoint(const struct endpoint *endpoint)
{
	return handler_for(endpoint->host, endpoint->port);
}

enum mb_handler routes_for_abstract_names(void)
{
	return handler_for(NULL, MB_ROUTE_ABSTRACT);
}

static void index_addresses(void)
{
	const struct mb_address_route *route = (const void *)BOOT->routes.addresses.address;

	for (size_t i = 0; i < BOOT->routes.addresses.count; i++, route++) {
		struct address_rule *rule = heap_allocate(sizeof(*rule));

		rule->route = route;
		hash_insert(&address_rules, &rule->link,
			    key_of(route->any_host ? NULL : route->host, route->port));
	}
}

static struct file *open_stream(int fd)
{
	static const char *const names[] = { "stdin", "stdout", "stderr" };
	const struct place null = { &inside_file_system, .node = &inside_nodes[INSIDE_NULL] };
	const uint32_t flags = fd == 0 ? O_RDONLY : O_WRONLY;
	struct file *file;

	if (BOOT->routes.streams[fd] == MB_HANDLER_CONSOLE)
		return console_open(O_RDWR);
	if (BOOT->routes.streams[fd] == MB_HANDLER_METHODS)
		return methods_open_later(names[fd], flags);
	require(inside_file_system.open(&null, flags, 0, &file) == 0);
	return file;
}

/* The OS's handle of the first directory stays, but only as the start of absolute paths. */
static void route_working_directory(void)
{
	const struct mb_trusted_node *node = first_directory->trusted;
	struct place place = { &routed_file_system, .bearing = { node, 0 } };

	if (!node || node->kind != MB_NODE_KIND_PASSAGE || node->handler == MB_HANDLER_OS)
		return;
	if (node->handler == MB_HANDLER_MEMORY)
		place = (struct place){ &protected_file_system, .object = protected_top(node) };
	file_release(working_directory);
	require(place.file_system->open(&place, O_PATH | O_DIRECTORY, 0, &working_directory) == 0);
}

void routes_begin(void)
{
	index_addresses();
	route_working_directory();
	if (BOOT->routes.use_console)
		console_begin();
	for (int fd = 0; fd < (int)MB_STREAMS; fd++)
		if (BOOT->routes.streams[fd] != MB_HANDLER_OS)
			descriptor_install(fd, open_stream(fd), false);
}
