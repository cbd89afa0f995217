/* Plays the operations of wire.py on a target. */
#include "calls.h"
#include "link.h"
#include "mix.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MESSAGE_SIZE 512

/* Bytes of a request that are still to be read. */
struct input {
	const uint8_t *at;
	size_t size;
};

static const struct target *target;
static uint8_t *reply;
static size_t reply_size;
static jmp_buf give_up;

static uint64_t token[2];
static bool has_token;
/* Pages from here on have not been named since they were last zeroed. */
static uint32_t named_end = MB_POOL_END;

void agent_fail(const char *format, ...)
{
	uint32_t failed = MB_WIRE_FAILED;
	char *message = (char *)reply + sizeof(failed);
	va_list arguments;

	memcpy(reply, &failed, sizeof(failed));
	va_start(arguments, format);
	vsnprintf(message, MESSAGE_SIZE, format, arguments);
	va_end(arguments);
	reply_size = sizeof(failed) + strlen(message);
	longjmp(give_up, 1);
}

static void require(bool condition, const char *what)
{
	if (!condition)
		agent_fail("the agent was sent %s", what);
}

static void need(enum mb_capability capability)
{
	require(target->capabilities & capability, "an operation that this target cannot do");
}

static const uint8_t *skip(struct input *input, size_t size)
{
	require(size <= input->size, "an operation that is cut short");
	input->at += size;
	input->size -= size;
	return input->at - size;
}

#define TAKE(input, variable) memcpy(&(variable), skip(input, sizeof(variable)), sizeof(variable))

static uint8_t *reserve(size_t size)
{
	require(size <= MB_WIRE_PAYLOAD_SIZE - reply_size, "a request whose reply is too long");
	reply_size += size;
	return reply + reply_size - size;
}

static void give(const void *bytes, size_t size)
{
	memcpy(reserve(size), bytes, size);
}

static void check_pool(uint32_t page, uint32_t pages)
{
	require(page >= MB_POOL_FIRST && page <= MB_POOL_END && pages <= MB_POOL_END - page,
		"pages outside the pool");
	if (page + pages > named_end)
		named_end = page + pages;
}

static void check_caller(uint32_t process, uint32_t cpu)
{
	require(process < MB_PROCESSES && cpu < MB_CPUS, "an unknown process or CPU");
	if (cpu)
		need(MB_CAPABILITY_SECOND_CPU);
}

static void write_page(uint32_t page, const void *bytes)
{
	target->write(&(struct mb_wire_access){ .page = page, .size = MB_PAGE_SIZE }, bytes);
}

static struct mb_wire_outcome call_with_token(uint64_t number, const uint64_t given[2],
					      uint64_t argument)
{
	struct mb_wire_call call = { .number = number,
				     .arguments = { given[0], given[1], argument } };

	return calls_plain(target, &call);
}

static void play_hello(struct input *input __attribute__((unused)))
{
	struct mb_wire_hello hello = { MB_WIRE_VERSION, target->capabilities };

	give(&hello, sizeof(hello));
	give(target->description, strlen(target->description));
}

static void play_boot(struct input *input)
{
	struct mb_wire_boot boot;

	need(MB_CAPABILITY_REBOOT);
	TAKE(input, boot);
	target->boot(&boot);
	has_token = false;
	named_end = MB_POOL_FIRST;
}

static void reap_slot(unsigned slot)
{
	for (unsigned round = 0; round <= MB_POOL_END / MB_BATCH_PAGES + 1; round++) {
		struct mb_wire_outcome found = call_with_token(MB_HYPERCALL_SURVEY, token, slot);

		if (found.status == MB_STATUS_NO_SUCH_MIEE)
			return;
		call_with_token(MB_HYPERCALL_REAP, token, found.results[0]);
	}
	agent_fail("the MIEE in slot %u cannot be reaped", slot);
}

static void play_clean(struct input *input __attribute__((unused)))
{
	static const uint64_t zeros[PAGE_WORDS];

	if (!has_token) {
		struct mb_wire_outcome claim = call_with_token(MB_HYPERCALL_CLAIM_TOKEN, token, 0);

		if (claim.status != MB_STATUS_OK)
			agent_fail("cannot claim the token: status %lu",
				   (unsigned long)claim.status);
		memcpy(token, claim.results, sizeof(token));
		has_token = true;
	}
	for (unsigned slot = 0; slot < MB_SLOTS; slot++)
		reap_slot(slot);
	target->unmap_all();
	for (; named_end > MB_POOL_FIRST; named_end--)
		write_page(named_end - 1, zeros);
	give(token, sizeof(token));
}

