#include "options.h"

#include "errors.h"

#include <errno.h>
#include <limits.h>
#include <minibox/monitor.h>
#include <stdlib.h>
#include <string.h>

#define USAGE \
	"usage: minibox-broker (--image FILE | --image-fd N) --memory BYTES [--channel-fd N] " \
	"[--root-fd N] [--anchors-fd N] [--proxy-fd N [--proxy-all]] " \
	"[--ask] [--trace] [--single-writes] [--measure] " \
	"[--unasked BITS] [--debugger] [--dedicated-core] [--attest FILE] [--nonce HEX] " \
	"[--hosts TEXT] [--read|--write|--hide|--freeze PATH]... [--listen|--connect ADDRESS]..."

/* The arena must fit among the RE's addresses. */
#define MOST_MEMORY (MB_RE_END / 2)

static bool is(const char *word, const char *flag)
{
	return strcmp(word, flag) == 0;
}

static const char *take_number(const char *flag, const char *text, uint64_t most, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	if (text[0] < '0' || text[0] > '9' || *end || errno || *number > most)
		return failure("%s %s: not a whole number from 0 to %lu", flag, text, most);
	return NULL;
}

static const char *take_fd(const char *flag, const char *text, int *fd)
{
	uint64_t number;
	const char *problem = take_number(flag, text, INT_MAX, &number);

	*fd = problem ? -1 : (int)number;
	return problem;
}

static const char *take_path(const char *text, struct path_list *list)
{
	const char **paths = reallocarray(list->paths, list->count + 1, sizeof(*paths));

	if (!paths)
		return cannot_start(ENOMEM);
	paths[list->count++] = text;
	list->paths = paths;
	return NULL;
}

static const char *take_nonce(const char *text, struct options *options)
{
	const size_t digits = strspn(text, "0123456789abcdefABCDEF");

	if (text[digits] || digits == 0 || digits % 2 || digits / 2 > MB_NONCE_SIZE)
		return failure("--nonce: it must be 1 to %lu bytes in hex", MB_NONCE_SIZE);
	options->nonce_size = digits / 2;
	memset(options->nonce, 0, sizeof(options->nonce));
	for (size_t at = 0; at < options->nonce_size; at++)
		options->nonce[at] =
			strtoul((char[]){ text[2 * at], text[2 * at + 1], 0 }, NULL, 16);
	return NULL;
}

static const char *take_value(const char *flag, const char *text, struct options *options)
{
	if (is(flag, "--image")) {
		options->image = text;
		return NULL;
	}
	if (is(flag, "--hosts")) {
		options->hosts = text[0] ? text : NULL;
		return NULL;
	}
	if (is(flag, "--attest")) {
		options->attest = text;
		return NULL;
	}
	if (is(flag, "--nonce"))
		return take_nonce(text, options);
	if (is(flag, "--image-fd"))
		return take_fd(flag, text, &options->image_fd);
	if (is(flag, "--channel-fd"))
		return take_fd(flag, text, &options->channel_fd);
	if (is(flag, "--root-fd"))
		return take_fd(flag, text, &options->root_fd);
	if (is(flag, "--anchors-fd"))
		return take_fd(flag, text, &options->anchors_fd);
	if (is(flag, "--proxy-fd"))
		return take_fd(flag, text, &options->proxy_fd);
	if (is(flag, "--memory"))
		return take_number(flag, text, MOST_MEMORY, &options->memory);
	if (is(flag, "--unasked"))
		return take_number(flag, text, UINT64_MAX, &options->unasked);
	if (is(flag, "--read"))
		return take_path(text, &options->read);
	if (is(flag, "--write"))
		return take_path(text, &options->write);
	if (is(flag, "--listen"))
		return take_path(text, &options->listen);
	if (is(flag, "--connect"))
		return take_path(text, &options->connect);
	if (is(flag, "--hide"))
		return take_path(text, &options->hide);
	if (is(flag, "--freeze"))
		return take_path(text, &options->freeze);
	return failure("%s is not an option; %s", flag, USAGE);
}

const char *options_parse(int count, char **words, struct options *options)
{
	const char *problem = NULL;

	*options = (struct options){ .image_fd = -1,
				     .channel_fd = -1,
				     .root_fd = -1,
				     .anchors_fd = -1,
				     .proxy_fd = -1,
				     .memory = UINT64_MAX };
	for (int at = 1; at < count && !problem; at++) {
		const char *flag = words[at];

		if (is(flag, "--ask"))
			options->ask = true;
		else if (is(flag, "--debugger"))
			options->debugger = true;
		else if (is(flag, "--trace"))
			options->trace = true;
		else if (is(flag, "--single-writes"))
			options->single_writes = true;
		else if (is(flag, "--proxy-all"))
			options->proxy_all = true;
		else if (is(flag, "--measure"))
			options->measure = true;
		else if (is(flag, "--dedicated-core"))
			options->dedicated_core = true;
		else if (++at < count)
			problem = take_value(flag, words[at], options);
		else
			problem = failure("%s lacks a value or is not an option; %s", flag, USAGE);
	}
	if (problem)
		return problem;
	if ((options->image != NULL) == (options->image_fd >= 0) || options->memory == UINT64_MAX)
		return USAGE;
	if ((options->ask || options->trace) && options->channel_fd < 0)
		return "--ask and --trace need --channel-fd";
	if (options->proxy_all && options->proxy_fd < 0)
		return "--proxy-all needs --proxy-fd";
	if ((options->attest != NULL) != (options->nonce_size && options->channel_fd < 0))
		return "--attest and --nonce go together, unless the evidence goes to --channel-fd";
	return NULL;
}
