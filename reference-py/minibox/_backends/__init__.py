"""The backends, each in a module of its own that is imported only when it is used."""

import importlib
from typing import cast

from .._errors import MiniBoxError
from .._text import shown
from .base import Backend

PROTECTION = {
    "model": "protects the OS; protects the program only from a simulated OS",
    "kvm": "protects the OS; does not protect the program, which the host can read",
    "qemu": "protects the OS; protects the program from an emulated guest's OS, not from the host",
    "svm": "as qemu, but with the real hypervisor on an AMD machine in QEMU",
    "vmx": "protects the OS; protects the program from an emulated guest's CPUs, not from the host",
}

SMALLER_DEFAULT = {"vmx": 256 << 20}
"""The default of `--memory`, where the usual one is more than the backend's machine can have."""


def check_name(name: str) -> None:
    names = ["auto", *PROTECTION]
    if name not in names:
        import difflib

        nearest = difflib.get_close_matches(name.lower(), names, n=1)
        hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
        raise MiniBoxError(f"unknown backend '{shown(name)}'; {hint}")


def candidates(name: str) -> tuple[str, ...]:
    """Return the backends to try, in order."""
    return ("kvm", "model") if name == "auto" else (name,)


def get(name: str) -> Backend:
    return cast(Backend, importlib.import_module(f"{__name__}.{name}"))


def prepare(name: str) -> None:
    """Do all of a backend's set-up. One that has any defines `prepare`."""
    check_name(name)
    backend = get(candidates(name)[-1])
    if problem := backend.problem():
        raise MiniBoxError(problem)
    getattr(backend, "prepare", lambda: None)()
