/*
 * The host as its module's RE.
 *
 * A module's share of the arena holds the parameter buffer, a page for the configuration, and then
 * each page that it is given, in that order. It gets a page only when it needs one, and keeps it.
 */
#include "broker/image.h"
#include "broker/words.h"
#include "machine.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define CONFIG_PAGE MB_BUFFER_PAGES
#define FIRST_GIVEN_PAGE (CONFIG_PAGE + 1)

struct local {
	struct link link;
	struct machine *machine;
	unsigned share;
	uint64_t memory;
	uint64_t given_pages;
	uint64_t pinned_chunks;
	bool exists;
	uint64_t handle[2];
};

/* For the machines' lists of users, and what they set up. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool succeeds(const char *problem)
{
	if (problem)
		failure("%s", problem);
	return !problem;
}

/* Each of these hypercalls takes the handle first. */
static enum mb_status call(const struct local *local, uint64_t number, const uint64_t words[4],
			   union mb_results *results)
{
	const union mb_arguments arguments = { { local->handle[0], local->handle[1], words[0],
						 words[1], words[2], words[3] } };

	return local->machine->hypercall(number, &arguments, results);
}

static bool accepted(const char *name, enum mb_status status)
{
	if (status == MB_STATUS_NO_SLOT)
		failure("the monitor has no room: it holds %lu modules and boxes", MB_SLOTS);
	else if (status != MB_STATUS_OK)
		failure("the monitor refused %s: %s", name, status_name(status));
	return status == MB_STATUS_OK;
}

static uint64_t pages_left(const struct local *local)
{
	return local->memory / MB_PAGE_SIZE - local->given_pages;
}

/* Returns the next pages of the share, pinned. */
static uint8_t *take_pages(struct local *local, uint64_t count)
{
	const uint64_t first = FIRST_GIVEN_PAGE + local->given_pages;

	if (count > pages_left(local)) {
		failure("the module does not fit in its memory of %lu bytes", local->memory);
		return NULL;
	}
	for (; local->pinned_chunks * MB_BATCH_PAGES < first + count; local->pinned_chunks++) {
		const uint64_t chunk = local->share * SHARE_CHUNKS + local->pinned_chunks;

		if (local->machine->pin && !succeeds(local->machine->pin(chunk)))
			return NULL;
	}
	local->given_pages += count;
	return local->link.buffer + first * MB_PAGE_SIZE;
}

static bool donate(struct local *local, uint64_t count)
{
	const uint64_t words[4] = { (uintptr_t)take_pages(local, count), count };
	union mb_results results;

	return words[0] && accepted("donate", call(local, MB_HYPERCALL_DONATE, words, &results));
}

static bool add_region(struct local *local, const struct image *image,
		       const struct mb_image_region *region)
{
	for (uint64_t done = 0; done < region->pages; done += MB_BATCH_PAGES) {
		const uint64_t count = MIN(MB_BATCH_PAGES, region->pages - done);
		const uint64_t skipped = done * MB_PAGE_SIZE;
		uint8_t *source = take_pages(local, count);
		const uint64_t words[4] = { (uintptr_t)source, region->address + skipped, count,
					    region->permissions };
		union mb_results results;
		enum mb_status status;

		if (!source)
			return false;
		if (!image_read(image, region->offset + skipped, source, count * MB_PAGE_SIZE))
			return succeeds("the image ends within a region");
		while ((status = call(local, MB_HYPERCALL_ADD, words, &results)) ==
		       MB_STATUS_NO_MEMORY) {
			if (!donate(local, 1))
				return false;
		}
		if (!accepted("add", status))
			return false;
	}
	return true;
}

static bool load(struct local *local, int image_fd)
{
	const struct transport *transport = &local->machine->transport;
	const union mb_arguments creation = { { transport->token[0], transport->token[1],
						MB_PRIORITY_DEFAULT, transport->tag } };
	uint8_t *config = local->link.buffer + CONFIG_PAGE * MB_PAGE_SIZE;
	union mb_results results;
	struct image image;

	if (!succeeds(image_parse(image_fd, &image)) ||
	    !accepted("create",
		      local->machine->hypercall(MB_HYPERCALL_CREATE, &creation, &results)))
		return false;
	local->exists = true;
	memcpy(local->handle, results.words, sizeof(local->handle));
	for (uint32_t index = 0; index < image.header.region_count; index++) {
		if (!add_region(local, &image, &image.regions[index]))
			return false;
	}
	memcpy(config, &image.header.config, sizeof(image.header.config));
	if (!accepted("finalize", call(local, MB_HYPERCALL_FINALIZE,
				       (uint64_t[4]){ (uintptr_t)config }, &results)))
		return false;
	memcpy(local->link.identity, results.words, sizeof(local->link.identity));
	return true;
}

