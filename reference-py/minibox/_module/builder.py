"""From a declaration and C to a module's file."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._abi.image import IMAGE_MAGIC
from .._abi.module import (
    MODULE_ADDRESS,
    MODULE_CODE,
    MODULE_ENTRY_STRIDE,
    MODULE_HEAP,
    MODULE_MAGIC,
    MODULE_STACK,
    MODULE_STACK_SIZE,
    MODULE_VERSION,
    ModuleCode,
    ModuleHeader,
)
from .._abi.monitor import ABI_VERSION, Config, Permission
from .._errors import MiniBoxError
from .._folders import native_part
from .._image import _elf
from .._image._format import Image
from .._image._placement import Area, page_up
from .._launch.files import read_limited
from .._text import shown
from . import declaration, gates
from .interface import Interface

SIZE_LIMIT = 256 << 20

_FLAGS = """
    -O2 -g -Wall -Werror=implicit-function-declaration -ffreestanding -fno-pie -fcf-protection=none
    -fstack-protector-strong -fstack-clash-protection -fno-asynchronous-unwind-tables
    -ffunction-sections -fdata-sections -U_FORTIFY_SOURCE -static -no-pie -nostdlib
    -Wl,--gc-sections,--build-id=none,-z,max-page-size=4096,-z,noexecstack
"""
_MARKS = {
    ".h": gates.MARK.encode(),
    ".c": gates.MARK.encode(),
    ".elf": b"\x7fELF",
    ".module": IMAGE_MAGIC.to_bytes(8, "little"),
}
"""How each kind of output starts."""


def _declared(path: Path) -> tuple[str, Interface]:
    data = read_limited(bytes(path), "the declaration", declaration.SIZE_LIMIT)
    interface, name = declaration.parse(data, shown(bytes(path))), path.stem.replace("-", "_")
    if not re.fullmatch(r"(?!(host|minibox|mb)(_|$))[A-Za-z]\w{0,62}", name, re.ASCII):
        raise MiniBoxError(
            f"{shown(bytes(path))}: the file's name starts the module's names in C, so it must be "
            "letters, digits, - and _, and not begin with the word host, minibox or mb"
        )
    return name, interface


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the outputs of an earlier build, and nothing else."""
    paths = {folder / name: contents for name, contents in files.items()}
    for path in filter(os.path.lexists, paths):
        mark = _MARKS[path.suffix]
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(mark)) == mark:
                    continue
        raise MiniBoxError(f"{shown(bytes(path))} is in the way: this command did not write it")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".minibox-", dir=folder) as drafts:
        for path, contents in paths.items():
            Path(drafts, path.name).write_bytes(contents)
        for path in paths:
            Path(drafts, path.name).replace(path)


def generate(declared: Path, output: Path) -> None:
    _write(output, gates.generate(*_declared(declared)))


def _link(name: str, generated: Mapping[str, bytes], inputs: Sequence[str]) -> bytes:
    compiler, runtime = shlex.split(os.environ.get("CC") or "gcc"), native_part("module/runtime.a")
    with tempfile.TemporaryDirectory(prefix="minibox-") as folder:
        scratch = Path(folder)
        _write(scratch, generated)
        command = [*compiler, *_FLAGS.split(), f"-I{scratch}", f"-I{native_part('include')}"]
        # So that an entry point with other parameters than those declared does not compile.
        command += ["-include", f"{scratch}/{name}_module.h", f"{scratch}/{name}_gates.c", *inputs]
        command += [f"-T{native_part('module/link.ld')}", str(runtime), "-lgcc"]
        command += ["-o", f"{scratch}/linked"]
        try:
            status = subprocess.run(command, check=False).returncode
        except OSError as error:
            cause = f"cannot run the C compiler {shown(error.filename)}: {error.strerror}"
            raise MiniBoxError(f"{cause}; install gcc, or set CC") from None
        if status or not (scratch / "linked").exists():
            raise MiniBoxError(
                f"the module did not build. It must define {name}_ENTRY for each entry point, and "
                "has no more of the C library than minibox_module.h lists"
            )
        return (scratch / "linked").read_bytes()


def _areas(linked: bytes) -> list[Area]:
    """Linux would fill a segment's last page from the file, where paths and symbols follow."""
    try:
        segments = _elf.parse(linked).segments
    except _elf.Unusable as reason:
        raise MiniBoxError(f"the linked module {reason}") from None
    if sum(segment.memory_size for segment in segments) > SIZE_LIMIT:
        raise MiniBoxError(f"the module's code and data exceed {SIZE_LIMIT >> 20} MiB; use malloc")
    aligned = all(segment.address == segment.first_page for segment in segments)
    if not aligned or segments[0].address != MODULE_CODE or segments[-1].end > MODULE_HEAP:
        raise MiniBoxError("the compiler's flags have moved the module from its addresses")
    return [
        Area(s.address, page_up(s.memory_size), s.permissions, linked[s.offset :][: s.file_size])
        for s in segments
    ]


def _pack(interface: Interface, linked: bytes) -> Image:
    areas, text = _areas(linked), interface.canonical
    code = ModuleCode.unpack(areas[0].contents)
    header = ModuleHeader(
        MODULE_MAGIC, MODULE_VERSION, code.needs_root, interface.digest, len(text)
    )
    head = header.pack() + text
    own = (
        Area(MODULE_ADDRESS, page_up(len(head)), Permission.READ, head),
        Area(MODULE_STACK, MODULE_STACK_SIZE, Permission.READ | Permission.WRITE, b""),
    )
    places = range(len(interface.entries))
    config = Config(
        version=ABI_VERSION,
        entries=tuple(code.first_entry + MODULE_ENTRY_STRIDE * entry for entry in places),
        syscall_entry=code.syscall_entry,
        upcall_entry=code.upcall_entry,
        upcall_frame=code.upcall_frame,
    )
    return Image(tuple(area.filled() for area in (*own, *areas)), config)


def build(declared: Path, inputs: Sequence[str], output: Path) -> bytes:
    """Write the module and its gates, and return its identity. `inputs` go to the compiler."""
    name, interface = _declared(declared)
    generated = gates.generate(name, interface)
    linked = _link(name, generated, inputs)
    image = _pack(interface, linked)
    _write(output, generated | {f"{name}.module.elf": linked, f"{name}.module": image.pack()})
    return image.identity()
