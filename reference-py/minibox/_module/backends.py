"""Which link each backend has."""

import contextlib
import importlib
import os
import signal
import socket
from pathlib import Path

from .. import _backends
from .._backends.child import CHANNEL_DESCRIPTOR, forked
from .._errors import MiniBoxError
from . import files, link
from .link import Link, Loading, StreamLink
from .local_link import LocalLink, native_expected

NATIVE = "native"
"""The monitor under this very Linux."""


def check_name(backend: str) -> None:
    if backend != NATIVE:
        _backends.check_name(backend)


def serve(backend: str, state: Path) -> None:
    """Serve the host at the other end of `CHANNEL_DESCRIPTOR`."""

    def load(image: bytes, memory: int) -> Link:
        loading = Loading(files.parse(image), memory, state)
        if backend != "model":
            return open_link(backend, loading)
        from .model_link import ModelLink

        return ModelLink(loading)

    with socket.socket(fileno=CHANNEL_DESCRIPTOR) as stream:
        link.serve(stream, load)


def _on_model(loading: Loading) -> Link:
    """The emulator runs in a process of its own, which the host outlives whatever happens."""
    # Once here, and not in each child.
    importlib.import_module(f"{__package__}.model_link")

    def child() -> None:
        # A terminal's signals are the host's alone.
        os.setpgid(0, 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        serve("model", loading.state)

    with contextlib.ExitStack() as resources:
        server = resources.enter_context(contextlib.closing(forked(child, (None, None, None))))
        return StreamLink(server.channel, loading, server.wait, resources)


def open_link(backend: str, loading: Loading) -> Link:
    """Where a hypervisor protects modules, `auto` never settles for less."""
    if backend == "auto" and native_expected():
        backend = NATIVE
    if backend == "auto":
        with contextlib.suppress(MiniBoxError):
            return LocalLink("kvm", loading)
    if backend in ("auto", "model"):
        return _on_model(loading)
    if backend in (NATIVE, "kvm"):
        return LocalLink(backend, loading)
    from . import guest_link

    return guest_link.boot(backend, loading)
