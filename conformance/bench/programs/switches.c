/* switches MODULE COUNT times a SuperCall of each kind, whose parameter has SIZE bytes. */
#include "bench.h"
#include "kinds_host.h"

static int integer(void *context, uint64_t value)
{
	return context && value;
}

static int given(void *context, const uint8_t bytes[SIZE])
{
	return context && bytes;
}

static int taken(void *context, uint8_t bytes[SIZE])
{
	return context && bytes;
}

int main(int count, char **words)
{
	static const char *const titles[] = { "integer", "out", "in", "out-in" };
	const long calls = size_of_work(count, words);
	const struct kinds_functions functions = { integer, given, taken, taken };
	struct minibox_module *module = minibox_load_kinds(
		words[1], &functions, NULL, &(struct minibox_options){ .backend = "kvm" });

	for (uint8_t kind = 0; kind < 4; kind++)
		TIMED(titles[kind], 1, MUST(module && kinds_repeat(module, kind, calls) == 0));
	return minibox_close(module);
}
