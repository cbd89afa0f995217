"""What the launcher tells the broker."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """One run. Paths are as the user typed them."""

    image: bytes
    channel: int
    """The descriptor of a stream socket that leads to the launcher."""
    memory: int
    """The bytes that the MIEE may hold: image, page tables and data."""
    read: tuple[bytes, ...] = ()
    write: tuple[bytes, ...] = ()
    listen: tuple[bytes, ...] = ()
    """Each is `IPV4:PORT`, `[IPV6]:PORT` or `unix:PATH`, with `*` for any port."""
    connect: tuple[bytes, ...] = ()
    hosts: bytes = b""
    """If there is any: what the program reads as /etc/hosts."""
    hide: tuple[bytes, ...] = ()
    """Refused under any grant."""
    freeze: tuple[bytes, ...] = ()
    """At most readable under any grant."""
    ask: bool = False
    """There is a policy."""
    unasked: int = 0
    """A bit for the number of each OS call that it does not want."""
    trace: bool = False
    measure: bool = False
    """Stop once the identity is sent."""
    debugger: bool = False
    """The launcher has one, which may change the program's code."""
    dedicated_core: bool = False
    """Offer the MIEE a ring."""
    nonce: bytes = b""
    """If there is any, the runtime gives evidence of the run."""
    staging: bytes = b""
    """If there is any: the folder of the transaction that the run is in."""
