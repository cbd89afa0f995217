/* Why a module has ended, in words. */
#ifndef HOST_ENDINGS_H
#define HOST_ENDINGS_H

#include "link.h"

#include <minibox_gates.h>

/* For an answer after which the module cannot go on. Returns a line as failure() does. */
const char *endings_explain(const struct minibox_interface *interface,
			    const struct mb_link_answer *answer);

#endif
