"""Which `syscall` instructions are found fit to become jumps."""

import hashlib
from importlib import metadata

import pytest

from minibox import _memo
from minibox._image._direct import versions
from minibox._image._sites import Site, sites

LEAD = "89c0" * 200
"""Ends at 400, which is a multiple of 16."""
MOVE, SYSCALL, RET, XOR = "b827000000", "0f05", "c3", "31c0"
PADDING = "662e0f1f840000000000" + "90"


def found(*parts, lead=LEAD):
    return sites(bytes.fromhex(lead + "".join(parts) + "89c0" * 200))


def test_a_move_to_eax_becomes_the_jump():
    assert found(MOVE, SYSCALL) == [Site(405, 400, False)]


def test_else_padding_does_and_serves_one_site():
    assert found(XOR, SYSCALL, RET, PADDING, XOR, SYSCALL) == [Site(402, 405, True)]


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param(["41" + MOVE, SYSCALL], id="a move to r8d"),
        pytest.param(["48b9", MOVE, SYSCALL, "00"], id="bytes of a constant"),
        pytest.param(["b80f000000", SYSCALL], id="a return from a handler"),
        pytest.param(["48c7c00f000000", SYSCALL, RET, "660f1f440000"], id="as libraries have it"),
        pytest.param([XOR, SYSCALL, "90", PADDING], id="padding that is run through"),
        pytest.param([XOR, SYSCALL, RET, PADDING, "ebf3"], id="padding that is jumped to"),
        pytest.param([XOR, SYSCALL, RET, PADDING, LEAD, "e960feffff"], id="and from afar"),
        pytest.param([XOR, SYSCALL, "89c0" * 4, RET, "0f1f00"], id="too little padding"),
        pytest.param([XOR, SYSCALL, "89c0" * 64, RET, PADDING], id="padding out of reach"),
    ],
)
def test_a_site_is_left_alone(parts):
    assert found(*parts) == []


def test_so_is_one_that_straddles_two_pages():
    assert found(MOVE, SYSCALL, lead="89c0" * 2047) == []


def test_and_one_whose_bytes_can_be_read_in_two_ways():
    # From an odd offset these are `mov $0xb0, %al` too, and the last takes the move's first byte.
    assert found(MOVE, SYSCALL, lead="b0b0" * 200) == []


def test_what_the_cache_holds_changes_only_with_its_format():
    code = bytes.fromhex(LEAD + XOR + SYSCALL + RET + PADDING + MOVE + SYSCALL).ljust(4096, b"\x90")
    (version,) = versions(code)
    digest = hashlib.sha256(b"".join((*version.edits, version.stubs, *version.leaves))).hexdigest()
    assert (_memo._FORMAT, metadata.version("capstone"), digest[:16]) == (
        2,
        "5.0.9",
        "84a694a8d38798af",
    )
