/* The options of a socket inside. Most change nothing there, and are kept to be read back. */
#include "handlers/local.h"

#define TCP_LEVEL IPPROTO_TCP
#define ANY INT32_MAX

/* An option with no range is a switch. */
#define SWITCH(name, usual) \
	{ \
		MB_SOCKET_OPTION_##name, usual, 0, 0 \
	}
#define NUMBER(name, usual, least, most) \
	{ \
		MB_SOCKET_OPTION_##name, usual, least, most \
	}

static const struct option {
	enum mb_socket_option number;
	int32_t usual, least, most;
} known[LOCAL_OPTIONS] = {
	NUMBER(IP_TOS, 0, -ANY, ANY),
	NUMBER(IP_TTL, 64, -1, 255),
	NUMBER(IP_MTU_DISCOVER, IP_PMTUDISC_WANT, 0, IP_PMTUDISC_OMIT),
	SWITCH(SO_REUSEADDR, 0),
	SWITCH(SO_BROADCAST, 0),
	NUMBER(SO_SNDBUF, 0, -ANY, ANY),
	NUMBER(SO_RCVBUF, 0, -ANY, ANY),
	SWITCH(SO_KEEPALIVE, 0),
	SWITCH(SO_OOBINLINE, 0),
	SWITCH(SO_LINGER, 0),
	SWITCH(SO_REUSEPORT, 0),
	SWITCH(SO_PEERCRED, 0),
	NUMBER(SO_RCVLOWAT, 1, -ANY, ANY),
	SWITCH(TCP_NODELAY, 0),
	NUMBER(TCP_MAXSEG, 536, 0, INT16_MAX),
	SWITCH(TCP_CORK, 0),
	NUMBER(TCP_KEEPIDLE, 7200, 1, INT16_MAX),
	NUMBER(TCP_KEEPINTVL, 75, 1, INT16_MAX),
	NUMBER(TCP_KEEPCNT, 9, 1, INT8_MAX),
	NUMBER(TCP_SYNCNT, 6, 1, INT8_MAX),
	NUMBER(TCP_DEFER_ACCEPT, 0, -ANY, ANY),
	SWITCH(TCP_QUICKACK, 1),
	NUMBER(TCP_USER_TIMEOUT, 0, 0, ANY),
	NUMBER(TCP_NOTSENT_LOWAT, 0, -ANY, ANY),
	NUMBER(IPV6_UNICAST_HOPS, 64, -1, 255),
	NUMBER(IPV6_MTU_DISCOVER, IPV6_PMTUDISC_WANT, 0, IPV6_PMTUDISC_OMIT),
	SWITCH(IPV6_V6ONLY, 0),
	NUMBER(IPV6_TCLASS, 0, -1, 255),
};

/* LOCAL_OPTIONS for one that is unknown. */
static size_t index_of(uint64_t option)
{
	size_t index = 0;

	while (index < LOCAL_OPTIONS && known[index].number != option)
		index++;
	return index;
}

uint32_t local_option(const struct local *local, enum mb_socket_option option)
{
	const size_t index = index_of(option);

	return local->options.given >> index & 1 ? local->options.values[index]
						 : (uint32_t)known[index].usual;
}

static int64_t check_level(const struct socket *socket, uint64_t option)
{
	const uint64_t level = option >> MB_OPTION_LEVEL_SHIFT;

	if (level != SOL_SOCKET && socket->family == AF_UNIX)
		return -EOPNOTSUPP;
	if ((level == TCP_LEVEL && socket->type != SOCK_STREAM) ||
	    (level == IPPROTO_IPV6 && socket->family != AF_INET6))
		return -ENOPROTOOPT;
	return index_of(option) < LOCAL_OPTIONS ? 0 : -ENOPROTOOPT;
}

static int64_t keep(struct local_options *options, size_t index, int32_t value)
{
	const struct option *option = &known[index];

	if (option->most && (value < option->least || value > option->most))
		return -EINVAL;
	options->values[index] = option->most ? value : value != 0;
	options->given |= 1U << index;
	return 0;
}

int64_t local_access_option(struct local *local, uint64_t option, bool sets,
			    struct mb_option_value *value)
{
	const bool is_the_pairs = option == MB_SOCKET_OPTION_SO_SNDBUF ||
				  option == MB_SOCKET_OPTION_SO_RCVBUF ||
				  option == MB_SOCKET_OPTION_SO_PEERCRED;
	int64_t error = check_level(&local->end.socket, option);

	if (!error && sets && option != MB_SOCKET_OPTION_SO_PEERCRED)
		error = keep(&local->options, index_of(option), (int32_t)value->words[0]);
	if (error || is_the_pairs)
		return error ?: pair_access_option(&local->end, option, sets, value->words);
	value->words[0] = local_option(local, (enum mb_socket_option)option);
	return 0;
}

void local_repeat_options(struct socket *socket, const struct local_options *options)
{
	for (size_t i = 0; i < LOCAL_OPTIONS; i++) {
		struct mb_option_value value = { { options->values[i] } };

		if (known[i].number == MB_SOCKET_OPTION_SO_LINGER)
			value = socket->linger;
		if (options->given >> i & 1)
			socket->operations->control(socket, MB_SOCKET_OPERATION_SET,
						    known[i].number, &value);
	}
}
