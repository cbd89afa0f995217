"""`model` beside Qiling, which also runs Linux programs on Unicorn and serves them from Python.

Both run the same command line with the same Unicorn, log nothing, and must print what Linux does.
"""

import importlib.metadata
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from minibox._folders import cache_folder

from .figure import Figure
from .sandboxes import Sandbox, box, linux
from .timing import compare
from .workloads import write_text

_VERSION = "1.4.6"
_ROUNDS = 3
_RUN = """
import sys
from qiling import Qiling
from qiling.const import QL_VERBOSE
emulator = Qiling(sys.argv[1:], "/", verbose=QL_VERBOSE.DISABLED)
emulator.run()
sys.exit(emulator.os.exit_code)
"""
# What dd says of its work is on standard error, and is to be compared too.
_JOINED = ["/bin/sh", "-c", 'exec "$@" 2>&1', "-"]

# Qiling opens no relative path for this program, and tells it that every stream is a terminal.
_DD = "dd if={text} bs=1 status=noxfer"
_ROWS = (
    ("gzip of 4 MiB", "gzip -c -f {text}", 1 / 2.5),
    ("dd bs=1 of 100,000 to /dev/null", f"{_DD} count=100000 of=/dev/null", 1 / 20),
    ("dd bs=1 of 100,000 to a file", f"{_DD} count=100000 of={{text}}.copy", 1 / 20),
    # No write to a stream is held back, so each of these passes through the model and the broker.
    ("dd bs=1 of 20,000 to standard output", f"{_DD} count=20000", None),
)


def _installed() -> Sandbox | None:
    """It pins other versions of our dependencies, so it gets an environment of its own."""
    unicorn = importlib.metadata.version("unicorn")
    home = cache_folder() / f"qiling-{_VERSION}-unicorn-{unicorn}"
    python = str(home / "bin/python")
    steps = (
        [sys.executable, "-m", "venv", str(home)],
        [python, "-m", "pip", "install", f"qiling=={_VERSION}", f"unicorn=={unicorn}"],
    )
    if not (home / "ready").exists():
        if any(subprocess.run(step, capture_output=True).returncode for step in steps):
            print(f"Qiling {_VERSION} cannot be installed, and is left out", file=sys.stderr)
            return None
        (home / "ready").touch()
    return lambda command: [python, "-c", _RUN, *command]


def against_model() -> Iterator[Figure]:
    if not (qiling := _installed()):
        return
    write_text(4)
    places = {"linux": linux, "model": box("model"), "qiling": qiling}
    for what, line, target in _ROWS:
        command = [
            "/bin/busybox",
            *(word.format(text=Path.cwd() / "text") for word in line.split()),
        ]
        costs = compare({name: _JOINED + run(command) for name, run in places.items()}, _ROUNDS)
        ours, theirs = costs["model"].cpu_seconds, costs["qiling"].cpu_seconds
        yield Figure("model", f"{what}, CPU seconds", ours, None)
        yield Figure("model", "the same / Qiling's", ours / theirs, target)
