"""What a declaration says: the functions that cross a module's boundary, and their limits."""

import hashlib
from dataclasses import dataclass

from .._abi.monitor import PAGE_SIZE, PARAMETER_ALIGNMENT, CallRecord

REQUEST, REPLY = 1, 2
DIRECTIONS = {"in": REQUEST, "out": REPLY, "inout": REQUEST | REPLY}
INTEGERS = {
    "bool": (0, 1),
    **{f"u{bits}": (0, (1 << bits) - 1) for bits in (8, 16, 32, 64)},
    **{f"i{bits}": (-(1 << bits - 1), (1 << bits - 1) - 1) for bits in (8, 16, 32, 64)},
}
BUFFERS = ("bytes", "text")
RESULT = "result"
WORD_SIZE = 8


@dataclass(frozen=True)
class Value:
    """A parameter, or the one named `RESULT`."""

    name: str
    type: str
    direction: str
    low: int
    high: int
    """With `low`, the limits on the integer or on the size."""
    bound: int | None = None
    """The place of an earlier `in` parameter that is an upper limit too."""

    @property
    def has_bytes(self) -> bool:
        return self.type in BUFFERS

    def goes(self, way: int) -> bool:
        return bool(DIRECTIONS[self.direction] & way)


@dataclass(frozen=True)
class Function:
    kind: str
    """`entry` or `host`."""
    name: str
    values: tuple[Value, ...]

    def going(self, way: int) -> list[Value]:
        return [value for value in self.values if value.goes(way)]

    def room(self, way: int) -> int:
        """The size of the largest message."""
        return sum(WORD_SIZE + value.high * value.has_bytes for value in self.going(way))

    def spell(self, value: Value) -> str:
        """Return a value's type and limits, as they are declared."""
        high = value.high if value.bound is None else self.values[value.bound].name
        if value.type == "bool":
            return value.type
        if not value.has_bytes:
            return f"{value.type} in {value.low}..{high}"
        if value.type == "bytes" and value.low == high:
            return f"bytes[{high}]"
        return f"{value.type}[{value.low or ''}..{high}]"

    def __str__(self) -> str:
        parameters = ", ".join(
            f"{value.direction} {value.name}: {self.spell(value)}"
            for value in self.values
            if value.name != RESULT
        )
        results = (f" -> {self.spell(value)}" for value in self.values if value.name == RESULT)
        return f"{self.kind} {self.name}({parameters}){''.join(results)}"


def reply_offset(request_size: int) -> int:
    """Where a SuperCall's reply starts in the parameter buffer."""
    return CallRecord.SIZE + request_size + -request_size % PARAMETER_ALIGNMENT


@dataclass(frozen=True)
class Interface:
    entries: tuple[Function, ...]
    host_functions: tuple[Function, ...]

    @property
    def functions(self) -> tuple[Function, ...]:
        return self.entries + self.host_functions

    @property
    def canonical(self) -> bytes:
        """The declaration with no comments and one spelling, as the identity covers it."""
        return "".join(f"{function}\n" for function in self.functions).encode()

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.canonical).digest()

    @property
    def buffer_pages(self) -> int:
        size = max(reply_offset(f.room(REQUEST)) + f.room(REPLY) for f in self.functions)
        return -(-size // PAGE_SIZE)
