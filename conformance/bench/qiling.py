"""`model` beside Qiling, which also runs Linux programs on Unicorn and serves them from Python."""

import shutil
import subprocess
import sys
from collections.abc import Iterator

from minibox._folders import cache_folder

from .figure import Figure
from .sandboxes import Sandbox, box
from .timing import compare
from .workloads import write_text

_QILING = "qiling==1.4.6"
_RUN_QILING = """
import sys
from qiling import Qiling
from qiling.const import QL_VERBOSE
Qiling(sys.argv[1:], ".", verbose=QL_VERBOSE.DISABLED).run()
"""


def _qiling() -> Sandbox | None:
    """It pins other versions of Unicorn and capstone, so it gets an environment of its own.

    Its root is the working directory, which must hold the program.
    """
    home = cache_folder() / _QILING.replace("==", "-")
    python = str(home / "bin/python")
    steps = ([sys.executable, "-m", "venv", str(home)], [python, "-m", "pip", "install", _QILING])
    if not (home / "ready").exists():
        if any(subprocess.run(step, capture_output=True).returncode for step in steps):
            print(f"{_QILING} cannot be installed, and is left out", file=sys.stderr)
            return None
        (home / "ready").touch()
    return lambda command: [python, "-c", _RUN_QILING, *command]


def against_model() -> Iterator[Figure]:
    if not (qiling := _qiling()):
        return
    write_text(4)
    shutil.copy("/bin/busybox", "busybox")
    for what, words, times_faster in (
        ("gzip of 4 MiB", "gzip -c text", 2.5),
        ("dd bs=1 of 100,000", "dd if=text bs=1 count=100000 status=none", 20),
    ):
        command = ["./busybox", *words.split()]
        costs = compare({"model": box("model")(command), "qiling": qiling(command)}, 3)
        ratio = costs["model"].cpu_seconds / costs["qiling"].cpu_seconds
        yield Figure("model", f"{what}, CPU time / Qiling's", ratio, 1 / times_faster)
