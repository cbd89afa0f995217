"""Serving one request, which may come from a program that has taken over its runtime.

The order is the same for every call: copy the record, check its shape against the table, copy
what goes out, resolve handles and paths, ask the policy, run the handler, tell the launcher.

A handler gets one value for each parameter: an integer, the bytes that went out, or a view of the
bytes that come in. A handle arrives as a `Handle`, and a directory and its path as one `Place`.
An address and its path arrive as one `Target`.
"""

import errno
import os
import struct
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from .._abi.channel import CallEvent, MessageKind, Present, Refusal
from .._abi.monitor import PARAMETER_ALIGNMENT, PARAMETERS, CallRecord, Kind
from .._abi.oscalls import OS_CALLS, Audience, OsCall
from .._abi.osrecords import HELD_WRITES
from . import box_calls, handle_calls, name_calls, path_calls, socket_calls
from .errors import Refused, error
from .kernel import AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, U32, U64
from .network import is_well_formed
from .session import Session
from .tree import Follow

RECORD = struct.Struct("<" + CallRecord.FORMAT)
_RESULT = struct.Struct("<Q")
_EVENT = struct.Struct("<" + CallEvent.FORMAT)
_TEXTS = ("path", "new_path", "target")
_UNUSED = (Kind.NONE, 0, 0)
_INTEGER, _OUT = Kind.INTEGER, Kind.OUT

_Values = dict[str, Any]
_Subjects = tuple[bytes, bytes, bytes]
"""A call's path, new path and address."""


class _Plan(NamedTuple):
    """What the table says of a call, in the form that is quickest to check."""

    call: OsCall
    handler: Callable[..., int | None]
    parameters: tuple[tuple[str, Kind, range], ...]
    unused: tuple[int, ...]
    watched: bool
    on_sockets: bool


_HANDLERS = {
    name: function
    for family in (box_calls, handle_calls, path_calls, name_calls, socket_calls)
    for name, function in vars(family).items()
    if isinstance(function, FunctionType)
}


def _plan(call: OsCall) -> _Plan:
    parameters = tuple((each.name, each.kind, each.sizes) for each in call.arguments)
    unused = _UNUSED * (PARAMETERS - len(parameters))
    watched, handler = call.audience is Audience.POLICY, _HANDLERS[call.name]
    on_sockets = handler.__module__ == socket_calls.__name__
    return _Plan(call, handler, parameters, unused, watched, on_sockets)


_PLANS = {call.number: _plan(call) for call in OS_CALLS}
SOCKET_CALLS = [plan.call for plan in _PLANS.values() if plan.on_sockets]


def serve(session: Session, buffer: memoryview) -> None:
    """Turn the request in the buffer into its reply."""
    record = RECORD.unpack_from(buffer)
    plan = _PLANS.get(record[1])
    if plan is None:
        result = -errno.ENOSYS
    elif (values := _take(plan, record[3:], buffer)) is None:
        result = -errno.EINVAL
    else:
        result = _perform(session, plan, values)
    _RESULT.pack_into(buffer, CallRecord.OFFSETS["result"], result & U64)
    if plan:
        session.linux.replied(plan.call, buffer)


def _take(plan: _Plan, fields: tuple[int, ...], buffer: memoryview) -> _Values | None:
    """The parameters by name, or None if the request has the wrong shape."""
    values: _Values = {}
    at, end = 0, CallRecord.SIZE
    for name, kind, sizes in plan.parameters:
        given, size, value = fields[at : at + 3]
        at += 3
        if given != kind or size not in sizes:
            return None
        if kind is _INTEGER:
            values[name] = value & U32 if name in ("flags", "mode") else value  # C's `int`.
            continue
        if size:
            if value < end or value % PARAMETER_ALIGNMENT or value + size > len(buffer):
                return None
            end = value + size
        view = buffer[end - size : end]
        values[name] = bytes(view) if kind is _OUT else view
        if kind is _OUT and name in _TEXTS and b"\0" in values[name]:
            return None
    if "address" in values and not is_well_formed(values["address"], values["path"]):
        return None
    return values if fields[at:] == plan.unused else None


