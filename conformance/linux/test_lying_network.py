"""`replies`, for sockets, readiness and outside signals."""

import errno
import select
import signal
import socket
from dataclasses import replace

import pytest

import minibox
from conformance.linux.test_lying_os import CONTENTS, ERRNO, RESULT, contents, liar, result
from minibox._abi.osrecords import WaitItem
from minibox._abi.sockets import Address, Received
from minibox._broker import Linux

PRELUDE = """
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>
"""
ECHO = """int main(void) {
    struct sockaddr_in own = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    char text[8];
    bind(listener, (void *)&own, sizeof own);
    listen(listener, 1);
    getsockname(listener, (void *)&own, &(socklen_t){ sizeof own });
    connect(client, (void *)&own, sizeof own);
    write(client, "ping", 4);
    poll(&(struct pollfd){ listener, POLLIN }, 1, -1);
    return read(accept(listener, NULL, NULL), text, sizeof text) != 4;
}"""
LONG_NAME = Address(socket.AF_INET, size=109)


def item(**changes):
    def lie(reply):
        if items := reply.view("items"):
            items[: WaitItem.SIZE] = replace(WaitItem.unpack(items), **changes).pack()

    return lie


LIES = {
    "a socket that is standard output": ("socket", result(1), RESULT),
    "a connection that is the listener": ("accept", result(4), RESULT),
    "more sent than given": ("send", result(5), RESULT),
    "more received than asked": ("receive", result(9), RESULT),
    "an interrupted connection": ("connect", result(-errno.EINTR), ERRNO),
    "a pending error of a file's": ("socket_control", result(-errno.EISDIR), ERRNO),
    "a name that is too long": ("accept", contents("peer", LONG_NAME.pack()), CONTENTS),
    "a peer of another family": ("accept", contents("peer", Address(1).pack()), CONTENTS),
    "a wide port": ("socket_control", contents("name", Address(2, 1 << 16).pack()), CONTENTS),
    "a long source": ("receive", contents("received", Received(LONG_NAME, 4).pack()), CONTENTS),
    "a message smaller than its part": (
        "receive",
        contents("received", Received().pack()),
        CONTENTS,
    ),
    "another handle to wait for": ("wait", item(handle=0), CONTENTS),
    "other events to wait for": ("wait", item(events=select.POLLOUT), CONTENTS),
    "an event that nobody waits for": (
        "wait",
        item(ready=select.POLLIN | select.POLLOUT),
        CONTENTS,
    ),
    "a fault as a hint": ("wait", result(1 << signal.SIGSEGV - 1), RESULT),
    "an alarm as a hint": ("wait", result(1 << signal.SIGALRM - 1), RESULT),
}


@pytest.fixture
def box(compiled):
    def run(source, **lies):
        options = {"listen": "127.0.0.1:0", "connect": "127.0.0.1:*", "timeout": 120}
        command = [compiled(PRELUDE + source)]
        return minibox.run(command, stdin=b"", capture_output=True, os=liar(**lies), **options)

    return run


def test_the_truth_passes(box):
    assert box(ECHO).status == 0


@pytest.mark.parametrize("lie", LIES)
def test_a_reply_outside_its_contract_stops_the_box(box, lie):
    call, rewrite, breach = LIES[lie]
    done = box(ECHO, **{call: rewrite})
    assert done.status == 122
    assert f"it answered `{call}` with {breach}" in done.messages[0]


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_a_stream_has_no_larger_message(box, family):
    source = """int main(void) {
        char text[8];
        struct msghdr message = { .msg_iov = &(struct iovec){ text, 8 }, .msg_iovlen = 1 };
        long count = recvmsg(socket(FAMILY, SOCK_STREAM, 0), &message, MSG_TRUNC);
        printf("%ld %d", count, message.msg_flags);
    }"""

    def huge(reply):
        reply.result = 8
        reply.view("received")[:] = Received(whole_size=1 << 30).pack()

    assert box(source.replace("FAMILY", family), receive=huge).stdout == b"8 0"


def test_false_readiness_changes_nothing_inside(compiled):
    """The OS calls everything ready at once, while threads wait on what the runtime serves."""
    source = """
    static void *take(void *fd) { eventfd_t n = 0; eventfd_read((long)fd, &n); return (void *)n; }
    int main(void) {
        int counter = eventfd(0, 0), timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
        int set = epoll_create1(0), ends[2], quiet = socket(AF_INET, SOCK_DGRAM, 0), strays = 0;
        struct epoll_event events[4];
        pthread_t taker;
        void *taken;
        pipe2(ends, O_NONBLOCK);
        timerfd_settime(timer, 0, &(struct itimerspec){ .it_value = { 1000 } }, NULL);
        int fds[] = { counter, timer, ends[0], quiet };
        for (int i = 0; i < 4; i++)
            epoll_ctl(set, EPOLL_CTL_ADD, fds[i], &(struct epoll_event){ EPOLLIN, { .fd = i } });
        pthread_create(&taker, NULL, take, (void *)(long)counter);
        for (int round = 0; round < 50; round++)
            strays += epoll_wait(set, events, 4, -1) != 1 || events[0].data.fd != 3;
        printf("%d %ld %ld ", strays, read(timer, events, 8), read(ends[0], events, 8));
        eventfd_write(counter, 7);
        pthread_join(taker, &taken);
        printf("%ld", (long)taken);
    }"""

    class Eager(Linux):
        def poll(self, watched, nanoseconds):
            return [events & select.POLLIN for _, events in watched[:-1]] + [0]

    done = minibox.run([compiled(PRELUDE + source)], capture_output=True, os=Eager(), timeout=120)
    assert (done.status, done.stdout) == (0, b"0 -1 -1 7")
