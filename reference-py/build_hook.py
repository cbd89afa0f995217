"""Compiles the native parts of the package when a wheel is built."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def _borrow_bearssl(root: Path, folder: Path) -> dict[str, str]:
    """Return the compiler's environment. Where BearSSL is not installed, fetch Debian's build."""
    sys.path.insert(0, str(root / "reference-py"))
    from minibox import MiniBoxError
    from minibox._setup import debian, system

    if system.header("bearssl/bearssl.h", "libbearssl-dev").present():
        return {}
    # The machine's own release gives the same identities as installing the package would.
    release = platform.freedesktop_os_release()
    suite = release.get("VERSION_CODENAME") if release["ID"] == "debian" else None
    try:
        with debian.archive("it cannot be fetched", suite=suite or debian.SUITE) as archive:
            archive.unpack(folder, "libbearssl-dev")
    except MiniBoxError as error:
        sys.exit(f"MiniBox needs BearSSL to build (Debian: libbearssl-dev): {error}")
    includes = f"{folder}/usr/include:{folder}/usr/include/bearssl"
    return {"C_INCLUDE_PATH": includes, "LIBRARY_PATH": f"{folder}/usr/lib/x86_64-linux-gnu"}


class NativeParts(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # In a checkout, make keeps these parts up to date.
        if self.target_name != "wheel" or version == "editable":
            return
        if missing := [tool for tool in ("make", "gcc") if not shutil.which(tool)]:
            sys.exit(f"MiniBox needs {' and '.join(missing)} to build (Debian: build-essential)")
        self._scratch = tempfile.TemporaryDirectory()
        build = Path(self._scratch.name)
        python = shlex.quote(sys.executable).replace("$", "$$")
        places = [f"BUILD={build}", f"NATIVE={build}/native", f"PYTHON={python}"]
        environment = os.environ | _borrow_bearssl(Path(self.root), build / "bearssl")
        subprocess.run(
            ["make", "-j2", "native", *places], cwd=self.root, env=environment, check=True
        )
        build_data["force_include"][str(build / "native")] = "minibox/_native"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-linux_x86_64"
