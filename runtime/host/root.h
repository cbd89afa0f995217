/* The platform's root secret in a state folder, as the launcher keeps it. */
#ifndef HOST_ROOT_H
#define HOST_ROOT_H

#include <minibox/utpm.h>

/* Makes it on first use. `state` is NULL for the default. Returns NULL, or why there is none. */
const char *root_read(const char *state, uint8_t root[MB_ROOT_SIZE]);

#endif
