"""The requests about open files and folders."""

import errno
import fcntl
import os
import struct

from ..._broker import handle_calls
from ..._broker.errors import error
from ..wire import GUEST_FRAME_SIZE, GUEST_SET_OFFSET
from .lock_requests import drop_locks
from .protocol import serves
from .view import Node, OpenFile, View

_OPEN_OUT, _WRITE_OUT, _OFFSET = struct.Struct("<QI4x"), struct.Struct("<I4x"), struct.Struct("<q")
_LINUX_ENTRY, _FUSE_ENTRY = struct.Struct("<QqHB"), struct.Struct("<QqII")
_IOCTL_DONE = bytes(16)
_DIRECT_IO = 1
_MOST_BYTES = GUEST_FRAME_SIZE // 2


@serves(14, "I4x")
@serves(27, "I4x")
def open_node(view: View, node: Node, flags: int) -> bytes:
    stream = node.remains if node.remains and not node.remains.path else None
    handle = stream or view.open_handle(view.place(node), flags & ~os.O_CREAT)
    return _OPEN_OUT.pack(view.add_file(handle, node), _DIRECT_IO)


@serves(35, "II8x", rest=True)
def create(view: View, folder: Node, flags: int, mode: int, name: bytes) -> bytes:
    is_unnamed = flags & os.O_TMPFILE == os.O_TMPFILE
    place = view.place(folder) if is_unnamed else view.child(folder, name)
    handle = view.open_handle(place, flags, mode)
    status = view.session.tree.status(handle.fd)
    node = view.node_for(b"" if is_unnamed else place.path, status)
    return view.entry(node, status) + _OPEN_OUT.pack(view.add_file(handle, node), _DIRECT_IO)


@serves(51, "II8x")
def create_unnamed(view: View, folder: Node, flags: int, mode: int) -> bytes | None:
    return create(view, folder, flags | os.O_TMPFILE, mode, b"")


@serves(18, "Q")
@serves(29, "Q")
def release(view: View, node: Node, number: int) -> None:
    drop_locks(view, view.file(number))
    view.remove_file(number)


def _move_to(file: OpenFile, offset: int) -> None:
    """A stream's offset is shared with whoever else has it, so set it only if the program did."""
    if offset != file.position:
        file.position = os.lseek(file.handle.fd, offset, os.SEEK_SET)


@serves(15, "QqI")
def read(view: View, node: Node, number: int, offset: int, size: int) -> bytes:
    file, size = view.file(number), min(size, _MOST_BYTES)
    if not file.is_stream:
        return view.session.linux.read(file.handle.fd, size, offset)
    _move_to(file, offset)
    data = os.read(file.handle.fd, size)
    file.position += len(data)
    return data


@serves(16, "Qq16xI4x", rest=True)
def write(view: View, node: Node, number: int, offset: int, flags: int, data: bytes) -> bytes:
    file = view.file(number)
    descriptor = file.handle.fd
    if (fcntl.fcntl(descriptor, fcntl.F_GETFL) ^ flags) & os.O_APPEND:
        view.session.linux.set_append(descriptor, bool(flags & os.O_APPEND))
    if not file.is_stream:
        return _WRITE_OUT.pack(view.session.linux.write(descriptor, data, offset))
    _move_to(file, offset)
    count = os.write(descriptor, data)
    file.position += count
    return _WRITE_OUT.pack(count)


@serves(39, "Q4xI16x", rest=True)
def ioctl(view: View, node: Node, number: int, request: int, argument: bytes) -> bytes:
    file = view.file(number)
    if request != GUEST_SET_OFFSET or not file.is_stream:
        raise error(errno.ENOTTY)
    _move_to(file, *_OFFSET.unpack(argument))
    return _IOCTL_DONE


@serves(46, "QqI")
def seek(view: View, node: Node, number: int, offset: int, whence: int) -> bytes:
    """The guest asks only for holes and data."""
    file = view.file(number)
    file.position = view.session.linux.seek(file.handle.fd, offset, whence)
    return _OFFSET.pack(file.position)


@serves(28, "QqI")
def read_folder(view: View, node: Node, number: int, offset: int, size: int) -> bytes:
    handle, size = view.file(number).handle, min(size, _MOST_BYTES)
    view.session.linux.seek(handle.fd, offset, os.SEEK_SET)
    entries, at, reply = view.session.linux.getdents(handle.fd, size), 0, bytearray()
    while at < len(entries):
        inode, following, length, kind = _LINUX_ENTRY.unpack_from(entries, at)
        name = entries[at + _LINUX_ENTRY.size : at + length].partition(b"\0")[0]
        entry = _FUSE_ENTRY.pack(
            view.inode(handle.opened.device, inode), following, len(name), kind
        )
        entry += name + bytes(-len(name) % 8)
        if len(reply) + len(entry) > size:
            break
        reply += entry
        at += length
    return bytes(reply)


@serves(20, "QI")
@serves(30, "QI")
def sync(view: View, node: Node, number: int, flags: int) -> None:
    handle_calls.sync(view.session, view.file(number).handle, flags & 1)


@serves(43, "QQQI")
def allocate(view: View, node: Node, number: int, offset: int, size: int, flags: int) -> None:
    handle_calls.allocate(view.session, view.file(number).handle, flags, offset, size)
