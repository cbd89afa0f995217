"""What the launcher asks of a backend."""

import resource
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from .._errors import MiniBoxError
from .._frozen import Frozen
from .tables import TABLE_NAME

if TYPE_CHECKING:
    from .._broker import Linux
    from .._routes.console import User

Streams = tuple[int | None, int | None, int | None]
"""The descriptors that become standard input, output and error. None stays closed."""


class Launch(Frozen):
    """All that a broker needs. It also takes over the caller's directory, user and umask."""

    image: bytes
    memory: int
    streams: Streams = (None, None, None)
    read: tuple[bytes, ...] = ()
    write: tuple[bytes, ...] = ()
    listen: tuple[bytes, ...] = ()
    """Numeric addresses, or `unix:PATH`."""
    connect: tuple[bytes, ...] = ()
    hosts: bytes = b""
    """If there is any: what the program reads as /etc/hosts."""
    hide: tuple[bytes, ...] = ()
    """Refused under any grant."""
    freeze: tuple[bytes, ...] = ()
    """At most readable under any grant."""
    ask: bool = False
    unasked: int = 0
    """A bit for the number of each OS call that the policy does not want."""
    trace: bool = False
    measure: bool = False
    debugger: bool = False
    dedicated_core: bool = False
    root: bytes | None = None
    """The platform's root secret, for a monitor that has no TPM."""
    needs_root: bool = False
    """The run is of no use without one, so a hypervisor must boot with its TPM."""
    nonce: bytes = b""
    """If there is any, the runtime gives evidence of the run."""
    state: Path | None = None
    console: "User | None" = None
    """Who is at the trusted console, if the run uses it."""
    staging: bytes = b""
    """If there is any: the folder of a transaction. `Box.wait` leaves its plan there."""
    linux: "Linux | None" = None
    """Stands in for the OS under the Python broker."""

    @property
    def anchors(self) -> Path | None:
        """The table of a monitor that stores its own."""
        return self.state and self.state / TABLE_NAME

    def broker_flags(self) -> list[bytes]:
        """Return the C broker's arguments, but for those that name descriptors."""
        if self.linux:
            raise MiniBoxError("only the model backend can run over a replaced OS")
        flags = [b"--memory", b"%d" % self.memory]
        flags += [
            f"--{name}".encode() for name in ("ask", "trace", "measure") if getattr(self, name)
        ]
        flags += [b"--debugger"] if self.debugger else []
        is_limited = resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY
        flags += [b"--single-writes"] if self.staging or is_limited else []
        flags += [b"--dedicated-core"] if self.dedicated_core else []
        flags += [b"--unasked", b"%d" % self.unasked] if self.unasked else []
        flags += [b"--hosts", self.hosts] if self.hosts else []
        flags += [b"--nonce", self.nonce.hex().encode()] if self.nonce else []
        for name in ("read", "write", "listen", "connect", "hide", "freeze"):
            for path in getattr(self, name):
                flags += [f"--{name}".encode(), path]
        return flags


class Box(Protocol):
    """A broker at work, with whatever carries it."""

    @property
    def channel(self) -> socket.socket:
        """The launcher's end. It reaches its end of file when the broker is gone, for any cause."""

    @property
    def boot_proof(self) -> bytes:
        """What a hypervisor has said of its boot, if there is one."""

    def wait(self) -> str:
        """Wait for a broker that is ending, and for its output. Say how it went, as an error."""

    def kill(self) -> None:
        """End every process of the box now. Doing so again does nothing."""

    def close(self) -> None:
        """Kill, and release everything."""


class Backend(Protocol):
    def start(self, launch: Launch) -> Box: ...

    def problem(self) -> str | None:
        """Say why the backend cannot run here, if it cannot."""
