"""The programs that are lied to, and the scratch folder of one run."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from conformance.linux.case import compile_program
from conformance.targets import built

MARKER = b"~" * 7
"""Seven bytes of ciphertext do not come out so by chance."""
CANARY_FINDING = 77
_BUSYBOX = "/bin/busybox"
_CANARY_STEPS = 600
_TRUSTED_SIZE = 300_000
_KEEP_A_SECRET = (
    "m=$0$0$0$0; m=$m$m$m; for n in 1 2 3; do echo $m$n >vault/$m$n; done; "
    'for f in vault/*; do read line <$f; test "vault/$line" = $f || exit 1; echo ok; done'
)


class Setting(NamedTuple):
    """What a command may depend on."""

    builds: Path
    seed: int
    ports: tuple[int, int]
    """Of the campaign's own TCP and UDP sockets."""


class Program(NamedTuple):
    command: Callable[[Setting], list[str]]
    before: Callable[[Setting], list[str]] | None = None
    """A run with no lies that comes first, under the same identity."""
    is_canary: bool = False
    protects: bool = False
    trusts: bool = False
    unpinned: bool = False
    debug: bool = False
    secret: bytes = MARKER
    """What the OS must never see."""


def _canary(kind: str, steps: int, setting: Setting) -> list[str]:
    return [str(each) for each in (built("canary"), setting.seed, steps, kind, *setting.ports)]


def canary(kind: str, steps: int = _CANARY_STEPS) -> Callable[[Setting], list[str]]:
    return functools.partial(_canary, kind, steps)


def _busybox(*words: str) -> Callable[[Setting], list[str]]:
    return lambda _: [_BUSYBOX, *words]


def _compiled(source: str, *words: str) -> Callable[[Setting], list[str]]:
    def command(setting: Setting) -> list[str]:
        binary = compile_program(source, setting.builds, libraries="-lsqlite3 -lm -w -Wl,-w")
        return [str(binary), *words]

    return command


_LEDGER = _compiled("ledger", "sqlite", "4")
PROGRAMS = {
    "canary": Program(canary("plain"), is_canary=True),
    "canary-trusted": Program(canary("trusted"), is_canary=True, trusts=True),
    "canary-protected": Program(canary("protected", 150), is_canary=True, protects=True),
    "canary-reopened": Program(
        canary("protected", 150), canary("protected", 0), True, protects=True, unpinned=True
    ),
    "echo": Program(_busybox("echo", "some", "words"), unpinned=True),
    "debug-echo": Program(_busybox("echo"), debug=True),
    "ls": Program(_busybox("ls", "-lR", "plain")),
    "cp": Program(_busybox("cp", "-a", "plain", "copy")),
    "tar": Program(_busybox("tar", "cf", "archive", "plain")),
    "sort": Program(_busybox("sort", "-o", "sorted", "plain/a", "-")),
    "shell": Program(_busybox("sh", "-c", _KEEP_A_SECRET, "~"), protects=True),
    "dynamic-ls": Program(lambda _: ["/bin/ls", "-l", "plain"], trusts=True),
    "sqlite": Program(_compiled("sqlite", "2000")),
    "sqlite-wal": Program(_compiled("wal")),
    "file-calls": Program(_compiled("file_calls")),
    "aliases": Program(_compiled("aliases")),
    "sqlite-protected": Program(_LEDGER, _LEDGER, protects=True, secret=b"CREATE TABLE"),
}


def furnish() -> None:
    """Fill the working directory."""
    for folder in ("plain/d", "trusted", "vault"):
        os.makedirs(folder)
    Path("plain/a").write_text("".join(f"line {n * 7919 % 1000}\n" for n in range(2500)))
    Path("plain/b").write_text("short\n")
    Path("plain/d/f").write_bytes(bytes(9000))
    Path("plain/e").symlink_to("a")
    pattern = bytes(range(113)) * (_TRUSTED_SIZE // 113 + 1)
    Path("trusted/data").write_bytes(pattern[:_TRUSTED_SIZE])
