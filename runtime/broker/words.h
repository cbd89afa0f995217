/* Text for people, which the broker and the host library both need. */
#ifndef BROKER_WORDS_H
#define BROKER_WORDS_H

#include <minibox/hypercalls.h>

/* A program, a path or a guest could bring characters that a terminal would act on. */
static inline void make_printable(char *line)
{
	for (unsigned char *at = (unsigned char *)line; *at; at++) {
		if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
			at[0] = at[1] = '?';
		else if (*at < ' ' || *at == 0x7f)
			*at = '?';
	}
}

static inline const char *status_name(uint32_t status)
{
#define NAME(name) [MB_STATUS_##name] = #name,
	static const char *const names[] = { MB_EACH_STATUS(NAME) };
#undef NAME

	return status < sizeof(names) / sizeof(names[0]) && names[status] ? names[status]
									  : "no known status";
}

#endif
