"""An OS that lets another process rewrite each reply.

The broker sends a `Message` of the kind `REPLY`, with the part of the parameter buffer that the
call uses. As many bytes come back, and take its place.
"""

import os

from .._abi.channel import Message
from .._abi.monitor import CallRecord, Kind
from .._abi.oscalls import OsCall
from .errors import Dismissed
from .linux import Linux

REPLY = 0x100


class Tap(Linux):
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        """Of a stream socket."""

    def replied(self, call: OsCall, buffer: memoryview) -> None:
        parameters = CallRecord.unpack(buffer).parameters
        ends = [each.value + each.size for each in parameters if each.kind != Kind.INTEGER]
        used = buffer[: max([CallRecord.SIZE, *ends])]
        unsent = Message(REPLY, len(used)).pack() + used
        try:
            while unsent:
                unsent = unsent[os.write(self.descriptor, unsent) :]
            while used and (part := os.read(self.descriptor, len(used))):
                used[: len(part)] = part
                used = used[len(part) :]
        except OSError:
            raise Dismissed from None
        if used:
            raise Dismissed
