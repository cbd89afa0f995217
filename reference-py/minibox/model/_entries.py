"""The hypercalls of an MIEE that is entered many times: its arguments, and its results."""

from collections.abc import Sequence

from .._abi.hypercalls import Status
from .._abi.monitor import PAGE_SIZE, Stop
from . import _access as access
from ._state import Machine, Miee, refuse_if
from ._switching import leave


def _buffer_for(machine: Machine, miee: Miee, size: int) -> Sequence[int]:
    run = machine.cpu_of(miee).run
    assert run
    refuse_if(size > len(run.buffer) * PAGE_SIZE, Status.BUFFER_TOO_SMALL)
    return run.buffer


def receive(machine: Machine, miee: Miee, output: int, size: int) -> None:
    buffer = _buffer_for(machine, miee, size)
    access.check_writable(miee, output, size)

    access.write(machine, miee, output, access.read_buffer(machine, buffer, 0, size))


def finish(machine: Machine, miee: Miee, input: int, size: int) -> None:
    buffer = _buffer_for(machine, miee, size)
    access.check_readable(miee, input, size)

    access.write_buffer(machine, buffer, 0, access.read(machine, miee, input, size))
    leave(machine, miee, Stop.FINISHED, size)
