"""Every test here runs on each backend's bench, and those of one bench share a boot."""

import contextlib
import os
import random
from dataclasses import replace
from pathlib import Path

import pytest

from conformance.guest import shell
from conformance.guest.benches import every_bench
from conformance.targets import built
from minibox._guest import backend
from minibox._guest.guest import Guest, memory_for
from minibox._launch.planning import plan
from minibox._launch.settings import Settings

BACKENDS = [name for name in every_bench() if ":" not in name]
EVERY_TEST = bool(os.environ.keys() & {"MINIBOX_EVERY_GUEST_TEST", "MINIBOX_SOAK_RUNS"})


def pytest_configure(config):
    config.addinivalue_line("markers", "bench(condition): only for benches of which that holds")


def _is_wanted(bench, test):
    return EVERY_TEST or bench.only_tests is None or test in bench.only_tests


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        conditions = [mark.args[0] for mark in metafunc.definition.iter_markers("bench")]
        cases = [
            pytest.param(name, marks=[pytest.mark.slow, pytest.mark.xdist_group(f"{name}-guest")])
            for name in BACKENDS
            if all(holds(every_bench()[name]) for holds in conditions)
            and _is_wanted(every_bench()[name], metafunc.function.__name__)
        ]
        metafunc.parametrize("name", cases)


@pytest.fixture
def bench(name):
    return every_bench()[name]


def _boot(machine):
    holder = bytes(built("guest-holder"))
    image = plan(Settings(program=holder, arguments=(b"holder", b"/tmp/stop"))).image()
    files = {
        shell.BUSYBOX: Path(shell.BUSYBOX).read_bytes(),
        "/bin/guest-spy": built("guest-spy").read_bytes(),
        "/bin/guest-holder": built("guest-holder").read_bytes(),
        "/holder.image": image.pack(),
    }
    with contextlib.ExitStack() as undo:
        guest = undo.enter_context(Guest(machine, memory_for(64 << 20), None, files))
        shell.run(guest, f"minibox-keeper --gid {shell.GROUP}")
        undo.pop_all()
    return guest


@pytest.fixture
def boot():
    """Boots a machine with a shell, the spy, the holder and its image, and starts the keeper."""
    return _boot


@pytest.fixture
def disk(tmp_path_factory, name):
    """The image of the shared guest's disk."""
    return tmp_path_factory.getbasetemp() / f"{name}.disk"


@pytest.fixture
def guest(shelf, name, bench, disk):
    """The bench's shared guest, in which its backend runs programs during the test."""

    def opener():
        disk.write_bytes(random.Random(0).randbytes(shell.DISK_BYTES))
        return _boot(replace(bench.with_disk(bench.machine, disk), has_console=True))

    shared = shelf.get(f"{name}-guest", opener)
    with backend.sharing(name, shared):
        yield shared
    if failure := shared.failure():
        shelf.close(f"{name}-guest")
        pytest.fail(failure, pytrace=False)
