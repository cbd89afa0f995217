"""Lets an installer write where it likes, and keeps its work only if it left these files alone."""

import os
from collections.abc import Sequence

import minibox

FORBIDDEN = {".profile", ".bashrc", "authorized_keys"}


class CarefulInstaller(minibox.Policy):
    def check_commit(self, changes: Sequence[minibox.Change]) -> minibox.Verdict:
        if any(os.path.basename(change.path) in FORBIDDEN for change in changes):
            return minibox.Verdict.DENY
        return minibox.Verdict.ALLOW
