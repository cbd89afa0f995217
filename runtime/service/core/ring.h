/* OS calls through shared pages, on a dedicated core. Only os.c uses this. */
#ifndef SERVICE_RING_H
#define SERVICE_RING_H

#include "core/base.h"

/* Maps the ring, if the broker offers one. Returns whether it did. */
bool ring_begin(void);

/* As `call_out`, but the bytes that come in stay in the ring. */
uint64_t ring_call(const struct mb_descriptor *call);

/* Copies them, once. The call is the same, though its sizes may have shrunk. */
void ring_take_reply(const struct mb_descriptor *call);

#endif
