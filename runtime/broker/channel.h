/* The broker's end of the channel to the launcher. With no launcher, messages go to alone.c. */
#ifndef BROKER_CHANNEL_H
#define BROKER_CHANNEL_H

#include <minibox/channel.h>
#include <minibox/debugger.h>

/* The descriptor is -1 if there is no launcher. */
void channel_open(int fd);
int channel_fd(void);

void channel_send(enum mb_message_kind kind, const void *body, size_t size);

/* Whether the policy allows a call. Anything but a plain yes or no also ends the run. */
bool channel_ask(const void *question, size_t size);

/* Passes on what a stopped program says, and waits for the debugger. */
bool channel_await_order(const void *answer, size_t size, struct mb_debug_order *order);

/* Notes the signals that have come. The launcher says nothing else unasked. */
void channel_check(void);
/* A program that keeps calling is never preempted, so the channel is also checked this often. */
#define CALLS_PER_CHECK 256

bool channel_has_signals(void);
/* Returns the signals that the program has yet to take, and tells the launcher that it has. */
uint64_t channel_take_signals(void);

/* Ends the run from within a call. */
void channel_fail(const char *line);

/* Whether the run is over for the launcher. Nothing is sent from then on. */
bool channel_is_dismissed(void);

#endif
