"""The installer of the examples, on any backend."""

import contextlib
import io
import os
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import minibox

from .rig import ROLLED_BACK, lay_out, snapshot, texts

EXAMPLES = Path(__file__).parents[2] / "runtime/examples"


def try_installer(folder: Path, backend: str) -> None:
    """The examples, with a package that touches a forbidden file last and one that does not."""
    shutil.copy(EXAMPLES / "installer.toml", folder)
    home = folder / "home"
    lay_out(home, {".profile": "mine", "bin/tool": "version 1"})
    before = snapshot(home, exact=True)

    def install(
        files: dict[str, str], command: Sequence[str | Path] = (), **options: Any
    ) -> minibox.Result:
        with tarfile.open(folder / "package.tar", "w") as package:
            for name, text in files.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.uid, entry.gid = len(text), os.geteuid(), os.getegid()
                package.addfile(entry, io.BytesIO(text.encode()))
        options = options or {"manifest": folder / "installer.toml"}
        with contextlib.chdir(folder):
            return minibox.run(command, backend=backend, stdin=b"", capture_output=True, **options)

    honest = {"bin/tool": "version 2", "share/tool/data": "data"}
    greedy = honest | {".profile": "tool &"}
    done = install(greedy)
    cause = f"the program broke rule 1 of the manifest: it wrote {home}/.profile"
    assert (done.status, done.messages) == (123, (cause, ROLLED_BACK))
    assert snapshot(home, exact=True) == before

    tar: list[str | Path] = ["/bin/busybox", "tar", "-xf", folder / "package.tar", "-C", home]
    grants = {"read": folder / "package.tar", "write": home}
    done = install(
        greedy, tar, transaction=True, policy=EXAMPLES / "careful_installer.py", **grants
    )
    assert (done.status, done.messages) == (123, ("the policy refused the commit", ROLLED_BACK))
    assert snapshot(home, exact=True) == before

    assert install(honest).status == 0
    assert texts(home) == honest | {".profile": "mine"}