static bool enter(struct link *link)
{
	const struct machine *machine = ((struct local *)link)->machine;

	return !machine->enter || succeeds(machine->enter());
}

static void leave(struct link *link)
{
	const struct machine *machine = ((struct local *)link)->machine;

	if (machine->leave)
		machine->leave();
}

/* The module finds out for itself what it got. */
static void give(struct local *local, uint64_t count)
{
	count = MIN(count, pages_left(local));
	while (count && donate(local, MIN(count, MB_BATCH_PAGES)))
		count -= MIN(count, MB_BATCH_PAGES);
}

/* The bytes at the start of the buffer that a stop has left for the host. */
static uint64_t size_left(const struct link *link, const struct mb_link_answer *answer)
{
	const struct mb_call_record *record = (const struct mb_call_record *)link->buffer;

	if (answer->stop == MB_STOP_CALLED)
		return sizeof(*record) + record->parameters[0].size;
	return answer->stop == MB_STOP_FINISHED ? answer->value : 0;
}

static bool ask(struct link *link, const struct mb_link_request *request,
		struct mb_link_answer *answer)
{
	static const uint64_t numbers[] = { [MB_LINK_ACTION_START] = MB_HYPERCALL_START,
					    [MB_LINK_ACTION_RESUME] = MB_HYPERCALL_RESUME,
					    [MB_LINK_ACTION_REPLY] = MB_HYPERCALL_REPLY };
	const uint64_t words[4] = { (uintptr_t)link->buffer, link->buffer_size / MB_PAGE_SIZE,
				    request->argument };
	struct local *local = (struct local *)link;
	union mb_results results;

	*answer = (struct mb_link_answer){ 0 };
	if (request->action == MB_LINK_ACTION_GIVE) {
		give(local, request->argument);
		return true;
	}
	if (request->action < MB_LINK_ACTION_START || request->action > MB_LINK_ACTION_REPLY)
		return succeeds("the host asked for what a link cannot do");
	answer->status = call(local, numbers[request->action], words, &results);
	if (answer->status == MB_STATUS_OK) {
		answer->stop = results.resume.stop;
		answer->value = results.resume.value;
		answer->size = size_left(link, answer);
	}
	return true;
}

static bool destroy(struct local *local)
{
	union mb_results results;
	enum mb_status status;

	if (!enter(&local->link))
		return false;
	do
		status = call(local, MB_HYPERCALL_DESTROY, (uint64_t[4]){ 0 }, &results);
	while (status == MB_STATUS_OK && results.destroy.remaining);
	leave(&local->link);
	return status == MB_STATUS_OK;
}

static void close_local(struct link *link)
{
	struct local *local = (struct local *)link;
	struct machine *machine = local->machine;

	/* Pages that are still protected must stay pinned, and their share taken. */
	if (!local->exists || destroy(local)) {
		for (uint64_t chunk = 0; chunk < local->pinned_chunks; chunk++)
			machine->unpin(local->share * SHARE_CHUNKS + chunk);
		pthread_mutex_lock(&lock);
		machine->users &= ~(1U << local->share);
		if (machine->detach)
			machine->detach(machine);
		pthread_mutex_unlock(&lock);
	}
	free(local);
}

static bool take_share(struct local *local, const char *state, bool needs_root)
{
	struct machine *machine = local->machine;
	bool taken;

	pthread_mutex_lock(&lock);
	taken = succeeds(machine->attach(machine, state, needs_root));
	local->share = (unsigned)__builtin_ctz(~machine->users);
	taken = taken && (local->share < MB_SLOTS || accepted("create", MB_STATUS_NO_SLOT));
	if (taken) {
		machine->users |= 1U << local->share;
		local->link.buffer =
			machine->transport.arena + local->share * SHARE_CHUNKS * CHUNK_SIZE;
	}
	pthread_mutex_unlock(&lock);
	return taken;
}

struct link *link_open_local(struct machine *machine, const struct link_settings *settings)
{
	struct local *local = malloc(sizeof(*local));
	struct mb_module_header header;
	bool loaded = false;

	if (!local) {
		cannot_start(ENOMEM);
		return NULL;
	}
	*local = (struct local){
		.link = { enter, leave, ask, close_local,
			  .buffer_size =
				  MIN(settings->buffer_pages, MB_BUFFER_PAGES) * MB_PAGE_SIZE },
		.machine = machine,
		.memory = MIN(settings->memory, MB_MODULE_MEMORY_LIMIT),
	};
	if (!link_read_header(settings->image_fd, &header) ||
	    !take_share(local, settings->state, header.needs_root)) {
		free(local);
		return NULL;
	}
	if (enter(&local->link)) {
		loaded = load(local, settings->image_fd);
		leave(&local->link);
	}
	if (!loaded)
		close_local(&local->link);
	return loaded ? &local->link : NULL;
}
