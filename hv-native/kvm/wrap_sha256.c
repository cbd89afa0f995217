/*
 * SHA-256 by the CPU's own instructions, where it has them. BearSSL has only portable code, with
 * which measuring an image is most of a start. The linker puts this in front of its `update`, which
 * SHA-224 and SHA-256 share. The rounds are from FIPS 180-4, section 6.2.
 */
#include <bearssl.h>
#include <cpuid.h>
#include <immintrin.h>
#include <stdbool.h>

#define BLOCK 64
#define CPUID_FEATURES 7
#define WITH_SHA __attribute__((target("sha,ssse3")))

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __real_br_sha224_update(br_sha256_context *context, const void *data, size_t size);
void __wrap_br_sha224_update(br_sha256_context *context, const void *data, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

static const uint32_t constants[64] = {
	0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
	0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
	0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
	0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
	0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
	0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
	0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
	0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
	0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
	0xc67178f2,
};

static bool cpu_has_sha;

static __attribute__((constructor)) void ask_cpu(void)
{
	unsigned a, b, c, d;

	cpu_has_sha = __get_cpuid_count(CPUID_FEATURES, 0, &a, &b, &c, &d) && b & bit_SHA;
}

/* The instructions take the eight variables in two registers, with A and C in the highest words. */
struct state {
	__m128i abef, cdgh;
};

/* The next four words of the schedule, from the sixteen before them. */
static WITH_SHA __m128i scheduled(const __m128i *before)
{
	const __m128i seven_back = _mm_alignr_epi8(before[3], before[2], 4);
	const __m128i partial = _mm_sha256msg1_epu32(before[0], before[1]);

	return _mm_sha256msg2_epu32(_mm_add_epi32(partial, seven_back), before[3]);
}

static WITH_SHA struct state compressed(struct state start, const __m128i *block)
{
	const __m128i big_endian = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);
	struct state state = start;
	__m128i words[16];

#pragma GCC unroll 16
	for (size_t i = 0; i < 16; i++) {
		words[i] = i < 4 ? _mm_shuffle_epi8(_mm_loadu_si128(block + i), big_endian)
				 : scheduled(&words[i - 4]);

		const __m128i input =
			_mm_add_epi32(words[i], _mm_loadu_si128((const __m128i *)constants + i));

		/* After two rounds C, D, G and H are what A, B, E and F were, so the two trade
		 * roles. */
		state.cdgh = _mm_sha256rnds2_epu32(state.cdgh, state.abef, input);
		state.abef =
			_mm_sha256rnds2_epu32(state.abef, state.cdgh, _mm_srli_si128(input, 8));
	}
	return (struct state){ _mm_add_epi32(state.abef, start.abef),
			       _mm_add_epi32(state.cdgh, start.cdgh) };
}

static WITH_SHA void add_blocks(uint32_t variables[8], const uint8_t *bytes, size_t blocks)
{
	static const uint8_t order[8] = { 5, 4, 1, 0, 7, 6, 3, 2 };
	union {
		struct state state;
		uint32_t words[8];
	} held;

	for (size_t i = 0; i < 8; i++)
		held.words[i] = variables[order[i]];
	for (size_t i = 0; i < blocks; i++)
		held.state = compressed(held.state, (const __m128i *)(bytes + i * BLOCK));
	for (size_t i = 0; i < 8; i++)
		variables[order[i]] = held.words[i];
}

void __wrap_br_sha224_update(br_sha256_context *context, const void *data, size_t size)
{
	const size_t to_boundary = -context->count % BLOCK;
	const uint8_t *bytes = data;

	if (cpu_has_sha && size >= to_boundary + BLOCK) {
		const size_t blocks = (size - to_boundary) / BLOCK;

		__real_br_sha224_update(context, bytes, to_boundary);
		add_blocks(context->val, bytes + to_boundary, blocks);
		context->count += blocks * BLOCK;
		bytes += to_boundary + blocks * BLOCK;
		size -= to_boundary + blocks * BLOCK;
	}
	__real_br_sha224_update(context, bytes, size);
}
