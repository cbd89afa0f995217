/* The module of probe.gates. */
#include <assert.h>
#include <minibox/hypercall_stubs.h>
#include <stdlib.h>
#include <string.h>

#define BLOCKS 64

static int64_t total;
static bool constructed;
static volatile int zero;
static volatile size_t huge = SIZE_MAX;

__attribute__((constructor)) static void construct(void)
{
	constructed = true;
}

void probe_nothing(void)
{
}

int64_t probe_add(int64_t amount)
{
	assert(constructed);
	return total += amount;
}

bool probe_integers(int8_t a, uint16_t b, int32_t *c, uint64_t *d, bool e)
{
	*d = (uint64_t)(a * b);
	*c = -*c;
	return !e;
}

/* It writes `tail` only for data that is not empty. */
void probe_buffers(const uint8_t key[4], const uint8_t *data, size_t data_size, char note[9],
		   uint8_t *mixed, size_t *mixed_size, uint8_t tail[3])
{
	for (size_t at = 0; at < data_size; at++)
		mixed[at] = data[at] ^ key[at % 4];
	*mixed_size = data_size;
	if (strlen(note) < 8)
		strcpy(strchr(note, 0), "!");
	if (data_size)
		memset(tail, 't', 3);
}

int32_t probe_copy(uint32_t count, uint8_t *data, size_t *data_size)
{
	int16_t result = -1;

	return host_read(count, data, data_size, &result) ? -1 : result;
}

bool probe_relay(int8_t *level, uint8_t tag[2], char name[7])
{
	bool result = false;

	strcpy(name, "as-was");
	return host_convert(level, tag, name, &result) == 0 && result;
}

uint32_t probe_pings(uint32_t count)
{
	uint32_t answered = 0;

	while (count--)
		answered += host_ping() == 0;
	return answered;
}

bool probe_allocate(uint64_t size, bool keep)
{
	uint8_t *bytes = calloc(1, size);

	for (uint64_t at = 0; bytes && at < size; at += MB_PAGE_SIZE) {
		assert(bytes[at] == 0);
		bytes[at] = 1;
	}
	if (!keep)
		free(bytes);
	return bytes;
}

static bool holds(const uint8_t *bytes, size_t size, uint8_t mark)
{
	for (size_t at = 0; at < size; at++) {
		if (bytes[at] != mark)
			return false;
	}
	return true;
}

/* Blocks of many sizes come, change and go. None may be misaligned, or overlap another. */
bool probe_churn(uint32_t rounds)
{
	static uint8_t *blocks[BLOCKS];
	static size_t sizes[BLOCKS];
	static uint64_t state = 1;
	bool sound = true;

	while (sound && rounds--) {
		state = state * 6364136223846793005UL + 1442695040888963407UL;
		const size_t at = (state >> 33) % BLOCKS;
		const size_t size = 1 + (state >> 40) % (16UL << (state >> 20) % 11);
		const bool afresh = state >> 63;
		const size_t kept = afresh ? 0 : size < sizes[at] ? size : sizes[at];

		sound = holds(blocks[at], sizes[at], at + 1);
		if (afresh)
			free(blocks[at]);
		blocks[at] = afresh ? calloc(size, 1) : realloc(blocks[at], size);
		sizes[at] = size;
		sound = sound && blocks[at] && (uintptr_t)blocks[at] % 16 == 0 &&
			holds(blocks[at], kept, at + 1) && (!afresh || holds(blocks[at], size, 0));
		if (sound)
			memset(blocks[at], (int)at + 1, size);
	}
	return sound && !calloc(huge / 4 + 2, 4) && !malloc(huge);
}

void probe_random(uint8_t data[5000])
{
	minibox_random(data, 5000);
}

static int32_t sized(long result, size_t *size)
{
	*size = result < 0 ? 0 : (size_t)result;
	return result < 0 ? (int32_t)result : 0;
}

int32_t probe_seal(const uint8_t *data, size_t data_size, uint8_t blob[200], size_t *blob_size)
{
	return sized(minibox_seal(data, data_size, blob, 200, NULL), blob_size);
}

int32_t probe_unseal(const uint8_t *blob, size_t blob_size, uint8_t data[64], size_t *data_size)
{
	return sized(minibox_unseal(blob, blob_size, data, 64, NULL), data_size);
}

int32_t probe_quote(const uint8_t data[64], uint8_t quote[400])
{
	return (int32_t)minibox_quote(data, quote);
}

static int descend(int depth)
{
	volatile char frame[20000];

	frame[0] = (char)depth;
	return zero ? 0 : descend(depth + 1) + frame[0];
}

__attribute__((noinline)) static void smash(void)
{
	char small[8];

	memset(small, 1, 24 + zero);
	zero = small[zero] - 1;
}

uint8_t probe_misbehave(const char *how)
{
	static const uint8_t instructions[] = { 0xc3 };
	uint8_t data[8];
	size_t size;

	if (!strcmp(how, "null"))
		*(volatile int *)(uintptr_t)zero = 1;
	if (!strcmp(how, "divide"))
		zero = 7 / zero;
	if (!strcmp(how, "trap"))
		__builtin_trap();
	if (!strcmp(how, "run data"))
		((void (*)(void))(instructions + zero))();
	if (!strcmp(how, "recurse"))
		zero = descend(0);
	if (!strcmp(how, "smash"))
		smash();
	if (!strcmp(how, "free twice")) {
		void *volatile bytes = malloc(1);

		free(bytes);
		free(bytes);
	}
	if (!strcmp(how, "system call"))
		__asm__ volatile("mov $39, %%eax; syscall" : : : "rax", "rcx", "r11");
	if (!strcmp(how, "bad argument"))
		return host_read(5001, data, &size, NULL);
	while (!strcmp(how, "loop"))
		zero = 0;
	while (!strcmp(how, "pester"))
		zero = host_ping();
	return !strcmp(how, "bad result") ? 2 : 0;
}

/* Goes around its own gates, as a module that has been taken over would. */
void probe_forge(uint64_t number, bool finish, const uint8_t *message, size_t message_size,
		 char reply[5])
{
	const struct mb_descriptor call = {
		number, { { MB_KIND_OUT, (uint32_t)message_size, (uintptr_t)message } }
	};
	uint64_t result;

	if (finish)
		mb_finish((uintptr_t)message, message_size);
	mb_call_out((uintptr_t)&call, &result);
	strcpy(reply, result ? "fail" : "done");
}
