"""The cost of a switch to the RE and back on `kvm`, by the kind and size of its parameter."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from minibox._folders import native_part
from minibox._module import builder

from .figure import ROUNDS, Figure
from .timing import compare

_PROGRAMS = Path(__file__).parent / "programs"
_SIZES = (8, 4096, 65536)
_CALLS = 2000
_GATES = """
entry repeat(kind: u8 in 0..3, count: u32)
host integer(value: u64)
host given(data: bytes[{size}])
host taken(out data: bytes[{size}])
host swapped(inout data: bytes[{size}])
"""


def _command(size: int) -> list[str]:
    """A module for each size, since every entry translates a buffer that fits its largest call."""
    folder, sdk, define = Path(f"kinds-{size}"), native_part("include"), f"-DSIZE={size}"
    folder.mkdir()
    (folder / "kinds.gates").write_text(_GATES.format(size=size))
    builder.build(folder / "kinds.gates", [f"{_PROGRAMS}/kinds.c", define], folder)
    sources = [f"{_PROGRAMS}/switches.c", f"{sdk}/libminibox.a"]
    options = ["-O2", define, f"-I{folder}", f"-I{sdk}", "-o", f"{folder}/host"]
    subprocess.run(["gcc", *options, *sources], check=True)
    return [f"{folder}/host", f"{folder}/kinds.module", str(_CALLS)]


def on_kvm() -> Iterator[Figure]:
    for size, cost in compare({str(size): _command(size) for size in _SIZES}, ROUNDS).items():
        for kind, nanoseconds in cost.parts.items():
            if kind != "integer" or size == str(_SIZES[0]):
                what = f"a switch with {kind} of {int(size):,} bytes, microseconds"
                yield Figure("kvm", what, nanoseconds / _CALLS / 1000, None)
