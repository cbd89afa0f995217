/* The ports and names of the sockets inside. Every address that is routed there is the box's own.
 */
#include "handlers/local.h"
#include "handlers/memory.h"

/* Linux's usual range. */
#define FIRST_PORT 32768
#define PORTS (60999 - FIRST_PORT + 1)
#define PATH_AT offsetof(struct sockaddr_un, sun_path)
#define CHOSEN_NAME_DIGITS 5

static struct hash_table registered;

static uint64_t port_key(const struct local *local, uint32_t port)
{
	return (uint64_t)port << 8 | local->end.socket.type;
}

static uint64_t name_key(const struct local *local, const struct socket_name *name)
{
	return hash_bytes(name, name->size) << 8 | local->end.socket.type | 0x80;
}

static struct local *owner_of_link(struct hash_link *link)
{
	return OWNER(link, struct local, by_name);
}

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `at`
#define FOR_EACH_REGISTERED(at, key) \
	for (struct local *at = owner_of_link(hash_find(&registered, key)); at; \
	     at = owner_of_link(hash_next(&at->by_name)))
// NOLINTEND(bugprone-macro-parentheses)

static bool same_host(const struct endpoint *one, const struct endpoint *other)
{
	return !memcmp(one->host, other->host, sizeof(one->host));
}

/* Whether a socket that is bound `at` takes what is sent to a host. */
static bool covers(const struct local *local, const struct endpoint *at,
		   const struct endpoint *host)
{
	if (!endpoint_is_wildcard(at))
		return same_host(at, host);
	if (endpoint_is_ipv4(at))
		return endpoint_is_ipv4(host);
	return !endpoint_is_ipv4(host) || !local_option(local, MB_SOCKET_OPTION_IPV6_V6ONLY);
}

static bool both_have(const struct local *one, const struct local *other,
		      enum mb_socket_option option)
{
	return local_option(one, option) && local_option(other, option);
}

static bool is_taken(const struct local *local, const struct endpoint *at, bool may_share)
{
	FOR_EACH_REGISTERED (other, port_key(local, at->port)) {
		const bool shares = both_have(local, other, MB_SOCKET_OPTION_SO_REUSEPORT) ||
				    (both_have(local, other, MB_SOCKET_OPTION_SO_REUSEADDR) &&
				     !other->end.socket.listens);

		if ((covers(local, at, &other->at) || covers(other, &other->at, at)) &&
		    !(may_share && shares))
			return true;
	}
	return false;
}

static int64_t register_port(struct local *local, struct endpoint at)
{
	static uint32_t next;

	if (at.port && is_taken(local, &at, true))
		return -EADDRINUSE;
	for (size_t tries = 0; at.port == 0; tries++) {
		if (tries == PORTS)
			return -EADDRINUSE;
		at.port = FIRST_PORT + next++ % PORTS;
		at.port = is_taken(local, &at, false) ? 0 : at.port;
	}
	local->at = at;
	local->name = name_from_endpoint(&local->end.socket, &at);
	hash_insert(&registered, &local->by_name, port_key(local, at.port));
	local->is_registered = true;
	return 0;
}

int64_t local_take_port(struct local *local, const struct endpoint *peer)
{
	struct endpoint at = *peer;

	if (local->name.size)
		return 0;
	at.port = 0;
	local->chose_its_port = true;
	return register_port(local, at) ? -EADDRNOTAVAIL : 0;
}

struct endpoint local_source(const struct local *local, const struct endpoint *peer)
{
	struct endpoint source = endpoint_is_wildcard(&local->at) ? *peer : local->at;

	source.port = local->at.port;
	return source;
}

static struct local *find_abstract(const struct local *local, const struct socket_name *name)
{
	FOR_EACH_REGISTERED (other, name_key(local, name))
		if (other->name.size == name->size && !memcmp(&other->name, name, name->size))
			return other;
	return NULL;
}

/* With no name at all, Linux chooses five hexadecimal digits. */
static int64_t register_abstract(struct local *local, struct socket_name name)
{
	static uint32_t next;

	for (bool chooses = name.size == PATH_AT; chooses; chooses = find_abstract(local, &name))
		name.size = PATH_AT + 1 +
			    text_put_hex(name.un.sun_path + 1, next++, CHOSEN_NAME_DIGITS);
	if (find_abstract(local, &name))
		return -EADDRINUSE;
	local->name = name;
	hash_insert(&registered, &local->by_name, name_key(local, &name));
	local->is_registered = true;
	return 0;
}

int64_t local_bind(struct socket *socket, const struct socket_name *name)
{
	struct local *local = local_of(socket);
	struct destination own;

	if (name->size >= sizeof(name->family) && name->family != socket->family)
		return socket->family == AF_UNIX ? -EINVAL : -EAFNOSUPPORT;
	int64_t error = local_route(local, name, TO_BIND, &own);

	if (error)
		return error == LOCAL_MOVED ? socket->operations->bind(socket, name) : error;
	if (local->name.size)
		return -EINVAL;
	if (local_is_ip(local))
		return register_port(local, own.endpoint);
	if (own.is_abstract)
		return register_abstract(local, *name);
	error = memory_bind(&own.place, local, &local->name_file);
	if (!error)
		local->name = unix_name_tidied(name);
	return error;
}

void local_unbind(struct local *local)
{
	if (local->is_registered)
		hash_remove(&registered, &local->by_name);
	if (local->name_file)
		memory_unbind(local->name_file);
}

static bool would_take(const struct local *other, const struct endpoint *source)
{
	if (other->end.socket.type != SOCK_DGRAM)
		return other->end.socket.listens;
	return !other->peer_name.size ||
	       (same_host(&other->peer_at, source) && other->peer_at.port == source->port);
}

/* A socket that names the host comes before one that takes any. */
static struct local *find_port(const struct local *local, const struct endpoint *peer)
{
	const struct endpoint source = local_source(local, peer);
	struct local *found = NULL;

	FOR_EACH_REGISTERED (other, port_key(local, peer->port))
		if (covers(other, &other->at, peer) && would_take(other, &source) &&
		    (!found || endpoint_is_wildcard(&found->at)))
			found = other;
	return found;
}

int64_t local_find(const struct local *local, const struct socket_name *name,
		   const struct destination *destination, struct local **found)
{
	if (local_is_ip(local) || destination->is_abstract) {
		*found = local_is_ip(local) ? find_port(local, &destination->endpoint)
					    : find_abstract(local, name);
		return *found ? 0 : -ECONNREFUSED;
	}

	const int64_t error = memory_find_socket(&destination->place, (void **)found);

	return error ?: (*found)->end.socket.type == local->end.socket.type ? 0 : -EPROTOTYPE;
}

int64_t local_name(struct socket *socket, bool of_peer, struct socket_name *name)
{
	const struct local *local = local_of(socket);

	*name = of_peer ? local->peer_name : local->name;
	if (name->size || of_peer)
		return name->size ? 0 : -ENOTCONN;
	*name = name_of_nobody(socket);
	return 0;
}
