"""The manual's first module does what the manual says."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/modules.md"


def test_the_first_module(tmp_path):
    *sources, script = re.findall(r"```\w*\n(.*?)```", PAGE.read_text(), re.DOTALL)[:5]
    for name, text in zip(("dice.gates", "dice.c", "host.py", "host.c"), sources, strict=True):
        (tmp_path / name).write_text(text)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.stdout.splitlines()[1:], done.stderr) == (["8 20", "8 20"], "")
