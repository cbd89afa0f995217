"""MiniBox, a two-way sandbox for unmodified x86-64 Linux programs.

The names in `__all__`, here and in `minibox.model`, are the public interface. The rest is private.
`docs/compatibility.md` says what later releases keep.
"""

import importlib
from typing import TYPE_CHECKING

from ._errors import MiniBoxError, ModuleError, VerificationError
from ._policy import Policy, Verdict

if TYPE_CHECKING:
    from ._api import BackendInfo, Result, backends, measure, root, run
    from ._attest.verifier import Claims, verify
    from ._lying import Reply
    from ._module.host import Module
    from ._replay import Decision, replay
    from ._subjects import Call, Change

__all__ = [
    "BackendInfo",
    "Call",
    "Change",
    "Claims",
    "Decision",
    "MiniBoxError",
    "Module",
    "ModuleError",
    "Policy",
    "Reply",
    "Result",
    "Verdict",
    "VerificationError",
    "backends",
    "measure",
    "replay",
    "root",
    "run",
    "verify",
]

_HOMES = {
    "Call": "._subjects",
    "Change": "._subjects",
    "Claims": "._attest.verifier",
    "verify": "._attest.verifier",
    "Module": "._module.host",
    "Reply": "._lying",
    "Decision": "._replay",
    "replay": "._replay",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    # The build imports this package to generate headers, before its dependencies are installed.
    if name in __all__:
        return getattr(importlib.import_module(_HOMES.get(name, "._api"), __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
