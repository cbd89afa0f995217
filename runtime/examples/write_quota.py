"""A policy: the program may write 1,000 bytes to files, and is stopped at the next."""

import minibox


class WriteQuota(minibox.Policy):
    watches = ("write", "allocate", "truncate")

    def __init__(self) -> None:
        self.left = 1000

    def check(self, call: minibox.Call) -> minibox.Verdict:
        if call.path:
            self.left -= call.size or 0
        return minibox.Verdict.ALLOW if self.left >= 0 else minibox.Verdict.KILL
