/* Loading and closing a module. */
#include "machine.h"
#include "module.h"
#include "module/message.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define LEAST_MEMORY (1 << 20)

static bool is(const char *word, const char *name)
{
	return strcmp(word, name) == 0;
}

static const char *check_options(const struct minibox_options *options)
{
	static const char *const backends[] = { "auto", "native", "kvm", "model",
						"qemu", "svm",	  "vmx" };

	if (options->memory < LEAST_MEMORY || options->memory > MB_MODULE_MEMORY_LIMIT)
		return failure("memory: %zu is not from 1M to 1G", options->memory);
	if (!(options->timeout > 0))
		return failure("timeout: %g is not a number of seconds above 0", options->timeout);
	if (options->state && !options->state[0])
		return failure("state: the path is empty");
	for (size_t at = 0; at < sizeof(backends) / sizeof(backends[0]); at++) {
		if (is(options->backend, backends[at]))
			return NULL;
	}
	return failure("unknown backend '%s'; choose from auto, native, kvm, model, qemu, svm, vmx",
		       options->backend);
}

/* The monitor translates the whole buffer at each entry, so it is no larger than it must be. */
static uint32_t buffer_pages(const struct minibox_interface *interface)
{
	size_t size = 0;

	for (unsigned at = 0; at < interface->entry_count + interface->host_count; at++) {
		const struct minibox_function *function = &interface->functions[at];

		size = MAX(size, reply_offset(message_room(function, MINIBOX_REQUEST, NULL)) +
					 message_room(function, MINIBOX_REPLY, NULL));
	}
	return howmany(size, MB_PAGE_SIZE);
}

/* Where a hypervisor protects modules, `auto` never settles for less. */
static struct link *open_link(struct link_settings settings)
{
	const bool any = is(settings.backend, "auto");

	if (is(settings.backend, "native") || (any && machine_native_expected()))
		return link_open_local(&machine_native, &settings);
	if (any || is(settings.backend, "kvm")) {
		struct link *link = link_open_local(&machine_kvm, &settings);

		if (link || !any)
			return link;
		settings.backend = "model";
	}
	return link_open_remote(&settings);
}

static struct link *open_file(const char *path, const struct minibox_interface *interface,
			      const struct minibox_options *options)
{
	const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct mb_module_header header;
	struct link *link = NULL;

	if (fd < 0) {
		failure("%s: %s", path, strerror(errno));
		return NULL;
	}
	if (!link_read_header(fd, &header))
		failure("%s: %s", path, minibox_error());
	else if (memcmp(header.declaration_digest, interface->digest, MB_DIGEST_SIZE) != 0)
		failure("%s: the module and this host were built from different declarations",
			path);
	else
		link = open_link((struct link_settings){ options->backend, options->state, fd,
							 buffer_pages(interface),
							 options->memory });
	close(fd);
	return link;
}

static void release(struct minibox_module *module)
{
	free((void *)module->host.functions);
	free(module->rooms);
	free(module);
}

static struct minibox_module *allocate(const struct minibox_host *host)
{
	const struct minibox_interface *interface = host->interface;
	struct minibox_module *module = calloc(1, sizeof(*module));
	size_t rooms_size = 0;

	if (!module)
		return NULL;
	for (unsigned at = 0; at < interface->host_count; at++)
		rooms_size =
			MAX(rooms_size,
			    message_rooms_size(&interface->functions[interface->entry_count + at]));
	module->rooms = malloc(rooms_size + 1);
	module->host = *host;
	module->host.functions = calloc(1, host->functions_size + 1);
	if (!module->rooms || !module->host.functions) {
		release(module);
		return NULL;
	}
	if (host->functions)
		memcpy((void *)module->host.functions, host->functions, host->functions_size);
	return module;
}

struct minibox_module *minibox_gates_load(const char *path, const struct minibox_host *host,
					  const struct minibox_options *options)
{
	struct minibox_options chosen = options ? *options : (struct minibox_options){ 0 };
	struct minibox_module *module;

	chosen.backend = chosen.backend ?: "auto";
	chosen.memory = chosen.memory ?: MB_MODULE_MEMORY_DEFAULT;
	chosen.timeout = chosen.timeout == 0 ? MB_MODULE_SECONDS_DEFAULT : chosen.timeout;
	if (check_options(&chosen))
		return NULL;
	module = allocate(host);
	if (!module) {
		cannot_start(ENOMEM);
		return NULL;
	}
	module->link = open_file(path ?: "", host->interface, &chosen);
	if (!module->link) {
		release(module);
		return NULL;
	}
	module->timeout = chosen.timeout;
	module->forks = link_forks();
	module->lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
	for (size_t at = 0; at < MB_DIGEST_SIZE; at++)
		sprintf(module->identity + 2 * at, "%02x", module->link->identity[at]);
	return module;
}

const char *minibox_identity(const struct minibox_module *module)
{
	return module->identity;
}

enum minibox_status minibox_close(struct minibox_module *module)
{
	/* After a fork the module is still the parent's, which may even have been in a call. */
	if (!module || module->forks != link_forks())
		return MINIBOX_OK;
	if (pthread_mutex_lock(&module->lock)) {
		failure("a host function cannot close the module that called it");
		return MINIBOX_REFUSED;
	}
	if (module->link)
		module->link->close(module->link);
	pthread_mutex_unlock(&module->lock);
	release(module);
	return MINIBOX_OK;
}
