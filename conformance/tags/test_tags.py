"""The time that a wrong tag takes must not tell how much of it was right."""

import subprocess

import pytest

from conformance.targets import built


def trace(part, wrong_byte):
    command = [built("trace-tags"), part, str(wrong_byte)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


@pytest.mark.parametrize("part", ["monitor", "runtime"])
def test_a_tag_is_refused_by_the_same_instructions_wherever_it_is_wrong(part):
    first, last = trace(part, 0), trace(part, 15)
    assert first == last
    assert (first[0], int(first[1]) > 1000) == ("refused", True)
    assert trace(part, -1)[0] == "accepted"
