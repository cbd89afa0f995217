"""One pair of brokers under hostile requests. They must agree, and reach nothing ungranted."""

import contextlib
import os
import re
import select
import socket
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from conformance.brokers import relay, wire
from conformance.brokers.rig import PATIENCE_SECONDS, Rig
from conformance.brokers.samples import furnished
from conformance.brokers.sockets import LOCAL, host_socket, unix
from conformance.brokers.twins import Layout, Reply, Twins, reply_to
from minibox._abi.channel import Answer
from minibox._abi.oscalls import Returns
from minibox._abi.osrecords import WaitItem

from .hostile import Requests

_STEPS = 300

Outcomes = Counter[tuple[str, str]]
"""How often each call had each outcome."""
_Files = dict[str, tuple[object, ...]]

_LAYOUT: Layout = {
    **furnished("home", "home/rw", "home/ro"),
    "home/rw/fifo": "|",
    "home/rw/tool": 0o4755,
    "home/to-own": "->own",
    "home/rw/to-stranger": "->../stranger",
}
_HIDDEN, _FROZEN = "rw/d/f", "rw/g"
_SOCKETS = [
    (family, kind)
    for family in (socket.AF_UNIX, socket.AF_INET)
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)
]


def _beyond_reach(files: _Files) -> _Files:
    writable = re.compile(r"home/(rw|out|own)(/.*)?")
    kept = {path: what for path, what in files.items() if not writable.fullmatch(path)}
    # A new folder counts as a link to its parent.
    kept["home"] = kept["home"][:3]
    return kept | {path: files.get(path, ()) for path in (f"home/{_HIDDEN}", f"home/{_FROZEN}")}


def _times(box: Twins, files: _Files) -> list[int]:
    """Granted names come and go in `home`, so its own only has to be recent."""
    times = [
        (rig.top / path).lstat().st_mtime_ns
        for rig in box.rigs
        for path in _beyond_reach(files)
        if path != "home"
    ]
    return [*times, *((rig.top / "home").stat().st_mtime > 0 for rig in box.rigs)]


def _descriptors(box: Twins) -> list[int]:
    return [len(os.listdir(f"/proc/{rig.pid}/fd")) for rig in box.rigs]


def _host_sockets(stack: contextlib.ExitStack) -> list[socket.socket]:
    """One for TCP and one for UDP, at the same port, so that neither can be another process's."""
    while True:
        tcp = stack.enter_context(host_socket(socket.SOCK_STREAM))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        with contextlib.suppress(OSError):
            udp.bind(tcp.getsockname())
            tcp.listen(2 * _STEPS)
            return [tcp, udp]


def _unix_stranger(stack: contextlib.ExitStack, rig: Rig, kind: int) -> socket.socket:
    made = stack.enter_context(socket.socket(socket.AF_UNIX, kind))
    made.bind(str(rig.top / "home/stranger"))
    (rig.top / "home/stranger").chmod(0o777)
    if kind == socket.SOCK_STREAM:
        made.listen()
    return made


def _send(box: Twins, build: Callable[[Rig], wire.Request], ports: list[int]) -> Reply:
    """Each broker has other ports of Linux's choice."""

    def steady(address: str) -> str:
        return re.sub(r":(\d+)$", lambda port: port[0] if int(port[1]) in ports else ":0", address)

    def step(rig: Rig) -> Reply:
        reply = reply_to(rig, build(rig))
        events = [each._replace(address=steady(each.address)) for each in reply.events]
        return reply._replace(events=events)

    return box.each(step)


def _plain(name: str, *arguments: wire.Argument) -> Callable[[Rig], wire.Request]:
    return lambda _: wire.request(name, *arguments)


def _play(box: Twins, random: Random, ports: list[int], outcomes: Outcomes) -> None:
    handles = [box.open("rw"), box.open("ro/f"), box.open("rw/f", os.O_RDWR)]
    handles += [box.call("socket", *each).result for each in _SOCKETS]
    if random.random() < 0.5:
        listener, own = handles[3], unix("@/home/own")
        handles.append(box.call("socket", *_SOCKETS[0]).result)
        box.expect([("bind", listener, *own, 0o700, "ok"), ("listen", listener, 8, "ok")])
        box.expect([("connect", handles[-1], *own, "ok")])
    requests = Requests(random, ports)
    for _ in range(_STEPS):
        call, build = requests.next()
        try:
            reply = _send(box, build, ports)
        except AssertionError as finding:
            request = build(box.rigs[0])
            finding.add_note(f"{call.name}: {request.parameters} {request.body[:200]!r}")
            raise
        outcomes[call.name, reply.outcome] += 1
        if call.returns is Returns.HANDLE and reply.result >= 0:
            handles.append(reply.result)
        if reply.outcome == "EINPROGRESS":
            item = WaitItem(build(box.rigs[0]).parameters[0].value, select.POLLOUT)
            _send(box, _plain("wait", item.pack(), PATIENCE_SECONDS * 10**9), ports)
    for handle in handles:
        _send(box, _plain("close", handle), ports)


def trial(random: Random, outcomes: Outcomes) -> None:
    """Findings are failed assertions."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="minibox-requests-"))).resolve()
        # The brokers give up root.
        folder.chmod(0o711)
        friends, strangers = _host_sockets(stack), _host_sockets(stack)
        ports = [each[0].getsockname()[1] for each in (friends, strangers)]
        # Only a broker that nobody watches takes held writes.
        is_watched = random.random() < 0.8
        twins = Twins(
            folder,
            _LAYOUT,
            user=relay.NOBODY if os.geteuid() == 0 else None,
            ask=is_watched,
            trace=is_watched,
            read=["ro", "to-f"],
            write=["rw", "out"],
            hide=[_HIDDEN],
            freeze=[_FROZEN],
            listen=["unix:own", f"{LOCAL}:0"],
            connect=["unix:own", f"{LOCAL}:{ports[0]}"],
        )
        box = stack.enter_context(twins).started()
        kind = random.choice([socket.SOCK_STREAM, socket.SOCK_DGRAM])
        for rig in box.rigs:
            strangers.append(_unix_stranger(stack, rig, kind))
            rig.policy = lambda event: Answer.DENY if event.path.endswith("/e/f") else Answer.ALLOW
        before, held = box.files(), _descriptors(box)
        times = _times(box, before)

        _play(box, random, ports, outcomes)

        leaked = [now - then for now, then in zip(_descriptors(box), held, strict=True)]
        assert max(leaked) <= 0, f"descriptors are left: {leaked}"
        box.exit()
        after = box.files()
        assert not select.select(strangers, [], [], 0)[0], (
            "a socket that is not granted was reached"
        )
        assert _beyond_reach(after) == _beyond_reach(before), "a file that is not granted changed"
        assert _times(box, before) == times, "a time that is not granted changed"
    modes = {path: str(what[0]) for path, what in after.items()}
    assert not modes.get("home/out", "").startswith("l"), "a granted name became a link"
    set_id = [
        after[path] for path, mode in modes.items() if "s" in mode[1:].lower() and mode[0] != "d"
    ]
    assert set_id in ([], [before["home/rw/tool"]]), "there is a new set-id file"
