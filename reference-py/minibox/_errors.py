"""The errors that MiniBox reports, and the exit statuses that are its own."""

BROKEN_CONTRACT = 122
STOPPED_BY_POLICY = 123
TIMED_OUT = 124
FAILED = 125
NOT_RUNNABLE = 126
NOT_FOUND = 127


class MiniBoxError(Exception):
    """MiniBox failed or was misused. `status` is what the command exits with."""

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


class ModuleError(MiniBoxError):
    """A module has ended, and its state is gone."""


class VerificationError(MiniBoxError):
    """Evidence does not prove what was asked. `link` names the part of the chain that failed."""

    def __init__(self, link: str, reason: str) -> None:
        super().__init__(f"{link}: {reason}", 1)
        self.link = link
