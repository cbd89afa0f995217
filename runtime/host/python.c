/* Local links for the Python host, which loads these functions by ctypes. */
#include "machine.h"

#include <string.h>

bool minibox_link_native_expected(void)
{
	return machine_native_expected();
}

struct link *minibox_link_open(const char *backend, const char *state, int image_fd,
			       uint32_t buffer_pages, uint64_t memory, uint8_t *identity)
{
	const struct link_settings settings = { backend, state, image_fd, buffer_pages, memory };
	struct link *link =
		link_open_local(strcmp(backend, "kvm") ? &machine_native : &machine_kvm, &settings);

	if (link)
		memcpy(identity, link->identity, sizeof(link->identity));
	return link;
}

uint8_t *minibox_link_buffer(const struct link *link)
{
	return link->buffer;
}

bool minibox_link_ask(struct link *link, const struct mb_link_request *request,
		      struct mb_link_answer *answer)
{
	if (!link->enter(link))
		return false;
	const bool answered = link->ask(link, request, answer);

	link->leave(link);
	return answered;
}

void minibox_link_close(struct link *link)
{
	link->close(link);
}
