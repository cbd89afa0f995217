/*
 * One call of an entry point, with the SuperCalls that it makes.
 *
 * The module is no more trusted here than the host is there: all that it sends is held to the
 * declaration before a host function or the caller sees it.
 */
#include "endings.h"
#include "module.h"
#include "module/message.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define FORKED "the module belongs to the process that loaded it, and this one was forked from that"

/* The coarse clock costs no system call on any machine, and its errors cancel out. */
static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * 1000000000UL + now.tv_nsec;
}

static const char *breach(const struct minibox_function *function,
			  const struct minibox_value *invalid)
{
	return failure("the module broke the declaration of %s: %s is outside its limits",
		       function->name, invalid->name);
}

/*
 * These return NULL, or why the module must end. This one turns the call in the buffer into its
 * reply, and says how many bytes that has.
 */
static const char *serve(struct minibox_module *module, uint64_t *size)
{
	const struct minibox_host *host = &module->host;
	struct mb_call_record *record = (struct mb_call_record *)module->link->buffer;
	const size_t request_size = record->parameters[0].size;
	struct minibox_slot slots[MINIBOX_SLOTS];
	size_t reply_size;

	if (record->number > host->interface->host_count)
		return "the module called a host function that is not declared";
	const unsigned number = host->interface->entry_count + record->number - 1;
	const struct minibox_function *function = &host->interface->functions[number];

	if (request_size > message_room(function, MINIBOX_REQUEST, NULL))
		return failure("the module broke the declaration of %s", function->name);
	message_furnish(function, slots, module->rooms);
	const struct minibox_value *invalid = message_unpack(
		function, MINIBOX_REQUEST, (uint8_t *)(record + 1), request_size, slots);

	if (invalid)
		return breach(function, invalid);
	const bool served = host->serve(number, slots, host->functions, host->context) == 0;

	if (module->forks != link_forks())
		return FORKED;
	record->result = !served ||
			 message_pack(function, MINIBOX_REPLY, slots,
				      (uint8_t *)record + reply_offset(request_size), &reply_size);
	if (!record->result)
		*size = reply_offset(request_size) + reply_size;
	return NULL;
}

static const char *give_memory(struct link *link)
{
	const struct mb_call_record *record = (struct mb_call_record *)link->buffer;
	const struct mb_link_request request = { .action = MB_LINK_ACTION_GIVE,
						 .argument = record->parameters[0].value };
	struct mb_link_answer answer;

	return link->ask(link, &request, &answer) ? NULL : minibox_error();
}

/* Leaves the answer in which the module finished. */
static const char *run(struct minibox_module *module, struct mb_link_request request,
		       struct mb_link_answer *answer)
{
	struct link *link = module->link;
	const struct mb_call_record *record = (struct mb_call_record *)link->buffer;
	const char *problem = NULL;

	for (uint64_t spent_ns = 0; !problem;) {
		const uint64_t started_ns = now_ns();

		if (!link->ask(link, &request, answer))
			return minibox_error();
		if (answer->stop == MB_STOP_FINISHED)
			return NULL;
		if (answer->stop != MB_STOP_CALLED && answer->stop != MB_STOP_PREEMPTED)
			return endings_explain(module->host.interface, answer);
		spent_ns += now_ns() - started_ns;
		if (spent_ns && (double)spent_ns > module->timeout * 1e9)
			return failure("the module timed out after %g s", module->timeout);

		if (answer->stop == MB_STOP_PREEMPTED) {
			request = (struct mb_link_request){ .action = MB_LINK_ACTION_RESUME };
			continue;
		}
		request = (struct mb_link_request){ .action = MB_LINK_ACTION_REPLY,
						    .size = sizeof(*record) };
		problem = record->number == MB_MODULE_MEMORY_CALL ? give_memory(link)
								  : serve(module, &request.size);
	}
	return problem;
}

static enum minibox_status call(struct minibox_module *module, unsigned entry,
				struct minibox_slot *slots)
{
	const struct minibox_function *function = &module->host.interface->functions[entry];
	struct mb_link_request request = { .action = MB_LINK_ACTION_START, .argument = entry };
	struct link *link = module->link;
	struct mb_link_answer answer;
	const struct minibox_value *invalid =
		message_pack(function, MINIBOX_REQUEST, slots, link->buffer, &request.size);

	if (invalid)
		failure("%s: %s is NULL or outside its limits", function->name, invalid->name);
	if (invalid || !link->enter(link))
		return MINIBOX_REFUSED;
	const char *problem = run(module, request, &answer);

	if (module->forks != link_forks()) {
		failure(FORKED);
		return MINIBOX_REFUSED;
	}
	link->leave(link);
	if (!problem)
		invalid = message_unpack(function, MINIBOX_REPLY, link->buffer, answer.size, slots);
	if (!problem && !invalid)
		return MINIBOX_OK;
	snprintf(module->ending, sizeof(module->ending), "%s: %s", function->name,
		 problem ?: breach(function, invalid));
	link->close(link);
	module->link = NULL;
	failure("%s", module->ending);
	return MINIBOX_ENDED;
}

static const char *check_caller(const struct minibox_module *module,
				const struct minibox_interface *interface)
{
	if (!module)
		return "the module is NULL";
	if (module->forks != link_forks())
		return FORKED;
	if (memcmp(interface->digest, module->host.interface->digest, MB_DIGEST_SIZE) != 0)
		return "this entry point is another module's";
	return NULL;
}

int minibox_gates_call(struct minibox_module *module, const struct minibox_interface *interface,
		       unsigned entry, struct minibox_slot *slots)
{
	const char *problem = check_caller(module, interface);
	enum minibox_status status = MINIBOX_ENDED;

	if (!problem && pthread_mutex_lock(&module->lock))
		problem = "a host function cannot call the module that called it";
	if (problem) {
		failure("%s: %s", interface->functions[entry].name, problem);
		return MINIBOX_REFUSED;
	}
	if (module->link)
		status = call(module, entry, slots);
	else
		failure("the module has ended, in %s", module->ending);
	pthread_mutex_unlock(&module->lock);
	return status;
}
