/* The monitor under this Linux, by the broker's own transport. */
#include "guest/keeper.h"
#include "machine.h"

#include <stdlib.h>
#include <unistd.h>

bool machine_native_expected(void)
{
	return getenv(KEEPER_VARIABLE) || access(KEEPER_SOCKET, F_OK) == 0;
}

/* The keeper takes a connection only once, so the transport stays open for the next module. */
static const char *attach(struct machine *machine, const char *state, bool needs_root)
{
	static bool is_open;
	static unsigned forks;
	const struct transport_request request = { .anchors_fd = -1, .arena_pages = ARENA_PAGES };
	const char *problem;

	/* The root secret is the hypervisor's. */
	(void)state;
	(void)needs_root;
	if (is_open && forks == link_forks())
		return NULL;
	if (is_open)
		transport_close();
	machine->users = 0;
	problem = transport_open(&request, &machine->transport);
	is_open = !problem;
	forks = link_forks();
	return problem;
}

struct machine machine_native = {
	.attach = attach,
	.hypercall = mb_hypercall,
	.pin = transport_pin,
	.unpin = transport_unpin,
};
