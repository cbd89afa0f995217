"""The channel between a broker and the launcher that started it: a byte stream of messages.

The broker sends. The launcher answers each `QUESTION` with one byte, an `Answer`. At any time it
may also send a byte that passes on a signal. When the channel closes, the broker ends the run.
"""

from .schema import Constant, Described, Record, i64, u32, u64

SIGNAL_HINT = Constant(0x80, "Plus a signal of `OUTSIDE_SIGNALS`: the byte that passes it on.")


class MessageKind(Described):
    """What follows a `Message`."""

    IDENTITY = 1, "The digest that the monitor returned from `finalize`."
    QUESTION = 2, "A `CallEvent` that waits for the policy. Sent only if there is one."
    CALL = 3, "A `CallEvent` that is done. Sent if it was refused, or if there is a trace."
    REPORT = 4, "A `Report`, as the MIEE sent it."
    STOPPED = 5, "A `Stopped`. It is the last message."
    FAILED = 6, "One line of UTF-8 that says why the broker cannot go on. It is the last message."
    SIGNALS_TAKEN = 7, "The signals that `wait` has just returned, in 64 bits."
    ONE_CPU = 12, "Nothing. A dedicated core was asked for, and the broker has only one CPU."
    DEBUG = 13, "The answer in a `debug` call. The launcher sends `ALLOW`, then a `DebugOrder`."


class Message(Record):
    """The start of every message."""

    kind: int = u32("A `MessageKind`.")
    size: int = u32("How many bytes follow.")


class Answer(Described):
    """A policy's verdict."""

    ALLOW = 0, "Go on to the grants."
    DENY = 1, "Reply with `EACCES`."
    KILL = 2, "End the run without making the call."


class Refusal(Described):
    """Why the box itself gave `EACCES`."""

    NONE = 0, "It did not."
    POLICY = 1, "The policy denied the call."
    READ = 2, "The path is not granted for reading."
    WRITE = 3, "The path is not granted for writing."
    WRITE_NEW = 4, "The new path is not granted for writing."
    FORBIDDEN = 5, "No grant could allow it."
    LISTEN = 6, "The address is not granted for listening."
    CONNECT = 7, "The address is not granted for connecting."


class Present(Described):
    """Bits that say which fields of a `CallEvent` apply."""

    SIZE = 1, "`size` does."
    FLAGS = 2, "`flags` does."
    MODE = 4, "`mode` does."


class CallEvent(Record):
    """An OS call, without its data. The path, new path and address follow; any may be empty."""

    number: int = u32("Of the OS call.")
    present: int = u32("`Present` bits.")
    size: int = u64()
    flags: int = u64()
    mode: int = u64()
    result: int = i64("Zero in a question.")
    refusal: int = u64("A `Refusal`; `NONE` in a question.")
    path_size: int = u32()
    new_path_size: int = u32()
    address_size: int = u64("The address is text, as in a grant.")


class Stopped(Record):
    """How the MIEE ended."""

    stop: int = u64("A `Stop`: `EXITED`, `FAULTED` or `KILLED`.")
    value: int = u64("As the monitor returned it.")
