"""The inputs that each target starts from. The target's C file describes their form."""

import errno
import hashlib
import os
import re
import socket
import struct
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from conformance.brokers import wire
from minibox._abi import vault
from minibox._abi.anchors import Anchor, AnchorChange, AnchorEntry, AnchorName
from minibox._abi.image import ImageRegion, NodeKind, TrustedNode
from minibox._abi.monitor import PAGE_SIZE, Kind
from minibox._abi.oscalls import BY_NAME, OS_CALLS, Argument, Contents, Returns
from minibox._abi.osrecords import (
    HELD_WRITES,
    NO_OFFSET,
    PATH_SIZE,
    START_DIRECTORY,
    HeldWrite,
    Lock,
    Opened,
    Report,
    Times,
    WaitItem,
)
from minibox._abi.sockets import Address, OptionValue, SocketOperation, SocketOption
from minibox._abi.utpm import SEAL_MAGIC, SEAL_SIZE, SEAL_VERSION, SealHeader
from minibox._image._builder import build, collect, unpinned_data
from minibox._vault import layout, writer
from minibox.model import _keys

SEPARATOR = b"\xfe::\xfe"
_PROGRAM = b"/bin/busybox"


def parts(*each: bytes) -> bytes:
    return SEPARATOR.join(each)


def _number(value: int, size: int) -> bytes:
    return (value % (1 << 8 * size)).to_bytes(size, "little")


def _table(signature: bytes, body: bytes) -> bytes:
    return signature.ljust(36, b"\0") + body


def acpi() -> Iterator[bytes]:
    cpus = struct.pack("<8x4BI2B2x3I", 0, 8, 0, 4, 1, 9, 16, 0x1234, 1, 0)
    narrow = struct.pack("<4xI20xI8xI32xIB3xQB", 1, 0x604, 0x608, 0x400, 1, 0xCF9, 6)
    wide = narrow + struct.pack("<11xQ24xB3xQ24xB3xQ", 1, 1, 0x604, 1, 0x608)
    code = b"\x08_S3_\x12\x06\x04\1\1\0\0\x08\\_S5_\x12\x08\x04\x0a\x07\x0a\x05\0\0"
    window = _table(b"MCFG", struct.pack("<8xQ2x2B4x", 2, 0, 0))
    intel = _table(b"DMAR", struct.pack("<12x2H4xQ", 0, 16, 128))
    amd = _table(b"IVRS", struct.pack("<12x2BH4xQ8x", 0x10, 15, 24, 1))
    for root, fadt, iommu in ((b"\0", narrow, intel), (b"\1", wide, amd)):
        tables = _table(b"FACP", fadt), _table(b"APIC", cpus), window, iommu
        yield root + parts(*tables, _table(b"SSDT", code), _table(b"DSDT", code))


def _response(parameters: bytes = b"", handle: bytes = b"", code: int = 0) -> bytes:
    body = b"" if code else handle + struct.pack(">I", len(parameters)) + parameters + b"\0\0\1\0\0"
    return struct.pack(">HII", 0x8001 if code else 0x8002, 10 + len(body), code) + body


def _sized(size: int) -> bytes:
    return struct.pack(">H", size) + bytes(range(size))


def tpm() -> Iterator[bytes]:
    done, digest, handle = _response(), _response(_sized(32)), b"\x80\0\0\1"
    keyed = [_response(bytes(120)), _response(handle=handle), done, digest]
    keyed += [_response(_sized(48), handle), _response(code=0x922), digest]
    proved = [done, digest, done, done, done, _response(_sized(88) + _sized(20), handle)]
    proved += [_response(_sized(113) + _sized(70)), done]
    proved += [_response(_sized(AnchorChange.SIZE)), done]
    for choices in (b"\4", b"\6"):
        yield choices + parts(*keyed, digest, *proved)
    yield b"\3" + parts(*keyed, _response(code=0x18B), done, digest, done, *proved)


def blobs() -> Iterator[bytes]:
    root, header = bytes(32), SealHeader(SEAL_MAGIC, SEAL_VERSION)
    for size in (0, 40, SEAL_SIZE):
        yield b"\3" + _keys.encrypt(root, header, bytes(size))
        yield b"\4\x40\1" + bytes(size)
    yield b"\3" + _keys.seal_from_outside(_keys.public_seal_key(root), root, b"a secret", bytes)


def anchors() -> Iterator[bytes]:
    entries = [AnchorEntry(AnchorName(b"\1", bytes([n])), Anchor(b"root")) for n in range(4)]
    table = b"".join(entry.pack() for entry in entries[:3])
    change = AnchorChange(5, 3, 2, entries[2], hashlib.sha256(table).digest()).pack()
    swaps = b"".join(b"\1" + e.pack() for e in (entries[3], AnchorEntry(entries[0].name)))
    yield parts(b"\0\1" + _number(0, 8), b"", swaps)
    yield parts(b"\0\1" + _number(5, 8) + change, table, swaps)
    yield parts(b"\1\2" + _number(4, 8) + change, table[: 2 * AnchorEntry.SIZE], swaps)


