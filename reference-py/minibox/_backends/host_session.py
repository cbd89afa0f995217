"""A launch as the Python broker takes it: whole, or to serve files or sockets for a C broker."""

import errno
from dataclasses import fields, replace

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


def options_of(launch: Launch, channel: int) -> Options:
    """Each option but the channel is the launch's field of that name."""
    names = (field.name for field in fields(Options) if field.name != "channel")
    return Options(channel=channel, **{name: getattr(launch, name) for name in names})


def open_session(launch: Launch, channel: Channel, hosts: bytes = b"") -> Session:
    """The host applies the grants again, since the guest is not trusted with its files or ports."""
    options = replace(options_of(launch, channel.fd), hosts=hosts)
    # Grants are not measured, so measuring does not need their paths to exist.
    if launch.measure:
        options = replace(options, read=(), write=(), listen=(), connect=())
    return Session(options, channel, Linux(), _NoBox())
