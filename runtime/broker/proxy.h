/*
 * A guest has no network, so the host holds its sockets, as <minibox/proxy.h> describes. The host
 * applies the grants itself, and the broker trusts it. A proxy that breaks ends the run.
 *
 * In a transaction the proxy holds every handle, and the program knows them by the proxy's numbers.
 */
#ifndef BROKER_PROXY_H
#define BROKER_PROXY_H

#include "calls.h"

/* The descriptor is -1 if the broker holds its own sockets. */
void proxy_open(int fd, bool holds_all);
int proxy_fd(void);
bool proxy_holds_all(void);

/* Has the host serve a call just as the program made it. */
int64_t proxy_pass(const struct mb_call_record *record, const struct call *call);

/* Has the host serve a call that makes a socket, or whose handle is one. */
int64_t proxy_serve(const struct mb_call_record *record, const struct call *call);

/* The items have the host's handles. Its reply makes proxy_fd() readable. */
void proxy_begin_wait(const struct mb_wait_item *items, size_t count, uint64_t nanoseconds);
/* Takes the reply, after asking for it if it has not come. */
int64_t proxy_end_wait(struct mb_wait_item *items, size_t count, bool has_come);

#endif
