"""swtpm, with its memory in the state folder, for one boot."""

import contextlib
import fcntl
import os
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._errors import MiniBoxError
from .._folders import unusable
from .._setup import system
from .._text import shown
from .emulator import Emulator

FOLDER = "tpm"

# The swtpm of a launcher that was killed takes a moment to go.
_LOCK_TRIES, _LOCK_PAUSE_SECONDS = 40, 0.05


@dataclass(frozen=True)
class SoftwareTpm:
    control: socket.socket
    """QEMU's end of the control channel."""
    record: Path
    """Exists once this firmware and hypervisor have made their root in this TPM."""


def _lock(folder: int, state: Path) -> None:
    """Two TPMs with one memory would each undo the other's writes."""
    for _ in range(_LOCK_TRIES):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(_LOCK_PAUSE_SECONDS)
    raise MiniBoxError(
        f"the TPM in {shown(str(state))} is in use by another run; wait for that to end, or name "
        "another --state"
    )


@contextlib.contextmanager
def locked(state: Path) -> Iterator[int]:
    """Yield the TPM's folder, which is made if it is missing."""
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        (state / FOLDER).mkdir(mode=0o700, exist_ok=True)
        folder = os.open(state / FOLDER, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise unusable(state, error) from None
    try:
        _lock(folder, state)
        yield folder
    finally:
        os.close(folder)


@contextlib.contextmanager
def running(state: Path, measured: bytes) -> Iterator[SoftwareTpm]:
    """`measured` is a digest that tells this boot's firmware and hypervisor from others."""
    system.require("a measured boot", system.program("swtpm", "swtpm"))
    path = state / FOLDER
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(locked(state))
        ours, theirs = map(stack.enter_context, socket.socketpair())
        # By its descriptor, the folder may have any name, and stays locked while swtpm lives.
        command = ["swtpm", "socket", "--tpm2", "--tpmstate", f"dir=/dev/fd/{folder},mode=0600"]
        command += ["--ctrl", f"type=unixio,clientfd={theirs.fileno()}"]
        process = Emulator(command, (folder, theirs.fileno()))
        stack.callback(process.stop)
        theirs.close()
        yield SoftwareTpm(ours, path / f"root-{measured.hex()}")
