"""The guide to policies, followed as a reader would: its files are saved and its commands typed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = Path(__file__).parent.parent.parent / "docs/policies.md"


@pytest.mark.slow
def test_each_command_prints_what_the_guide_shows(tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    typed, guide = 0, GUIDE.read_text()
    if os.getuid() == 0:  # As the guide says, root's trace lacks the first call.
        guide = guide.replace('{"name": "stat"\n', "", 1).replace("line 4: deny", "line 3: deny")
    for kind, block in re.findall(r"^```(python|console)\n(.*?)^```", guide, re.S | re.M):
        if kind == "python":
            (tmp_path / block.split()[1]).write_text(block)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            done = subprocess.run(
                f"({command}) 2>&1 </dev/null",
                shell=True,
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            assert done.stdout.replace(str(tmp_path), "/home/you").split() == shown.split(), command
            typed += 1
    assert typed >= 7
