"""A policy: once the program has opened a file named `*.secret`, it has no network."""

import minibox
from minibox import Verdict


class NoNetworkAfterSecret(minibox.Policy):
    watches = ("open", "rename", "link", "connect", "send", "listen", "accept")

    def __init__(self) -> None:
        self.knows_a_secret = False

    def check(self, call: minibox.Call) -> Verdict:
        if call.path is None:  # A socket, which may have been connected before.
            return Verdict.DENY if self.knows_a_secret else Verdict.ALLOW
        # Giving a secret another name counts too.
        self.knows_a_secret |= call.path.endswith(".secret")
        return Verdict.ALLOW
