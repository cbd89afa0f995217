/* What the runtime serves inside, mixed with waits on what the OS serves. */
#include "canary.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>

#define PROCESS_ID 1000
#define SECOND 1000000000L
#define NAP 200000L
#define UNASKED (POLLERR | POLLHUP | POLLNVAL)

static int counter, ends[2];
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static pthread_t waiter;
static bool has_waiter;
static volatile bool released;

static void *await_release(void *unused)
{
	pthread_mutex_lock(&held);
	CHECK(released);
	return unused;
}

void inside_begin(void)
{
	sigset_t all, before;

	counter = descriptor_made(SYS(eventfd2, INT(0), INT(EFD_NONBLOCK)));
	CHECK(SYS(pipe2, ends, INT(O_NONBLOCK)) == 0);
	descriptor_made(ends[0]);
	descriptor_made(ends[1]);
	pthread_mutex_lock(&held);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	has_waiter = pthread_create(&waiter, NULL, await_release, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void inside_end(void)
{
	released = true;
	pthread_mutex_unlock(&held);
	CHECK(!has_waiter || pthread_join(waiter, NULL) == 0);
}

static long monotonic(void)
{
	static long last;
	struct timespec time;

	CHECK(SYS(clock_gettime, INT(CLOCK_MONOTONIC), &time) == 0);
	CHECK(time.tv_sec * SECOND + time.tv_nsec >= last);
	return last = time.tv_sec * SECOND + time.tv_nsec;
}

static void do_time(void)
{
	struct timespec *date = NEW(struct timespec);
	const long before = monotonic();

	CHECK(SYS(clock_gettime, INT(CLOCK_REALTIME), date) == 0);
	CHECK(date->tv_sec >= 0 && date->tv_nsec >= 0 && date->tv_nsec < SECOND);
	*date = (struct timespec){ 0, NAP };
	CHECK(SYS(nanosleep, date, NULL) == -EINTR || monotonic() >= before + NAP);
}

static void do_process(void)
{
	gid_t *groups = guarded(64 * sizeof(gid_t));
	const long count = SYS(getgroups, INT(64), groups);

	CHECK(count >= 0 && count <= 64);
	allow(groups, count * (long)sizeof(gid_t));
	CHECK(SYS(getpid, M_) == PROCESS_ID);
	CHECK(SYS(fork, M_) == -ENOSYS);
}

/* This leaves the marker in the runtime's own buffers. */
static void do_pipe(void)
{
	const long size = 1 + below(20000);
	char *bytes = guarded(size);
	struct iovec halves[] = { { bytes, size / 2 }, { bytes, size - size / 2 } };

	CHECK(SYS(writev, INT(ends[1]), halves, 2) == size);
	CHECK(SYS(read, INT(ends[0]), bytes, size) == size);
}

static void do_poll(void)
{
	struct pollfd *items = allowed(4 * sizeof(*items));
	const int fds[] = { counter, ends[0], below(2) ? some_file() : STDIN_FILENO,
			    some_socket() };
	long ready = 0;

	for (int i = 0; i < 4; i++) {
		items[i].fd = fds[i];
		items[i].events = (short)(i < 2 ? POLLIN : ONE_OF(POLLIN, POLLOUT, POLLPRI, 0));
	}

	const long count = SYS(ppoll, items, 4, (&(struct timespec){ 0, NAP }), NULL, 8);

	for (int i = 0; i < 4 && count >= 0; i++) {
		CHECK(items[i].fd == fds[i] && !(items[i].revents & ~(items[i].events | UNASKED)));
		CHECK(i >= 2 || !items[i].revents);
		ready += items[i].revents != 0;
	}
	CHECK(count < 0 || count == ready);
	CHECK(SYS(read, INT(counter), guarded(8), 8) == -EAGAIN);
}

static void do_epoll(void)
{
	int set = descriptor_made(SYS(epoll_create1, INT(0)));
	const uint32_t wanted = ONE_OF(EPOLLIN, EPOLLOUT, EPOLLIN | EPOLLOUT | EPOLLET);
	struct epoll_event *events = guarded(2 * sizeof(*events));

	SYS(epoll_ctl, INT(set), INT(EPOLL_CTL_ADD), INT(counter),
	    (&(struct epoll_event){ EPOLLIN, { .u64 = 0 } }));
	SYS(epoll_ctl, INT(set), INT(EPOLL_CTL_ADD), INT(some_socket()),
	    (&(struct epoll_event){ wanted, { .u64 = MARKER_WORD } }));

	const long count = SYS(epoll_wait, INT(set), events, INT(2), INT(0));

	CHECK(count <= 1);
	CHECK(count < 1 ||
	      (events->data.u64 == MARKER_WORD && !(events->events & ~(wanted | UNASKED))));
	allow(events, count * (long)sizeof(*events));
	descriptor_close(&set);
}

const struct action inside_actions[] = {
	{ do_time, 1 }, { do_process, 1 }, { do_pipe, 2 },
	{ do_poll, 4 }, { do_epoll, 2 },   { NULL, 0 },
};
