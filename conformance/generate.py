"""`python -m conformance.generate FOLDER` writes the C headers of the agent and the puppet."""

import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from minibox._generate import survey
from minibox._generate.c_layouts import declarations, header, member_name

from . import wire
from .bare import post
from .puppet import layout


def _write(folder: Path, name: str, module: ModuleType, more: Iterable[str] = ()) -> None:
    body = ["#include <minibox/monitor.h>", *declarations(module), *more]
    (folder / f"{name}.h").write_text(header(name, survey.doc(module), body), encoding="utf-8")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # Assembly cannot use an enumeration.
    places = [f"#define PLACE_{place.name} {place:#x}" for place in layout.Place]
    traps = (f"X({member_name(at)}, {member_name(vector)})" for at, vector in layout.TRAPS.items())
    _write(folder, "wire", wire)
    _write(folder, "bare", post)
    _write(folder, "puppet", layout, [*places, f"#define PUPPET_EACH_TRAP(X) {' '.join(traps)}"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