static void play_map(struct input *input)
{
	struct mb_wire_map map;

	TAKE(input, map);
	check_caller(map.process, 0);
	require(map.address % MB_PAGE_SIZE == 0 && map.address >= MB_WINDOW_START &&
			map.address <= MB_WINDOW_END - (map.pages * MB_PAGE_SIZE) &&
			map.pages <= MB_POOL_END && map.rights <= MB_WIRE_RIGHTS_KERNEL,
		"a mapping outside the window");
	if (map.rights == MB_WIRE_RIGHTS_KERNEL || map.page == MB_ABSENT_PAGE)
		need(MB_CAPABILITY_PAGE_TABLES);
	if (map.page == MB_MONITOR_PAGE && map.pages == 1)
		need(MB_CAPABILITY_MONITOR_MEMORY);
	else if (map.page == MB_DEVICE_PAGE && map.pages == 1)
		need(MB_CAPABILITY_DEVICE_MEMORY);
	else if (map.page != MB_ABSENT_PAGE)
		check_pool(map.page, map.pages);
	target->map(&map);
}

static void play_entry(struct input *input)
{
	struct mb_wire_entry entry;

	need(MB_CAPABILITY_PAGE_TABLES);
	TAKE(input, entry);
	check_caller(entry.process, 0);
	require(entry.level >= 1 && entry.level <= 4, "an unknown level of paging");
	named_end = MB_POOL_END;
	target->set_entry(&entry);
}

static struct mb_wire_access take_access(struct input *input)
{
	struct mb_wire_access access;

	TAKE(input, access);
	if (access.by == MB_BY_DEVICE)
		need(MB_CAPABILITY_DMA);
	else
		check_caller(0, access.by);
	if (access.page == MB_MONITOR_PAGE)
		need(MB_CAPABILITY_MONITOR_MEMORY);
	else
		check_pool(access.page, 1);
	require(access.offset <= MB_PAGE_SIZE && access.size <= MB_PAGE_SIZE - access.offset,
		"an access that leaves its page");
	return access;
}

static void play_read(struct input *input)
{
	struct mb_wire_access access = take_access(input);

	target->read(&access, memset(reserve(access.size), 0, access.size));
}

static void play_write(struct input *input)
{
	struct mb_wire_access access = take_access(input);

	target->write(&access, skip(input, access.size));
}

static void play_fill(struct input *input)
{
	struct mb_wire_fill fill;
	uint64_t words[PAGE_WORDS];

	TAKE(input, fill);
	check_pool(fill.page, fill.pages);
	for (uint32_t page = fill.page; page < fill.page + fill.pages; page++) {
		for (size_t i = 0; i < PAGE_WORDS; i++)
			words[i] = mix(fill.seed, page) + i * MB_MIX_MULTIPLIER;
		write_page(page, words);
	}
}

static void play_call(struct input *input)
{
	struct mb_wire_call call;

	TAKE(input, call);
	check_caller(call.process, call.cpu);
	struct mb_wire_outcome outcome = calls_make(target, &call);

	give(&outcome, sizeof(outcome));
}

static void play(struct input *request);

struct overlap {
	struct input operation;
	bool is_call;
	size_t reply_start;
};

static bool play_overlapped(void *argument)
{
	const struct overlap *overlap = argument;
	struct input operation = overlap->operation;
	uint64_t status = MB_STATUS_OK;

	reply_size = overlap->reply_start;
	play(&operation);
	if (overlap->is_call)
		memcpy(&status, reply + overlap->reply_start, sizeof(status));
	return status != MB_STATUS_OK;
}

static void play_during(struct input *input)
{
	struct mb_wire_call resume;
	struct mb_wire_operation other;

	need(MB_CAPABILITY_SECOND_CPU);
	TAKE(input, resume);
	check_caller(resume.process, resume.cpu);
	uint8_t *place = reserve(sizeof(struct mb_wire_outcome));
	struct overlap overlap = { .operation = *input, .reply_start = reply_size };

	TAKE(input, other);
	overlap.is_call = other.kind == MB_WIRE_KIND_CALL;
	require(resume.cpu == 1 && (overlap.is_call || other.kind == MB_WIRE_KIND_READ ||
				    other.kind == MB_WIRE_KIND_WRITE),
		"an operation that cannot overlap a run");
	struct mb_wire_outcome outcome = calls_during(target, &resume, play_overlapped, &overlap);

	memcpy(place, &outcome, sizeof(outcome));
}

static void play_race(struct input *input)
{
	struct mb_wire_call calls[MB_CPUS];
	struct mb_wire_outcome outcomes[MB_CPUS];

	TAKE(input, calls);
	for (unsigned cpu = 0; cpu < MB_CPUS; cpu++) {
		check_caller(calls[cpu].process, cpu);
		require(calls[cpu].cpu == cpu, "a race that is not between CPUs 0 and 1");
	}
	calls_race(target, calls, outcomes);
	give(outcomes, sizeof(outcomes));
}

static void play_advance(struct input *input)
{
	uint64_t nanoseconds;

	need(MB_CAPABILITY_EXACT_TIME);
	TAKE(input, nanoseconds);
	target->advance(nanoseconds);
}

static void play_storage(struct input *input)
{
	struct mb_wire_storage state;
	struct mb_anchor_change change;

	require(target->set_storage, "the target cannot break its storage");
	TAKE(input, state);
	const bool has_change = input->size > 0;

	if (has_change)
		TAKE(input, change);
	target->set_storage(&state, has_change ? &change : NULL);
}

