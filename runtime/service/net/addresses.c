#include "net/addresses.h"

#include "files/descriptors.h"
#include "files/outside.h"
#include "handlers/memory.h"

#define PATH_AT offsetof(struct sockaddr_un, sun_path)
/* Linux still takes an IPv6 address from before there were scopes. */
#define SHORTEST_IPV6 offsetof(struct sockaddr_in6, sin6_scope_id)

static size_t path_size_of(const struct socket_name *name)
{
	return bytes_find(name->un.sun_path, name->size - PATH_AT, 0);
}

/* The broker takes only absolute paths. */
static int64_t make_absolute(struct destination *destination)
{
	const struct place *place = &destination->place;
	struct path_buffer start;
	int64_t size = 0;

	if (*place->path != '/') {
		size = file_locate(place->origin, &start);
		if (size < 0)
			return size;
		if ((size_t)size + 1 + place->size > MB_PATH_SIZE)
			return -ENAMETOOLONG;
		start.text[size++] = '/';
	}
	memmove(destination->path.text + size, place->path, place->size);
	memcpy(destination->path.text, start.text, size);
	destination->path_size = size + place->size;
	return 0;
}

/* An abstract name crosses as no path, and the broker refuses it. */
static int64_t from_path(const struct socket_name *name, enum purpose purpose,
			 struct destination *destination)
{
	struct place *place = &destination->place;

	if (name->family != AF_UNIX || name->size > sizeof(name->un))
		return -EINVAL;

	const size_t typed = path_size_of(name);

	destination->is_abstract = typed == 0;
	if (destination->is_abstract) {
		destination->handler = routes_for_abstract_names();
		return 0;
	}
	*place = (struct place){ &outside_file_system, working_directory,
				 memcpy(destination->path.text, name->un.sun_path, typed),
				 .size = typed };

	const int flags = purpose == TO_BIND ? AT_SYMLINK_NOFOLLOW : 0;
	const int64_t error = routes_cover_paths() ? place_route(place, &destination->path, typed,
								 AT_FDCWD, flags)
						   : 0;

	if (error || place->file_system == &outside_file_system)
		return error ?: make_absolute(destination);
	destination->handler = memory_holds(place) ? MB_HANDLER_MEMORY : MB_HANDLER_REFUSE;
	return 0;
}

static bool needs_scope(const uint8_t *ip)
{
	const bool link_local = ip[0] == 0xfe && (ip[1] & 0xc0) == 0x80;

	return link_local || (ip[0] == 0xff && (ip[1] & 0xf) <= 2);
}

static int64_t from_ip(const struct socket *socket, const struct socket_name *name,
		       struct mb_address *address)
{
	const bool is_ipv4 = name->family == AF_INET;
	/* A UDP socket of IPv6 takes an IPv4 address too. */
	const bool maps = is_ipv4 && socket->family == AF_INET6 && socket->type == SOCK_DGRAM;

	if (name->size < (socket->family == AF_INET || maps ? sizeof(name->in) : SHORTEST_IPV6))
		return -EINVAL;
	if (name->family != socket->family && !maps)
		return -EAFNOSUPPORT;
	address->port = __builtin_bswap16(name->in.sin_port);
	if (maps)
		address->name[ENDPOINT_IPV4_AT - 1] = address->name[ENDPOINT_IPV4_AT - 2] = 0xff;
	if (is_ipv4) {
		memcpy(address->name + (maps ? ENDPOINT_IPV4_AT : 0), &name->in.sin_addr,
		       sizeof(name->in.sin_addr));
		return 0;
	}
	memcpy(address->name, &name->in6.sin6_addr, sizeof(name->in6.sin6_addr));
	if (needs_scope(address->name) && name->size >= sizeof(name->in6))
		address->scope = name->in6.sin6_scope_id;
	return 0;
}

int64_t destination_of(const struct socket *socket, const struct socket_name *name,
		       enum purpose purpose, struct destination *destination)
{
	destination->address = (struct mb_address){ 0 };
	destination->path_size = 0;
	destination->handler = MB_HANDLER_OS;
	destination->endpoint = (struct endpoint){ 0 };
	if (name->size < sizeof(name->family))
		return -EINVAL;
	if (name->family == AF_UNSPEC)
		return 0;
	destination->address.family = socket->family;
	if (socket->family == AF_UNIX)
		return from_path(name, purpose, destination);

	const int64_t error = from_ip(socket, name, &destination->address);

	if (error)
		return error;
	destination->endpoint = endpoint_of(&destination->address, purpose == TO_REACH);
	destination->handler = routes_for_endpoint(&destination->endpoint);
	return 0;
}

int64_t destination_refusal(const struct destination *destination, enum purpose purpose)
{
	if (destination->handler != MB_HANDLER_OS && destination->handler != MB_HANDLER_MEMORY)
		return -EACCES;
	return purpose == TO_BIND ? -EADDRNOTAVAIL : -ENETUNREACH;
}

static struct socket_name name_from_address(const struct mb_address *address)
{
	struct socket_name name = { .largest = { 0 } };

	name.family = address->family;
	if (name.family == AF_UNIX) {
		memcpy(name.un.sun_path, address->name, address->size);
		name.size = PATH_AT + address->size;
		return name;
	}
	name.in.sin_port = __builtin_bswap16(address->port);
	if (name.family == AF_INET) {
		memcpy(&name.in.sin_addr, address->name, sizeof(name.in.sin_addr));
		name.size = sizeof(name.in);
	} else {
		memcpy(&name.in6.sin6_addr, address->name, sizeof(name.in6.sin6_addr));
		name.in6.sin6_scope_id = address->scope;
		name.size = sizeof(name.in6);
	}
	return name;
}

struct socket_name name_from_endpoint(const struct socket *socket, const struct endpoint *endpoint)
{
	const size_t start = socket->family == AF_INET ? ENDPOINT_IPV4_AT : 0;
	struct mb_address address = { .family = socket->family, .port = endpoint->port };

	memcpy(address.name, endpoint->host + start, sizeof(endpoint->host) - start);
	return name_from_address(&address);
}

struct socket_name name_of_nobody(const struct socket *socket)
{
	return name_from_address(&(struct mb_address){ .family = socket->family });
}

struct socket_name unix_name_tidied(const struct socket_name *name)
{
	struct socket_name tidy = { .largest = { 0 }, .size = PATH_AT + path_size_of(name) + 1 };

	memcpy(&tidy, name, tidy.size - 1);
	return tidy;
}

struct socket_name name_from_os(const struct socket *socket, const struct mb_address *address,
				enum mb_os_call call)
{
	if (address->family == AF_UNSPEC && call == MB_OS_RECEIVE)
		return (struct socket_name){ .largest = { 0 } };
	if (address->family != socket->family)
		end_box(MB_ENDING_BAD_CONTENTS, call);
	return name_from_address(address);
}
