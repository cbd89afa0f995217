/*
 * Tests the C library with the probe: probe-host MODULE OTHER_MODULE BACKEND TEST...
 * It prints the name of each test that has passed, and stops at the first check that fails.
 */
#include "probe_host.h"
#include "checker_host.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) check(condition, __LINE__)
#define FAILS(call, status, reason) CHECK((call) == (status) && strstr(minibox_error(), reason))
#define LARGE (100 << 10)

static const char *path;
static const char *other_path;
static const char *backend;

struct context {
	struct minibox_module *own;
	struct minibox_module *other;
	size_t excess;
	unsigned reads;
};

static void check(bool holds, int line)
{
	if (!holds) {
		printf("line %d fails; the last error was: %s\n", line, minibox_error());
		exit(EXIT_FAILURE);
	}
}

static int ping(void *given)
{
	const struct context *context = given;

	FAILS(probe_nothing(context->own), MINIBOX_REFUSED,
	      "cannot call the module that called it");
	FAILS(minibox_close(context->own), MINIBOX_REFUSED, "cannot close");
	return context->other ? probe_add(context->other, 1, NULL) : 7;
}

static int read_some(void *given, uint32_t count, uint8_t *data, size_t *size, int16_t *result)
{
	struct context *context = given;

	context->reads++;
	memset(data, 'r', count);
	*size = count + context->excess;
	*result = (int16_t)count;
	return 0;
}

static int convert(void *context, int8_t *level, uint8_t tag[2], char name[7], bool *result)
{
	(void)context;
	*result = true;
	*level = (int8_t) - *level;
	/* The second time, what it leaves unwritten must be zeros. */
	if (*level > 0)
		memcpy(tag, "ok", 2);
	strcpy(name, "sixsix");
	return 0;
}

static struct minibox_module *load(struct context *context, double timeout)
{
	const struct probe_functions functions = { ping, read_some, convert };
	const struct minibox_options options = { backend, NULL, 8 << 20, timeout };
	struct minibox_module *module =
		minibox_load_probe(path, context ? &functions : NULL, context, &options);

	CHECK(module);
	return context ? context->own = module : module;
}

static void check_entries(struct minibox_module *module)
{
	static uint8_t data[LARGE + 1];
	static uint8_t mixed[LARGE];
	const uint8_t key[4] = { 1, 2, 3, 4 };
	uint8_t tail[3];
	char note[9] = "hi";
	size_t size;
	int64_t total;
	int32_t c = -5;
	uint64_t d = 0;
	bool e = true;

	CHECK(!probe_add(module, 5, NULL) && !probe_add(module, -7, &total) && total == -2);
	FAILS(probe_integers(module, 0, 21, &c, &d, true, &e), MINIBOX_REFUSED, "integers: b is");
	CHECK(c == -5 && d == 0 && e);
	CHECK(!probe_integers(module, -128, 20, &c, &d, true, &e) && c == 5 && d == -2560UL && !e);
	CHECK(!probe_buffers(module, key, data, LARGE, note, mixed, &size, tail));
	CHECK(size == LARGE && mixed[LARGE - 1] == 4 && !strcmp(note, "hi!") && tail[2] == 't');
	CHECK(!probe_buffers(module, key, NULL, 0, note, mixed, &size, tail) && !size && !tail[2]);
	FAILS(probe_buffers(module, key, data, LARGE + 1, note, mixed, &size, tail),
	      MINIBOX_REFUSED, "buffers: data is");
	FAILS(probe_buffers(module, key, NULL, 1, note, mixed, &size, tail), MINIBOX_REFUSED,
	      "buffers: data is NULL");
	FAILS(probe_misbehave(module, NULL, NULL), MINIBOX_REFUSED, "how is NULL");
	FAILS(probe_misbehave(module, "seventeen letters", NULL), MINIBOX_REFUSED, "how is");
	FAILS(checker_enroll(module, "a", "b", "c", "d", "e", &e), MINIBOX_REFUSED,
	      "another module's");
	CHECK(!probe_allocate(module, 8 << 20, false, &e) && !e);
	CHECK(!probe_allocate(module, 5 << 20, false, &e) && e);
}

static void calls(void)
{
	struct context context = { 0 };
	struct minibox_module *module = load(&context, 0);
	uint8_t data[9];
	uint8_t tag[2];
	char name[7];
	int8_t level = -3;
	size_t size;
	int32_t copied;
	uint32_t pings;
	int64_t total;
	bool result;

	puts(minibox_identity(module));
	check_entries(module);
	CHECK(!probe_copy(module, 9, data, &size, &copied) && size == 9 && copied == 9);
	context.excess = 1;
	CHECK(!probe_copy(module, 9, data, &size, &copied) && size == 0 && copied == -1);
	CHECK(!probe_relay(module, &level, tag, name, &result) && level == 3 && result);
	CHECK(!memcmp(tag, "ok", 2) && !strcmp(name, "sixsix"));
	CHECK(!probe_relay(module, &level, tag, name, &result) && level == -3 && !tag[1]);
	CHECK(!probe_pings(module, 2, &pings) && pings == 0);
	context.other = load(NULL, 0);
	CHECK(!probe_pings(context.other, 2, &pings) && pings == 0);
	CHECK(!probe_pings(module, 3, &pings) && pings == 3);
	CHECK(!probe_add(context.other, 0, &total) && total == 3);
	FAILS(probe_misbehave(context.other, "null", NULL), MINIBOX_ENDED, "page fault at 0x40");
	CHECK(!minibox_close(context.other) && !probe_nothing(module) && !minibox_close(module));
}

