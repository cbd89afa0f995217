"""The errors that MiniBox reports, and the exit statuses that are its own."""

BROKEN_CONTRACT = 122
STOPPED_BY_POLICY = 123
TIMED_OUT = 124
FAILED = 125
NOT_RUNNABLE = 126
NOT_FOUND = 127


class MiniBoxError(Exception):
    """MiniBox failed or was misused. `status` is what the command exits with."""

    # Tracebacks and pickles name these classes where they are promised to stay.
    __module__ = "minibox"

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


class ModuleError(MiniBoxError):
    """A module has ended, and its state is gone."""

    __module__ = "minibox"


class VerificationError(MiniBoxError):
    """Evidence does not prove what was asked. `link` names the part of the chain that failed."""

    __module__ = "minibox"

    def __init__(self, link: str, reason: str) -> None:
        super().__init__(f"{link}: {reason}", 1)
        self.link = link

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.link, str(self).removeprefix(f"{self.link}: "))
