"""The ways to run a command: on Linux, in the box, and in the sandboxes that it is compared with.

Each lets the command read and write the working directory, and reach loopback.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

Sandbox = Callable[[Sequence[str]], list[str]]


def linux(command: Sequence[str]) -> list[str]:
    return [*command]


def box(backend: str, *flags: str) -> Sandbox:
    minibox = str(Path(sys.executable).with_name("minibox"))
    grants = ["--write", ".", "--connect", "127.0.0.1:*", "--state", "../state"]
    return lambda command: [minibox, "run", "--backend", backend, *grants, *flags, *command]


def _bubblewrap(command: Sequence[str]) -> list[str]:
    binds = ["--ro-bind", "/", "/", "--bind", os.getcwd(), os.getcwd(), "--dev", "/dev"]
    return ["bwrap", *binds, "--unshare-all", "--share-net", *command]


def _runsc(command: Sequence[str]) -> list[str]:
    """Its files and its network are the host's, as the box's are.

    `runsc do` would be shorter, but to reach a network it changes the host's routing.
    """
    here = os.getcwd()
    bundle = Path(tempfile.mkdtemp(dir="..")).resolve()
    specification = {
        "ociVersion": "1.0.0",
        "root": {"path": "/", "readonly": True},
        "process": {"args": [*command], "cwd": here},
        "mounts": [{"type": "bind", "source": here, "destination": here, "options": ["rw"]}],
    }
    (bundle / "config.json").write_text(json.dumps(specification))
    options = ["--network=host", "--file-access-mounts=exclusive", "--ignore-cgroups"]
    options += ["--rootless"] if os.geteuid() else []
    return ["runsc", f"--root={bundle}", *options, "run", f"--bundle={bundle}", bundle.name]


def _works(sandbox: Sandbox) -> bool:
    argv = sandbox(["/bin/busybox", "true"])
    if shutil.which(argv[0]) and subprocess.run(argv, capture_output=True).returncode == 0:
        return True
    print(f"{Path(argv[0]).name} does not run here, and is left out", file=sys.stderr)
    return False


@functools.cache
def peers() -> dict[str, Sandbox]:
    known = {"bubblewrap": _bubblewrap, "runsc": _runsc}
    return {name: sandbox for name, sandbox in known.items() if _works(sandbox)}
