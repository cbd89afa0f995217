"""Sits on the bus between QEMU and swtpm, where only a physical attacker could.

So the suite learns the root secret, and can set and break the index of anchors, under a hypervisor
that has no call for either. The layouts are those of the TPM 2.0 Library, part 3.
"""

import contextlib
import dataclasses
import select
import socket
import struct
import threading

from minibox._abi.anchors import AnchorChange
from minibox._abi.monitor import DIGEST_SIZE
from minibox._guest.software_tpm import SoftwareTpm

from ..link import TargetError
from ..wire import WireStorage

_HEAD = struct.Struct(">HII")
_NO_SESSIONS, _SESSIONS = 0x8001, 0x8002
_NV_WRITE, _STARTUP, _NV_READ, _HMAC = 0x137, 0x144, 0x14E, 0x155
_NO_SUCH_HANDLE, _NV_UNAVAILABLE = 0x18B, 0x923
# The index starts with a salt. A command on it ends with an offset.
_AT_CHANGE = DIGEST_SIZE.to_bytes(2)
# PCR_Allocate by the platform, with no password: of four banks, only SHA-256's. From the next boot
# on, the firmware then hashes itself once and not four times.
_ONE_BANK = bytes.fromhex(
    "8002 00000037 0000012b 4000000c 00000009 40000009 0000 00 0000 "
    "00000004 0004 03 000000 000b 03 ffffff 000c 03 000000 000d 03 000000"
)
_MESSAGE_BYTES = 4096


def _receive(stream: socket.socket) -> bytes:
    head = stream.recv(_HEAD.size, socket.MSG_WAITALL)
    if len(head) < _HEAD.size:
        raise ConnectionError
    rest = _HEAD.unpack(head)[1] - _HEAD.size
    return head + (stream.recv(rest, socket.MSG_WAITALL) if rest else b"")


class TpmTap:
    def __init__(self, tpm: SoftwareTpm) -> None:
        self.root: bytes | None = None
        self.storage = WireStorage()
        self.was_read = False
        """Whether the hypervisor has read the change, and so may hold a table of anchors."""
        self._control, self._authorization = tpm.control, b""
        self._from_qemu, qemu_end = socket.socketpair()
        self._data, self._swtpm_end = socket.socketpair()
        self.tapped = dataclasses.replace(tpm, control=qemu_end)
        self._thread = threading.Thread(target=self._relay, name="tpm-tap", daemon=True)
        self._thread.start()

    def set_change(self, change: AnchorChange) -> None:
        """Write the index, with the hypervisor's password. No hypercall may be in progress."""
        body = self._authorization + change.SIZE.to_bytes(2) + change.pack() + _AT_CHANGE
        response = self._ask(_HEAD.pack(_SESSIONS, _HEAD.size + len(body), _NV_WRITE) + body)
        if code := _HEAD.unpack_from(response)[2]:
            raise TargetError(f"the TPM refuses to write the index: {code:#x}")

    def close(self) -> None:
        self._from_qemu.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        for each in (self._from_qemu, self.tapped.control, self._data, self._swtpm_end):
            each.close()

    def _ask(self, command: bytes) -> bytes:
        self._data.sendall(command)
        return _receive(self._data)

    def _relay(self) -> None:
        """QEMU sends the channel for commands over the one for control. swtpm gets ours."""
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            streams = [self._from_qemu, self._control]
            while True:
                stream = select.select(streams, [], [])[0][0]
                if stream not in streams[:2]:
                    stream.sendall(self._answer(_receive(stream)))
                    continue
                message, given, *_ = socket.recv_fds(stream, _MESSAGE_BYTES, 1)
                if not message:
                    return
                streams += [stack.enter_context(socket.socket(fileno=each)) for each in given]
                other = self._control if stream is self._from_qemu else self._from_qemu
                socket.send_fds(other, [message], [self._swtpm_end.fileno()] * len(given))

    def _answer(self, command: bytes) -> bytes:
        code = _HEAD.unpack_from(command)[2]
        on_change = command.endswith(_AT_CHANGE)
        if code == _NV_WRITE and on_change and self.storage.failing:
            return _HEAD.pack(_NO_SESSIONS, _HEAD.size, _NV_UNAVAILABLE)
        if code == _NV_READ:
            # Two handles and a session, which the size and the offset follow.
            self._authorization = command[_HEAD.size : -4]
            self.was_read |= on_change
            if on_change and self.storage.damaged:
                return _HEAD.pack(_NO_SESSIONS, _HEAD.size, _NO_SUCH_HANDLE)
        response = self._ask(command)
        if code == _STARTUP:
            self._ask(_ONE_BANK)
        if code == _HMAC:
            # A boot's last is the root. The parameters' size and the digest's own precede it.
            self.root = response[_HEAD.size + 6 :][:DIGEST_SIZE]
        return response