static void endings(void)
{
	static const char *const ways[][2] = {
		{ "loop", "misbehave: the module timed out after 0.1 s" },
		{ "pester", "the module timed out" },
		{ "divide", "the module faulted: division error at 0x40" },
		{ "run data", "page fault outside its code" },
		{ "recurse", "overflowed its stack of 256 KiB" },
		{ "smash", "the module aborted" },
		{ "system call", "made system call 39" },
		{ "bad argument", "the module broke the declaration of read: count is outside" },
	};

	for (size_t at = 0; at < sizeof(ways) / sizeof(ways[0]); at++) {
		struct minibox_module *module = load(NULL, at < 2 ? 0.1 : 0);

		FAILS(probe_misbehave(module, ways[at][0], NULL), MINIBOX_ENDED, ways[at][1]);
		FAILS(probe_nothing(module), MINIBOX_ENDED, ways[at][1]);
		minibox_close(module);
	}
}

static void forgeries(void)
{
	static const struct {
		uint64_t number;
		bool finish;
		uint64_t words[2];
		size_t size;
		const char *reason;
	} lies[] = {
		{ 4, false, { 0 }, 0, "a host function that is not declared" },
		{ 2, false, { 5001 }, 8, "of read: count is outside" },
		{ 2, false, { 1 }, 7, "of read: count is outside" },
		{ 2, false, { 1 }, 16, "broke the declaration of read" },
		{ 0, true, { 5, 0x6161616161 }, 13, "of forge: reply is outside" },
		/* The byte after this message is left from the request, and would pass for text. */
		{ 0, true, { 1 }, 8, "of forge: reply is outside" },
		{ 0, true, { 3, 0x610061 }, 11, "of forge: reply is outside" },
	};

	for (size_t at = 0; at < sizeof(lies) / sizeof(lies[0]); at++) {
		struct context context = { 0 };
		char reply[5] = "kept";

		FAILS(probe_forge(load(&context, 0), lies[at].number, lies[at].finish,
				  (const uint8_t *)lies[at].words, lies[at].size, reply),
		      MINIBOX_ENDED, lies[at].reason);
		CHECK(context.reads == 0 && !strcmp(reply, "kept"));
		minibox_close(context.own);
	}
}

static void *add_often(void *module)
{
	for (int left = 50; left; left--)
		CHECK(!probe_add(module, 1, NULL));
	return NULL;
}

static void processes(void)
{
	struct minibox_module *module = load(NULL, 0);
	pthread_t thread;
	sigset_t blocked;
	int64_t total;
	int status;

	CHECK(!pthread_create(&thread, NULL, add_often, module));
	add_often(module);
	pthread_join(thread, NULL);
	fflush(stdout);
	const pid_t child = fork();

	if (child == 0) {
		FAILS(probe_add(module, 1, NULL), MINIBOX_REFUSED, "belongs to the process");
		exit(minibox_close(module));
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	CHECK(!probe_add(module, 0, &total) && total == 100);
	CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &blocked) && !sigismember(&blocked, SIGRTMAX));
	CHECK(!minibox_close(module) && !minibox_close(NULL) && wait(NULL) < 0);
}

static void refuses(const char *file, struct minibox_options options, const char *reason)
{
	FAILS(minibox_load_probe(file, NULL, NULL, &options), NULL, reason);
}

static void refusals(void)
{
	const struct minibox_options usual = { .backend = backend };

	refuses("/none", usual, "/none: No such file");
	refuses("/", usual, "/: the image is not a regular file");
	refuses("/proc/self/exe", usual, "this is not a MiniBox image");
	refuses(other_path, usual, "built from different declarations");
	refuses(path, (struct minibox_options){ .backend = "kvn" }, "unknown backend 'kvn'");
	refuses(path, (struct minibox_options){ .memory = 4096 }, "memory: 4096 is not from 1M");
	refuses(path, (struct minibox_options){ .timeout = -1 }, "timeout: -1 is not a number");
	refuses(path, (struct minibox_options){ backend, "/dev/null/state", 0, 0 },
		"state /dev/null/state: Not a directory");
	setenv("MINIBOX", "/none", true);
	refuses(path, (struct minibox_options){ .backend = "model" }, "needs the command /none");
	setenv("MINIBOX", "/bin/true", true);
	refuses(path, (struct minibox_options){ .backend = "model" },
		"served the module has ended");
	FAILS(probe_nothing(NULL), MINIBOX_REFUSED, "the module is NULL");
}

int main(int count, char **words)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} tests[] = { { "calls", calls },
		      { "endings", endings },
		      { "forgeries", forgeries },
		      { "processes", processes },
		      { "refusals", refusals } };

	path = words[1];
	other_path = words[2];
	backend = words[3];
	for (int word = 4; word < count; word++) {
		for (size_t at = 0; at < sizeof(tests) / sizeof(tests[0]); at++) {
			if (strcmp(words[word], tests[at].name) == 0) {
				tests[at].run();
				puts(tests[at].name);
			}
		}
	}
	return EXIT_SUCCESS;
}
