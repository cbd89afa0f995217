/*
 * What a host of modules can use, besides the header that is generated for each.
 *
 *   cc -I "$(minibox sdk)" host.c -L "$(minibox sdk)" -lminibox
 *
 * Any thread may call a module, one at a time: the others wait. A module belongs to the process
 * that loaded it. On `kvm` the library takes the signal SIGRTMAX during a call.
 */
#ifndef MINIBOX_HOST_H
#define MINIBOX_HOST_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct minibox_module;

/* Zero or NULL stands for the default. */
struct minibox_options {
	/* auto (the default), native, kvm, model, qemu, svm or vmx. */
	const char *backend;
	/* The folder of the platform's keys, as for --state. */
	const char *state;
	/* The bytes that the module may hold: from 1 MiB to 1 GiB, and 64 MiB by default. */
	size_t memory;
	/* The seconds that it may run in one call, host functions aside: 60 by default. */
	double timeout;
};

/* What an entry point's gate returns. */
enum minibox_status {
	MINIBOX_OK = 0,
	/* The call was not made, and the module is as it was. */
	MINIBOX_REFUSED = -1,
	/* The module has ended, and its state is gone. Every later call gives this too. */
	MINIBOX_ENDED = -2
};

/* One line on this thread's last failure. It lasts until the thread next uses the library. */
const char *minibox_error(void);

/* The identity that the monitor measured, in hex. It lasts until the module is closed. */
const char *minibox_identity(const struct minibox_module *module);

/*
 * Destroys a module, unless it is NULL. No other thread may be using it. From one of the module's
 * own host functions this is refused.
 */
enum minibox_status minibox_close(struct minibox_module *module);

#ifdef __cplusplus
}
#endif

#endif
