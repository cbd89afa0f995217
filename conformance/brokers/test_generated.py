"""Generated requests within a grant, to both brokers and to Linux. Hostile ones are in fuzz/."""

import errno
import itertools
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from conformance.brokers.samples import NAMES, furnished, some_open_flags, some_path
from conformance.brokers.twins import HERE, Twins, plant, snapshot
from minibox._abi.oscalls import BY_NAME
from minibox._broker import kernel

pytestmark = pytest.mark.slow

STEPS = 150
SEEDED = settings(
    max_examples=int(os.environ.get("MINIBOX_BROKER_EXAMPLES", "40")),
    derandomize=True,
    deadline=None,
    database=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
# Hypothesis picks the seed, and the length that it shrinks. Drawing each value through it would
# take ten times as long as serving the requests.
RUNS = given(st.randoms(use_true_random=True), st.integers(0, STEPS - 1))


@pytest.fixture
def folders(scratch):
    return (scratch / f"{number:05}" for number in itertools.count())


def ordinary_call(random, handles):
    def place():
        return random.choice([HERE] * 3 + handles), some_path(random, NAMES) or "."

    nofollow = random.choice([0, kernel.AT_SYMLINK_NOFOLLOW])
    return random.choice(
        [
            *[("open", *place(), some_open_flags(random), 0o700)] * 3,
            *[("rename", *place(), *place(), random.choice([0, 0, 1, 2, 3]))] * 3,
            ("link", *place(), *place(), random.choice([0, kernel.AT_SYMLINK_FOLLOW])),
            ("symlink", *place(), some_path(random, NAMES)),
            ("stat", *place(), nofollow),
            ("access", *place(), random.choice([0, 1, 6, 8]), nofollow),
            ("chown", *place(), -1, -1, nofollow),
            ("chmod", *place(), random.choice([0o700, 0o711]), 0),
            ("readlink", random.choice([1, 99]), *place()),
            ("mkdir", *place(), 0o700),
            ("unlink", *place()),
            ("rmdir", *place()),
        ]
    )


def is_gone(fd):
    return os.fstat(fd).st_nlink == 0


def starts(call):
    """The handles at which a call's paths start."""
    pairs = zip(BY_NAME[call[0]].arguments, call[1:], strict=False)
    return [value for argument, value in pairs if argument.name.endswith("directory")]


def on_linux(fds, name, *values):
    """Make the system call that an OS call stands for. Return its result, and what it found."""
    if name == "readlink":
        return 0, os.readlink(values[2].encode(), dir_fd=fds[values[1]])[: values[0]]
    folder, path, *rest = fds[values[0]], values[1].encode(), *values[2:]
    if name == "stat":
        return 0, os.stat(path, dir_fd=folder, follow_symlinks=not rest[0]).st_mode
    if name == "chmod":
        return os.chmod(path, rest[0], dir_fd=folder), None
    if name in ("rename", "link"):
        rest = fds[rest[0]], rest[1].encode(), rest[2]
    call = {
        "open": ("openat", folder, path, *rest),
        "rename": ("renameat2", folder, path, *rest),
        "link": ("linkat", folder, path, *rest),
        "symlink": ("symlinkat", str(values[-1]).encode(), folder, path),
        "access": ("faccessat2", folder, path, *rest),
        "chown": ("fchownat", folder, path, *rest),
        "mkdir": ("mkdirat", folder, path, *rest),
        "unlink": ("unlinkat", folder, path, 0),
        "rmdir": ("unlinkat", folder, path, 0x200),
    }[name]
    return kernel.system_call(*call), None


@SEEDED
@RUNS
def test_within_a_grant_both_do_as_linux(folders, random, cut):
    folder, home = next(folders), "1/2/3/4/5/home"
    layout = furnished(home)
    plant(folder / "linux", {"home": "/", **layout})
    fds = {HERE: os.open(folder / "linux" / home, os.O_PATH)}
    with Twins(folder, layout, start=f"@/{home}", write=["@"], trace=True) as box:
        box.started()
        for _ in range(STEPS - cut):
            call = ordinary_call(random, list(fds))
            reply = box.call(*call)
            event = reply.events[0]
            # Linux has no grants, so nothing that strays from the scratch tree goes to it.
            if not all(path.startswith("@/1/") for path in (event.path, event.new_path or "@/1/")):
                break
            try:
                outcome, (result, found) = "ok", on_linux(fds, *call)
            except OSError as failure:
                outcome, result, found = errno.errorcode[failure.errno], None, None
                # In a folder that is gone, a call with two faults may name the other one.
                if reply.outcome == "ENOENT" and any(is_gone(fds[each]) for each in starts(call)):
                    continue
            assert reply.outcome == outcome, call
            if call[0] == "open" and outcome == "ok":
                fds[reply.result] = result
            elif found is not None:
                assert found == getattr(reply.answer, "mode", reply.answer), call
        assert box.files() == snapshot(folder / "linux")
    for fd in fds.values():
        os.close(fd)