def _follow(name: str, flags: int) -> Follow:
    """What a call does with a link at the end of its first path."""
    if name in ("mkdir", "mkfifo", "unlink", "rmdir", "rename", "symlink"):
        return Follow.NEVER
    if name == "open":
        if path_calls.open_flags(flags) & os.O_CREAT:
            return Follow.NEVER if flags & (os.O_EXCL | os.O_NOFOLLOW) else Follow.UNLESS_SLASH
        stays = bool(flags & os.O_NOFOLLOW)
    elif name == "link":
        stays = not flags & AT_SYMLINK_FOLLOW
    else:
        stays = name == "readlink" or bool(flags & AT_SYMLINK_NOFOLLOW)
    return Follow.BEFORE_SLASH if stays else Follow.ALWAYS


def _resolve_handle(session: Session, plan: _Plan, values: _Values) -> _Subjects:
    takes_any = plan.on_sockets or plan.call.name == "close"
    handle = (session.handles.get if takes_any else session.handles.file)(values["handle"])
    values["handle"], address = handle, b""
    if "address" in values:
        values["address"] = session.network.resolve(values["address"], values.pop("path"))
        address = values["address"].text
    if handle and handle.socket:
        address = address or handle.socket.peer or handle.socket.local
    return handle.path if handle else b"", b"", address


def _resolve(session: Session, plan: _Plan, values: _Values) -> _Subjects:
    """Replace handles, paths and addresses by what they lead to."""
    if "handle" in values:
        return _resolve_handle(session, plan, values)
    if "directory" not in values:
        return b"", b"", b""
    start = session.handles.file(values.pop("directory"))
    follow = _follow(plan.call.name, values.get("flags", 0))
    place = values["path"] = session.grants.resolve(start, values["path"], follow)
    if "new_directory" not in values:
        return place.path, b"", b""
    start = session.handles.file(values.pop("new_directory"))
    new = values["new_path"] = session.grants.resolve(start, values["new_path"], Follow.NEVER)
    return place.path, new.path, b""


def _event(
    call: OsCall, values: _Values, subjects: _Subjects, result: int, refusal: Refusal
) -> bytes:
    size = len(values["data"]) if "data" in values else values.get("size")
    flags, mode = values.get("flags"), values.get("mode")
    if call.name == "open" and not path_calls.open_flags(values["flags"]) & path_calls.O_CREATING:
        mode = None
    fields = {Present.SIZE: size, Present.FLAGS: flags, Present.MODE: mode}
    present = sum(bit for bit, value in fields.items() if value is not None)
    numbers = (value or 0 for value in fields.values())
    head = _EVENT.pack(call.number, present, *numbers, result, refusal, *map(len, subjects))
    return head + b"".join(subjects)


def _perform(session: Session, plan: _Plan, values: _Values) -> int:
    call, options = plan.call, session.options
    are_held_writes = call.name == "write" and values["handle"] == HELD_WRITES
    subjects = _resolve(session, plan, values)
    only_takes_signals = call.name == "wait" and not (values["items"] or values["nanoseconds"])
    watched = plan.watched and not only_takes_signals
    refusal = Refusal.NONE
    try:
        asks = watched and options.ask and not options.unasked >> call.number & 1
        if asks and not session.channel.ask(_event(call, values, subjects, 0, refusal)):
            raise Refused(Refusal.POLICY)
        if are_held_writes and session.start.takes_held_writes:
            result = handle_calls.held_writes(session, values["data"])
        elif "handle" in values and values["handle"] is None:
            raise error(errno.EBADF)
        else:
            result = plan.handler(session, *values.values()) or 0
    except Refused as refused:
        result, refusal = -errno.EACCES, refused.refusal
    except OSError as failure:
        result = -(failure.errno if failure.errno in call.errors else errno.EIO)
    if watched and (refusal or options.trace):
        session.channel.send(MessageKind.CALL, _event(call, values, subjects, result, refusal))
    return result