def _image(image: bytes) -> bytes:
    return struct.pack("<HIB", 4096, len(image), 0b10) + image[:PAGE_SIZE].rstrip(b"\0")


def images() -> Iterator[bytes]:
    whole = build(collect(_PROGRAM, {}), [b"true"], {}, debug=False, unpinned=True)
    cut = tuple(area._replace(contents=area.contents[:PAGE_SIZE]) for area in whole.areas)
    yield _image(whole._replace(areas=cut).pack())
    yield _image(wire.image(ImageRegion(0x400000, 513, 5, PAGE_SIZE), pages=513))


_Call = tuple[wire.Argument, ...]


def _laid_out(name: wire.Argument, *given: wire.Argument) -> bytes:
    call = BY_NAME[str(name)]
    request = wire.request(call.name, *given)
    packed, compact = request.pack(), bytes([call.number])
    for each, parameter in zip(call.arguments, request.parameters, strict=True):
        size, value = parameter.size, parameter.value
        data = b"" if each.kind is Kind.IN else packed[value : value + size]
        if each.kind is Kind.INTEGER:
            compact += _number(value, 8)
        elif each.kind is Kind.OUT and each.limit == PATH_SIZE:
            compact += data + b"\0"
        else:
            compact += (_number(size // each.unit, 2) if each.limit else b"") + data
    return compact


def _scripts() -> Iterator[list[_Call]]:
    top, first, second = START_DIRECTORY, START_DIRECTORY + 1, START_DIRECTORY + 2
    unix = Address(socket.AF_UNIX).pack(), "/box/s/a"
    nowhere = Address().pack(), ""
    yield [("start",), ("clock",), ("memory", 0), ("report", Report().pack()), ("unpinned", 8, 0)]
    yield [
        ("open", top, "w/d/../new", os.O_RDWR | os.O_CREAT, 0o644),
        ("write", first, "data", NO_OFFSET),
        ("write", HELD_WRITES, HeldWrite(first, 4, 1).pack() + b"more", 0),
        ("seek", first, 0, 0),
        ("read", first, 16, 0),
        ("allocate", first, 0, 0, 64),
        ("truncate", first, "", 2),
        ("sync", first, 0),
        ("lock", first, 1, Lock(1).pack()),
        ("control", first, 3, 0, 4),
        ("wait", WaitItem(first, 1).pack(), 0),
        ("close", first),
    ]
    yield [
        ("open", top, "/box/w/d", os.O_DIRECTORY, 0),
        ("mkdir", first, "e", 0o755),
        ("symlink", first, "l", "../../r/f"),
        ("stat", first, "l", 0),
        ("readlink", 64, top, "w/l"),
        ("rename", top, "w/d", top, "w/moved", 0),
        ("locate", first, 64),
        ("readdir", first, 256),
        ("rmdir", first, "e"),
    ]
    yield [
        ("link", top, "w/f", top, "w/g", 0),
        ("chmod", top, "w/g", 0o600, 0),
        ("chown", top, "w/g", 0, 0, 0),
        ("utimes", top, "w/g", Times().pack(), 0),
        ("mkfifo", top, "w/p", 0o600),
        ("unlink", top, "w/g"),
        ("access", top, "w/frozen", os.R_OK, 0),
        ("statfs", top, "r"),
        ("open", top, "/etc/hosts", os.O_RDONLY, 0),
    ]
    yield [
        *[("socket", socket.AF_UNIX, socket.SOCK_STREAM)] * 2,
        ("bind", first, *unix, 0o700),
        ("listen", first, 1),
        ("connect", second, *unix),
        ("accept", first),
        ("send", second, "data", *nowhere, 0),
        ("receive", second + 1, 16, 0),
        ("socket_control", second, SocketOperation.PEER, 0, OptionValue().pack()),
    ]
    option = SocketOperation.SET, SocketOption.SO_REUSEADDR, OptionValue((1,)).pack()
    yield [
        ("socket", socket.AF_INET, socket.SOCK_DGRAM),
        ("socket_control", first, *option),
        ("bind", first, Address(socket.AF_INET, 80).pack(), "", 0),
    ]


def requests() -> Iterator[bytes]:
    for script in _scripts():
        yield parts(*(_laid_out(*call) for call in script))
    yield b"\xff" + wire.request("stat", START_DIRECTORY, "r/f", 0).pack()


def _answer(argument: Argument) -> bytes:
    if argument.contents is Contents.DIRECTORY_ENTRIES:
        return struct.pack("<2QHB5s", 1, 2, 24, 8, b"name") * 2
    if argument.contents is Contents.OPENED:
        return Opened(1).pack()
    return bytes(argument.unit) if argument.record else b"/a/path"


def replies() -> Iterator[bytes]:
    for call in OS_CALLS:
        coming = [each for each in call.arguments if each.kind in (Kind.IN, Kind.OUT_IN)]
        answers = [_answer(each) for each in coming]
        sizes = [_number(len(a), 2) for e, a in zip(coming, answers, strict=True) if e.limit]
        head = bytes([call.number]) + b"".join(sizes)
        result = len(answers[0]) if call.returns is Returns.COUNT and answers else 0
        failed = [head + _number(-errno.EIO, 8)] if errno.EIO in call.errors else []
        yield parts(head + _number(result, 8) + b"".join(answers), *failed)


def _plant(top: Path) -> None:
    (top / "folder/inner").mkdir(parents=True)
    (top / "folder/file").write_bytes(b"one".ljust(vault.VAULT_BLOCK_SIZE, b"\0") + b"two")
    (top / "link").symlink_to("folder/inner/../file")
    os.link(top / "folder/file", top / "again")


def boot() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder).resolve()
        _plant(top)
        collected = collect(_PROGRAM, {}, trust=[bytes(top)])
    nodes = [TrustedNode.unpack(node) for node in collected.table.nodes]
    # The target has one run of digests for all files.
    files = (replace(node, first=0) if node.kind == NodeKind.FILE else node for node in nodes)
    table = b"".join(node.pack() for node in files), bytes(collected.table.names), bytes(top)
    arguments = unpinned_data([b"program", b"word"], {b"KEY": b"value"})
    paths = b"link", b"folder/./inner//..", bytes(top / "again"), b"../absent/../x"
    reads = (_number(2, 3) + _number(513, 2) + path for path in paths)
    yield parts(*table, collected.program.elf.contents[:512], arguments, *reads)


class _Plain(layout.Cipher):
    def encrypt(self, block: bytes) -> tuple[bytes, vault.BlockPointer]:
        return block.ljust(vault.VAULT_BLOCK_SIZE, b"\0"), vault.BlockPointer(key=1)


def stored(name: str, data: bytes) -> Iterator[bytes]:
    """One of the OS's files, in pieces that leave out the long runs of zeros."""
    named = [vault.HEADER_NAME, vault.ROOT_NAME, vault.JOURNAL_NAME]
    head = bytes([12 + named.index(name) if name in named else int(name)]) + _number(len(data), 3)
    for piece in re.finditer(rb"(?s)[^\0](.{0,48}[^\0])*", data):
        yield head + _number(piece.start(), 3) + piece[0]


def protected_files() -> dict[str, bytes]:
    """A folder as `minibox vault import` writes it, under the target's cryptography."""
    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as folder:
        _plant(Path(source))
        writer.write(folder.encode(), _Plain(bytes(32)), source.encode())
        return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}


