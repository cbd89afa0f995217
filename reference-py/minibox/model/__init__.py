"""The executable specification of the monitor: pure Python, with no I/O and no CPU.

Make a `Model`, give a `Process` some memory, and take steps. `docs/model.md` has a tour.
"""

from .._abi.hypercalls import Status
from .._abi.monitor import (
    ABI_VERSION,
    PAGE_SIZE,
    CallRecord,
    Config,
    Descriptor,
    Frame,
    Kind,
    Parameter,
    Permission,
    Stop,
    Vector,
)
from .._measurement import CodeTree
from ._additions import hypercall
from ._convention import Outcome
from ._model import Model
from ._state import Caller, Miee, Phase, Process, Refused, Register, Violation

__all__ = [
    "ABI_VERSION",
    "PAGE_SIZE",
    "CallRecord",
    "Caller",
    "CodeTree",
    "Config",
    "Descriptor",
    "Frame",
    "Kind",
    "Miee",
    "Model",
    "Outcome",
    "Parameter",
    "Permission",
    "Phase",
    "Process",
    "Refused",
    "Register",
    "Status",
    "Stop",
    "Vector",
    "Violation",
    "hypercall",
]
