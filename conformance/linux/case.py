"""What a case is, and how its program is built."""

import subprocess
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
_COMPILERS = {
    "glibc": "gcc -static",
    "musl": "musl-gcc -static",
    "pie": "gcc -static-pie",
    "dynamic": "gcc",
    "dynamic-musl": "musl-gcc",
}


@dataclass(frozen=True)
class Case:
    """One table of a file in `cases/`. `libcs = [...]` there makes one case for each `libc`."""

    name: str
    command: str = ""
    """The whole command line, or the arguments if there is a `source`."""
    source: str = ""
    """The name of a C file in `programs/`."""
    libc: str = "glibc"
    libraries: str = ""
    flags: str = ""
    """For `minibox run`. Here and in `command`, <port> is free and <taken-port> is listened on."""
    routes: str = ""
    """A manifest, in which <here> is the working directory."""
    stdin: str = ""
    env: dict[str, str] = field(default_factory=dict)
    expect: str | None = None
    """The output, where the box must differ from Linux."""
    unchanged: list[str] = field(default_factory=list)
    """With `expect`: files that must stay as they were."""
    hidden: str = ""
    """If given, it runs in an empty folder, and must leave this text in no file or name."""
    guests: bool = False
    """Whether `make test` runs it on the backends that boot a guest, too."""

    def build(self, folder: Path) -> list[str]:
        """Return the start of the command line. A program that is in the folder is used again."""
        if not self.source:
            return []
        return [str(compile_program(self.source, folder, self.libc, self.libraries))]


def compile_program(source: str, folder: Path, libc: str = "glibc", libraries: str = "") -> Path:
    binary = folder / f"{source}-{libc}"
    if not binary.exists():
        options = ["-O1", "-pthread", "-o", str(binary), str(HERE / "programs" / f"{source}.c")]
        subprocess.run([*_COMPILERS[libc].split(), *options, *libraries.split()], check=True)
    return binary


def cases() -> Iterator[Case]:
    for path in sorted(HERE.glob("cases/*.toml")):
        for name, table in tomllib.loads(path.read_text(encoding="utf-8")).items():
            libcs = table.pop("libcs", None)
            case = Case(name, **table)
            yield from [replace(case, name=f"{name}.{c}", libc=c) for c in libcs or ()] or [case]
