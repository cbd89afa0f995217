"""A short campaign of hostile requests, and that it would notice a broker that reaches too far."""

import os
import socket
import subprocess
import sys
from collections import Counter
from random import Random

import pytest

from conformance.targets import REPOSITORY
from fuzz.requests import trial
from minibox._abi.oscalls import OS_CALLS

pytestmark = pytest.mark.slow


def test_hostile_requests_get_the_same_and_change_nothing_else():
    outcomes = Counter()
    for seed in range(24):
        trial.trial(Random(seed), outcomes)
    names = {call.name for call in OS_CALLS}
    assert {name for name, _ in outcomes} == names
    assert sum(outcomes[name, "ok"] > 0 for name in names) >= 35
    refusals = {"READ", "WRITE", "LISTEN", "CONNECT", "FORBIDDEN", "ENOSYS"}
    assert {outcome for _, outcome in outcomes} >= refusals


def write(box, ports):
    for rig in box.rigs:
        (rig.top / "home/ro/f").write_text("changed")


def touch(box, ports):
    os.utime(box.rigs[1].top / "home/f", (5, 5))


def send(box, ports):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"stray", (trial.LOCAL, ports[1]))


@pytest.mark.parametrize(
    ("deed", "what"), [(write, "a file"), (touch, "a time"), (send, "a socket")]
)
def test_a_deed_outside_the_grants_is_noticed(monkeypatch, deed, what):
    monkeypatch.setattr(trial, "_play", lambda box, _, ports, __: deed(box, ports))
    with pytest.raises(AssertionError, match=f"{what} that is not granted"):
        trial.trial(Random(0), Counter())


def test_the_command_ends_with_what_it_covered():
    command = [sys.executable, "-m", "fuzz.requests", "--duration", "0.01", "--seed", "1"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("requests: no finding in 900 requests to each broker")