def protected_input(files: dict[str, bytes], program: bytes = b"\1\1\0\0") -> bytes:
    sealed = bytes(32) + vault.FolderSecret(header=b"\1").pack()
    header = vault.VaultHeader(
        vault.VAULT_MAGIC, vault.VAULT_VERSION, len(sealed), folder=b"\1/", sealed=sealed
    )
    files = {vault.HEADER_NAME: header.pack()} | files
    return parts(program, *(piece for each in files.items() for piece in stored(*each)))


def protected() -> Iterator[bytes]:
    files = protected_files()
    actions = b"".join(bytes([n, n + 1, n + 2, 12]) for n in range(8))
    yield bytes(4) + actions
    yield protected_input(files, b"\1\1\0\0" + actions)

    kind, entry = vault.JournalKind, vault.JournalEntry
    root = replace(vault.VaultRoot.unpack(files[vault.ROOT_NAME]), generation=2)
    journal = entry(kind.BLOCK, 1, 0).pack() + files["1"] + entry(kind.SIZE, 1, 1).pack()
    journal += entry(kind.COMMIT).pack() + root.pack()
    yield protected_input(files | {vault.JOURNAL_NAME: journal}, b"\1\1\1\2" + actions)

    header = vault.VaultHeader(
        vault.VAULT_MAGIC,
        vault.VAULT_VERSION,
        96,
        folder=b"\1/",
        handover=vault.Handover(b"\1\1", b"\1\7", (AnchorName(b"\2"),)),
        sealed=b"\2".ljust(32, b"\0") + vault.FolderSecret(header=b"\1").pack(),
        signature=b"\1",
    )
    yield protected_input(files | {vault.HEADER_NAME: header.pack()}, b"\1\7\1\1")


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    maker.__name__: maker
    for maker in (requests, replies, images, boot, protected, blobs, anchors, acpi, tpm)
}