static void play_type(struct input *input)
{
	uint32_t room;

	need(MB_CAPABILITY_CONSOLE);
	TAKE(input, room);
	target->type(room, input->at, input->size);
}

static void play_screen(struct input *input __attribute__((unused)))
{
	uint32_t unread_keys;
	size_t size;

	need(MB_CAPABILITY_CONSOLE);
	const uint8_t *shown = target->take_screen(&unread_keys, &size);

	give(&unread_keys, sizeof(unread_keys));
	give(shown, size);
}

static void play_restart(struct input *input __attribute__((unused)))
{
	need(MB_CAPABILITY_RESTART);
	target->restart();
	has_token = false;
}

static void play_survey(struct input *input)
{
	uint64_t given[2];

	TAKE(input, given);
	for (unsigned slot = 0; slot < MB_SLOTS; slot++) {
		struct mb_wire_outcome found = call_with_token(MB_HYPERCALL_SURVEY, given, slot);

		if (found.status == MB_STATUS_OK)
			give(&(struct mb_wire_slot){ slot, found.results[1], found.results[0] },
			     sizeof(struct mb_wire_slot));
	}
}

static void play_probe(struct input *input)
{
	struct mb_wire_probe probe;

	TAKE(input, probe);
	check_caller(probe.process, 0);
	uint32_t status = calls_probe(target, &probe);

	give(&status, sizeof(status));
}

static void play_digest(struct input *input)
{
	/* Where the suite can see stale translations, give each CPU and the device some. */
	unsigned readers = target->capabilities & MB_CAPABILITY_INSPECTION ? MB_BY_DEVICE + 1 : 1;
	static unsigned turn;
	struct mb_wire_access access = { .by = turn++ % readers, .size = MB_PAGE_SIZE };
	uint64_t digest = MB_MIX_MULTIPLIER;
	uint64_t words[PAGE_WORDS];

	while (input->size) {
		struct mb_wire_range range;

		TAKE(input, range);
		check_pool(range.page, range.pages);
		for (access.page = range.page; access.page < range.page + range.pages;
		     access.page++) {
			target->read(&access, words);
			digest = mix_page(digest, words);
		}
	}
	give(&digest, sizeof(digest));
}

static void play_inspect(struct input *input)
{
	struct mb_wire_range range;

	need(MB_CAPABILITY_INSPECTION);
	TAKE(input, range);
	check_pool(range.page, range.pages);
	uint64_t now = target->clock_ns();
	const char *violation = target->violation();

	give(&now, sizeof(now));
	for (uint32_t page = range.page; page < range.page + range.pages; page++)
		*reserve(1) = target->owner(page);
	if (violation)
		give(violation, strlen(violation));
}

static void (*const players[])(struct input *) = {
	[MB_WIRE_KIND_HELLO] = play_hello,     [MB_WIRE_KIND_BOOT] = play_boot,
	[MB_WIRE_KIND_CLEAN] = play_clean,     [MB_WIRE_KIND_MAP] = play_map,
	[MB_WIRE_KIND_ENTRY] = play_entry,     [MB_WIRE_KIND_READ] = play_read,
	[MB_WIRE_KIND_WRITE] = play_write,     [MB_WIRE_KIND_FILL] = play_fill,
	[MB_WIRE_KIND_CALL] = play_call,       [MB_WIRE_KIND_DURING] = play_during,
	[MB_WIRE_KIND_ADVANCE] = play_advance, [MB_WIRE_KIND_RESTART] = play_restart,
	[MB_WIRE_KIND_SURVEY] = play_survey,   [MB_WIRE_KIND_PROBE] = play_probe,
	[MB_WIRE_KIND_DIGEST] = play_digest,   [MB_WIRE_KIND_INSPECT] = play_inspect,
	[MB_WIRE_KIND_STORAGE] = play_storage, [MB_WIRE_KIND_TYPE] = play_type,
	[MB_WIRE_KIND_SCREEN] = play_screen,   [MB_WIRE_KIND_RACE] = play_race,
};

static void play(struct input *request)
{
	struct mb_wire_operation operation;

	TAKE(request, operation);
	struct input body = { skip(request, operation.size), operation.size };

	require(operation.kind < sizeof(players) / sizeof(*players) && players[operation.kind],
		"an unknown operation");
	players[operation.kind](&body);
}

static void play_all(struct input request)
{
	while (request.size) {
		uint8_t *place = reserve(sizeof(uint32_t));
		size_t start = reply_size;

		play(&request);
		memcpy(place, &(uint32_t){ reply_size - start }, sizeof(uint32_t));
	}
}

static size_t answer(const uint8_t *request, size_t size, uint8_t *buffer)
{
	reply = buffer;
	reply_size = 0;
	if (!setjmp(give_up))
		play_all((struct input){ request, size });
	return reply_size;
}

void agent_serve(const struct target *served, int input, int output)
{
	target = served;
	link_serve(input, output, answer);
}
