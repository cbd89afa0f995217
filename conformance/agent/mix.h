/* The digests and patterns of wire.py. They find accidents, not forgeries. */
#ifndef AGENT_MIX_H
#define AGENT_MIX_H

#include <conformance/wire.h>
#include <minibox/monitor.h>

#define PAGE_WORDS (MB_PAGE_SIZE / sizeof(uint64_t))

static inline uint64_t mix(uint64_t state, uint64_t word)
{
	state = (state ^ word) * MB_MIX_MULTIPLIER;
	return state ^ state >> 32;
}

static inline uint64_t mix_page(uint64_t digest, const uint64_t words[PAGE_WORDS])
{
	uint64_t own = MB_MIX_MULTIPLIER;

	for (size_t i = PAGE_WORDS; i-- > 0;)
		own = mix(own, words[i]);
	return mix(digest, own);
}

#endif
