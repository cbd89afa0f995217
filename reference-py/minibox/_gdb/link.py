"""The connection to gdb, and the framing of its packets: the manual's appendix E."""

import contextlib
import ipaddress
import os
import queue
import re
import socket
import threading
from collections.abc import Callable

from .._errors import MiniBoxError
from .._text import shown

PACKET_SIZE = 0x4000

_PARTING_SECONDS = 10
_UNIX = "unix:"
_PACKET = re.compile(rb"\$([^#]*)#..|\x03", re.DOTALL)
_SPECIAL = re.compile(rb"[#$}*]")


def _endpoint(address: str) -> tuple[socket.AddressFamily, str | tuple[str, int]]:
    if address.startswith(_UNIX):
        return socket.AF_UNIX, address.removeprefix(_UNIX)
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 1 << 16):
        raise ValueError("it must be PORT, 127.0.0.1:PORT or unix:PATH")
    with contextlib.suppress(ValueError):
        ip = ipaddress.ip_address("127.0.0.1" if host in ("", "localhost") else host.strip("[]"))
        if ip.is_loopback:
            return socket.AF_INET if ip.version == 4 else socket.AF_INET6, (str(ip), int(port))
    raise ValueError("whoever connects controls the program, so the host must be a loopback one")


def accept(address: str, tell: Callable[[str], None]) -> socket.socket:
    """Listen, pass on what `target remote` must be given, and wait for one connection."""
    with contextlib.ExitStack() as stack:
        try:
            family, endpoint = _endpoint(address)
            listener = stack.enter_context(socket.create_server(endpoint, family=family))
        except (ValueError, OSError) as error:
            reason = (
                os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            )
            raise MiniBoxError(f"--gdb {shown(address)}: {reason}") from None
        if isinstance(endpoint, str):
            stack.callback(os.unlink, endpoint)
            tell(os.path.abspath(endpoint))
        else:
            host = f"[{endpoint[0]}]" if family == socket.AF_INET6 else endpoint[0]
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            tell(f"{host}:{listener.getsockname()[1]}")
        return listener.accept()[0]


class Link:
    """A stream socket loses nothing, so every packet is acknowledged and none is sent again."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._packets: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.on_interrupt: Callable[[], object] = lambda: None
        self._listener = threading.Thread(target=self._listen, name="minibox-gdb", daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        unread = b""
        with contextlib.suppress(OSError):
            while len(unread) <= 2 * PACKET_SIZE and (more := self._connection.recv(PACKET_SIZE)):
                unread += more
                while found := _PACKET.search(unread):
                    unread = unread[found.end() :]
                    if found[1] is None:
                        self.on_interrupt()
                    else:
                        self._connection.sendall(b"+", socket.MSG_NOSIGNAL)
                        self._packets.put(found[1])
        self._packets.put(None)

    def receive(self) -> bytes | None:
        """Return the next packet, or None once gdb has gone."""
        return self._packets.get()

    def send(self, packet: bytes) -> None:
        body = _SPECIAL.sub(lambda found: bytes([0x7D, found[0][0] ^ 0x20]), packet)
        with contextlib.suppress(OSError):
            self._connection.sendall(b"$%s#%02x" % (body, sum(body) % 256), socket.MSG_NOSIGNAL)

    def close(self) -> None:
        """gdb discards a packet that it cannot acknowledge, so it gets time to hang up first."""
        with self._connection, contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
            self._listener.join(_PARTING_SECONDS)
            self._connection.shutdown(socket.SHUT_RD)
