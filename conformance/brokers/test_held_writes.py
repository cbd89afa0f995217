"""Many writes in one call."""

import os
import socket

import pytest

from conformance.brokers import relay
from conformance.brokers.samples import held
from minibox._abi.osrecords import HELD_WRITES, NO_OFFSET, HeldWrite

LAYOUT = {"home/rw/a": "", "home/rw/b": "b", "home/rw/fifo": "|", "home/ro": "kept"}


def contents(box, name):
    return box.each(lambda rig: (rig.top / "home" / name).read_bytes())


@pytest.fixture
def box(twins):
    return twins(LAYOUT, write=["rw"], read=["ro"])


def test_they_are_made_in_order(box):
    a, b = box.open("rw/a", os.O_WRONLY), box.open("rw/b", os.O_WRONLY | os.O_APPEND)
    data = held(a, b"12345", 0) + held(b, b"cd", NO_OFFSET) + held(a, b"", 9) + held(a, b"x", 2)
    assert box.call("write", HELD_WRITES, data, 0).result == len(data)
    assert (contents(box, "rw/a"), contents(box, "rw/b")) == (b"12x45", b"bcd")


def test_the_first_error_stops_them(box):
    a, inet = box.open("rw/a", os.O_WRONLY), box.call("socket", socket.AF_INET, 2).result
    others = (box.open("ro"), box.open("rw/fifo", os.O_RDWR), box.open("rw"), inet, 2, 999)
    failing = [(held(handle, b"no", NO_OFFSET), "EBADF") for handle in others]
    failing += [(held(a, b"no", 1 << 63), "EINVAL")]
    for bad, outcome in failing:
        data = held(a, b"yes", 0) + bad + held(a, b"late", 0)
        assert box.call("write", HELD_WRITES, data, 0).outcome == outcome
        assert (contents(box, "rw/a"), contents(box, "ro")) == (b"yes", b"kept")


def test_one_that_is_cut_short_gives_the_reason(box):
    data = held(box.open("rw/a", os.O_WRONLY), b"12", relay.FILE_SIZE_LIMIT - 1)
    assert box.call("write", HELD_WRITES, data, 0).outcome == "EFBIG"


def test_none_reaches_past_the_data(box):
    a = box.open("rw/a", os.O_WRONLY)
    for data in (held(a, b"", 0)[:-1], held(a, b"12", 0)[:-1], HeldWrite(a, (1 << 32) - 1).pack()):
        assert box.call("write", HELD_WRITES, data, 0).outcome == "EINVAL"
    assert contents(box, "rw/a") == b""


@pytest.mark.parametrize("watcher", ["ask", "trace"])
def test_they_are_no_way_around_a_policy_or_a_trace(twins, watcher):
    box = twins(LAYOUT, write=["rw"], **{watcher: True})
    data = held(box.open("rw/a", os.O_WRONLY), b"unseen", 0)
    assert box.call("write", HELD_WRITES, data, 0).outcome == "EBADF"
    assert contents(box, "rw/a") == b""
