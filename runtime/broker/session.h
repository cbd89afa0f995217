/* Serving OS calls, with no word of how they arrive. One process holds one session. */
#ifndef BROKER_SESSION_H
#define BROKER_SESSION_H

#include "image.h"
#include "options.h"

#include <minibox/osrecords.h>

/* Call it before anything is opened, while a closed standard stream can still be told. */
void session_take_streams(const struct options *options);

/* Takes over the umask and the limits, and opens the grants. */
const char *session_open(const struct options *options, const struct image *image);

const struct image *session_image(void);

/* What the program inherits. */
const struct mb_start *session_start(void);

/* Turns the request in the buffer into its reply. The buffer is aligned to 8. */
void session_serve(const struct options *options, uint8_t *buffer, size_t size);
bool session_has_debugger(void);

#endif
