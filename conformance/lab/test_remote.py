"""The remote targets, against the host's agent behind a script that talks as the lab image does."""

import contextlib
import os
import select
import signal
import socket
import subprocess

import pytest

from conformance import remote
from conformance.lab.commands import conform
from conformance.lab.machines import Line, terminal
from conformance.link import TargetError
from conformance.scenarios import every_scenario
from conformance.session import Mismatch, play
from conformance.target import Unavailable
from conformance.targets import built, entry_of, open_target

SCENARIO = next(iter(every_scenario().values()))
BOOT = r"""
printf '\033[2Jfirmware\377\000 noise\r\n'
until [ "$word" = agent ]; do
    printf 'minibox-lab: type agent or shell\r\n'
    read -r -t 0.1 word _
done
while printf 'minibox-lab: agent ready\r\n'; do sleep 0.1; done &
exec "$0"
"""


@contextlib.contextmanager
def machine(script=BOOT):
    """Yield its line, and the process that becomes the agent."""
    with terminal() as (master, slave):
        command = ["bash", "-c", script, built("agent-host")]
        with subprocess.Popen(command, stdin=slave, stdout=slave, process_group=0) as process:
            try:
                yield Line(master), process, slave
            finally:
                os.killpg(process.pid, signal.SIGKILL)


def test_one_boot_serves_a_port_and_then_a_console_server():
    with machine() as (line, _, _):
        for reach in (line.serial, line.tcp):
            with reach() as name, open_target(name) as target:
                assert play(target, SCENARIO).steps
                assert target.description.startswith(f"{name}\n")


def test_a_hang_is_told_with_the_step_and_the_console(monkeypatch):
    with machine() as (line, agent, port), line.serial() as name, open_target(name) as target:
        monkeypatch.setattr(remote, "ANSWER_SECONDS", 2)
        ask = target.link.ask

        def ask_until_it_hangs(payload):
            if target.link.requests == 4:
                agent.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, agent.pid, os.WSTOPPED)
                os.write(port, b"watchdog: \x1b[31mCPU 1 is stuck\r\n")
            return ask(payload)

        monkeypatch.setattr(target.link, "ask", ask_until_it_hangs)
        with pytest.raises(Mismatch, match=r"step \d+") as caught:
            play(target, SCENARIO)
    told = str(caught.value)
    assert "did not answer" in told
    assert r"watchdog: \x1b[31mCPU 1 is stuck" in told
    assert "agent ready" not in told


def test_firmware_gets_no_byte_and_silence_is_reported(monkeypatch):
    monkeypatch.setattr(remote, "BOOT_SECONDS", 1)
    with terminal() as (master, slave):
        with pytest.raises(TargetError, match="no machine announced itself within 1 s"):
            open_target(f"serial:{os.ttyname(slave)}").__enter__()
        assert select.select([master], [], [], 0)[0] == []


def test_a_hypervisor_that_gives_up_is_quoted():
    script = r"while printf 'minibox: stopped: no EPT\r\n'; do sleep 0.1; done"
    stopped = pytest.raises(TargetError, match=r"has stopped(?s:.*)stopped: no EPT")
    with machine(script) as (line, _, _), line.tcp() as name, stopped:
        open_target(name).__enter__()


def test_a_port_serves_one_run_at_a_time():
    with machine() as (line, _, _), line.serial() as name, open_target(name):
        with pytest.raises(Unavailable, match="is in use"):
            open_target(name).__enter__()
        assert entry_of(name).workers == 1


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("serial:", "neither serial:DEVICE nor"),
        ("serial:{folder}/absent", "No such file"),
        ("serial:{folder}/plain", "not a serial port"),
        ("tcp:127.0.0.1", "not HOST:PORT"),
        ("tcp:127.0.0.1:65536", "not HOST:PORT"),
        ("tcp:127.0.0.1:{port}", "Connection refused"),
    ],
)
def test_a_bad_name_is_explained(tmp_path, name, words):
    (tmp_path / "plain").touch()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match=words):
            open_target(name.format(folder=tmp_path, port=deaf.getsockname()[1])).__enter__()


@pytest.mark.slow
def test_two_machines_share_a_run():
    with (
        machine() as (one, _, _),
        machine() as (other, _, _),
        one.serial() as first,
        other.tcp() as second,
    ):
        _, page = conform(f"{first},{second}", only="seal")
    assert f"</b>: {first}<br>" in page
    assert f"</b>: {second}<br>" in page
