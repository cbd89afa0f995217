"""A broker's session in a process that serves files or sockets for a C broker, or for its guest."""

import errno

from .._broker import Linux, Options
from .._broker.channel import Channel
from .._broker.errors import error
from .._broker.session import Session
from .base import Launch


class _NoBox:
    """The MIEE's memory is the business of the C broker."""

    def donate(self, pages: int) -> None:
        raise error(errno.ENOMEM)

    def patch(self, address: int, data: bytes) -> None:
        pass

    def reclaim(self) -> None:
        """Nothing was donated."""


def open_session(launch: Launch, channel: Channel, hosts: bytes = b"") -> Session:
    """The host applies the grants again, since the guest is not trusted with its files or ports."""
    # Grants are not measured, so measuring does not need their paths to exist.
    granted = Launch(b"", 0) if launch.measure else launch
    options = Options(
        image=b"",
        channel=channel.fd,
        memory=0,
        read=granted.read,
        write=granted.write,
        listen=granted.listen,
        connect=granted.connect,
        hosts=hosts,
        hide=launch.hide,
        freeze=launch.freeze,
        ask=launch.ask,
        unasked=launch.unasked,
        trace=launch.trace,
        staging=launch.staging,
    )
    return Session(options, channel, Linux(), _NoBox())
