"""Programs on a dedicated core: they behave as with time-sharing, and waste no CPU."""

import dataclasses
import json
import os
import signal
import time
from pathlib import Path

import pytest

import minibox
from conformance.linux.case import cases, compile_program
from conformance.linux.compare import compare
from conformance.targets import built
from minibox._errors import STOPPED_BY_POLICY, TIMED_OUT
from minibox._launch.endings import ONE_CPU

on_kvm = pytest.mark.parametrize("backend", ["kvm"], indirect=True)

BUSYBOX = "/bin/busybox"
PATIENCE_SECONDS = 120
CHOSEN = ("core-memory", "core-files", "full-delivery", "full-events", "full-ipv4", "protected-wal")
CASES = [case for case in cases() if case.name in CHOSEN or case.name[: -len(".glibc")] in CHOSEN]


class Broker:
    """The two threads of a launcher's broker, as Linux shows them."""

    def __init__(self, launcher):
        children = Path(f"/proc/{launcher.pid}/task").glob("*/children")
        (pid,) = (int(child) for path in children for child in path.read_text().split())
        self.main = pid
        (self.listener,) = (
            int(path.parent.name)
            for path in Path(f"/proc/{pid}/task").glob("*/comm")
            if path.read_text() == "listener\n"
        )

    def status(self, thread):
        lines = Path(f"/proc/{self.main}/task/{thread}/status").read_text().splitlines()
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}

    def sleeps(self):
        """How often each thread has gone to sleep; None unless both are asleep."""
        both = [self.status(thread) for thread in (self.main, self.listener)]
        if all(each["State"].startswith("S") for each in both):
            return [int(each["voluntary_ctxt_switches"]) for each in both]
        return None

    def await_rest(self):
        """Return the counts once they have stayed the same for 20 looks."""
        deadline, looks = time.monotonic() + PATIENCE_SECONDS, []
        while time.monotonic() < deadline:
            looks = [*looks[-19:], self.sleeps()]
            if looks[0] and looks == [looks[0]] * 20:
                return looks[0]
            time.sleep(0.02)
        raise AssertionError(f"the broker's threads never rest: {looks}")


def echoed(launcher, line):
    launcher.stdin.write(line)
    return launcher.stdout.readline() == line


@on_kvm
@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_box_does_as_linux(case, backend, programs, tmp_path):
    case = dataclasses.replace(case, flags=f"{case.flags} --dedicated-core")
    got, wanted = compare(case, backend, programs, tmp_path / "work")
    assert got == wanted


def test_only_the_model_says_that_it_has_one_cpu(box, backend, folder):
    (folder / "box.toml").write_text("dedicated-core = true")
    result = box(BUSYBOX, "cat", "rw/notes", dedicated_core=None, manifest="box.toml")
    assert (result.status, result.stdout) == (0, b"x")
    assert result.messages == ((ONE_CPU,) if backend == "model" else ())
    assert result.identity == minibox.measure([BUSYBOX, "cat", "rw/notes"])


def test_with_one_cpu_it_falls_back_and_says_so(command, backend):
    def one_cpu():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    words = "run", "--backend", backend, "--dedicated-core", BUSYBOX, "echo", "shared"
    done = command(*words, preexec_fn=one_cpu)
    assert (done.returncode, done.stdout) == (0, b"shared\n")
    assert done.stderr.decode() == f"minibox: {ONE_CPU}\n"


def test_a_trace_is_the_same_as_with_time_sharing(box, folder):
    def traced(dedicated):
        result = box(BUSYBOX, "cat", "rw/notes", "no/notes", trace="log", dedicated_core=dedicated)
        calls = [json.loads(line) for line in (folder / "log").read_text().splitlines()]
        return result.status, result.stdout, result.messages[-1], calls

    assert traced(True) == traced(False)


def test_a_policy_sees_every_call_and_can_stop_a_busy_program(box, programs):
    class Counting(minibox.Policy):
        seeks = 0

        def check(self, call):
            self.seeks += call.name == "seek"
            return minibox.Verdict.KILL if self.seeks == 500 else minibox.Verdict.ALLOW

    policy = Counting()
    result = box(compile_program("many_calls", programs), "rw/notes", 1000, policy=policy)
    assert (result.status, result.stdout, policy.seeks) == (STOPPED_BY_POLICY, b"", 500)


def test_a_transaction_keeps_changes_from_the_host(box, folder):
    script = "echo new >rw/notes; read line <rw/notes; echo $line; exit 1"
    result = box(BUSYBOX, "sh", "-c", script, transaction=True)
    assert (result.stdout, (folder / "rw/notes").read_text()) == (b"new\n", "x")


def test_a_time_out_stops_a_program_that_spins_on_the_ring(box):
    assert box(built("ring-rogue"), "spin", timeout=0.5).status == TIMED_OUT


@on_kvm
def test_a_program_that_spins_on_the_ring_cannot_outlive_its_launcher(started):
    launcher = started("--dedicated-core", built("ring-rogue"), "spin")
    assert launcher.stdout.readline() == b"taking over\n"
    launcher.kill()
    assert launcher.stdout.read() == b""


@on_kvm
@pytest.mark.slow
def test_calls_are_served_with_no_switch_and_rewriting_them_gains_nothing(box):
    assert box(built("ring-rogue"), "race", 20).stdout == b"taking over\nheld\n"


@on_kvm
@pytest.mark.parametrize("script", ["read line", "while :; do : <rw/notes; done"])
def test_a_signal_reaches_a_program_that_waits_or_keeps_calling(started, folder, script):
    script = f"trap 'exit 7' USR1; echo ready; {script}"
    launcher = started("--dedicated-core", "--read", "rw", BUSYBOX, "sh", "-c", script)
    assert launcher.stdout.readline() == b"ready\n"
    launcher.send_signal(signal.SIGUSR1)
    assert launcher.wait(PATIENCE_SECONDS) == 7


@on_kvm
def test_both_threads_sleep_while_the_program_waits(started):
    launcher = started("--dedicated-core", BUSYBOX, "cat")
    assert echoed(launcher, b"first\n")
    broker = Broker(launcher)
    before = broker.await_rest()
    assert echoed(launcher, b"second\n")
    assert broker.await_rest() > before


@on_kvm
@pytest.mark.slow
def test_a_listener_that_shares_the_program_s_cpu_is_seldom_woken(started, folder):
    calls = 10_000
    loop = f"n=0; while [ $n -lt {calls} ]; do test -f rw/notes; n=$((n+1)); done"
    script = f"read line; echo $line; read line; {loop}; echo $line; read line"
    launcher = started("--dedicated-core", "--read", "rw", BUSYBOX, "sh", "-c", script)
    assert echoed(launcher, b"ready\n")
    broker = Broker(launcher)
    for thread in (broker.main, broker.listener):
        os.sched_setaffinity(thread, [min(os.sched_getaffinity(0))])
    assert echoed(launcher, b"go\n")
    assert 1 < broker.await_rest()[1] < calls / 20
