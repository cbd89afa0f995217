"""The calling convention: how a hypercall and its outcome sit in registers."""

from collections.abc import Sequence
from typing import NamedTuple

from .._abi.hypercalls import BY_NAME, BY_NUMBER, Hypercall, Side, Status, Value
from ._state import Context, Register
from ._switching import ARGUMENTS

_WORD = (1 << 64) - 1


class Outcome(NamedTuple):
    """What a hypercall returned: one integer for each declared result, however wide."""

    status: Status
    results: tuple[int, ...] = ()


def to_words(declared: Sequence[Value], values: Sequence[int]) -> list[int]:
    """Spread arguments or results over registers."""
    if len(values) != len(declared):
        raise TypeError(f"expected ({', '.join(value.name for value in declared)})")
    pairs = zip(declared, values, strict=True)
    return [value >> 64 * n & _WORD for (_, words), value in pairs for n in range(words)]


def from_words(declared: Sequence[Value], words: Sequence[int]) -> tuple[int, ...]:
    """Gather arguments or results from registers."""
    values, position = [], 0
    for _, width in declared:
        value = words[position]
        for n in range(1, width):
            value |= words[position + n] << 64 * n
        values.append(value)
        position += width
    return tuple(values)


def decode(
    side: Side, context: Context, added: Sequence[Hypercall] = ()
) -> tuple[Hypercall | None, tuple[int, ...]]:
    """Return the hypercall of this side that a context's registers make, and its arguments."""
    number = context.registers[Register.RAX]
    call = BY_NUMBER.get(number) or next((each for each in added if each.number == number), None)
    if call is None or call.side is not side:
        return None, ()
    return call, from_words(call.arguments, _words(context))


def _words(context: Context) -> list[int]:
    return [context.registers[register] for register in ARGUMENTS]


def named(name: str, added: Sequence[Hypercall] = ()) -> Hypercall:
    call = BY_NAME.get(name) or next((each for each in added if each.name == name), None)
    if call is None:
        raise ValueError(f"no hypercall is named {name!r}")
    return call


def load_words(context: Context, call: Hypercall, words: Sequence[int]) -> None:
    context.registers[Register.RAX] = call.number
    for register, word in zip(ARGUMENTS, words, strict=False):
        context.registers[register] = word


def load_call(context: Context, call: Hypercall, arguments: Sequence[int]) -> None:
    load_words(context, call, to_words(call.arguments, arguments))


def result_words(call: Hypercall | None, outcome: Outcome) -> list[int]:
    return to_words(call.results, outcome.results) if call and outcome.results else []


def status_and_words(context: Context, call: Hypercall) -> tuple[Status, tuple[int, ...]]:
    """Return the status of a completed hypercall, and the registers that hold its results."""
    status = Status(context.registers[Register.RAX])
    count = 0 if status else sum(value.words for value in call.results)
    return status, tuple(_words(context)[:count])


def outcome_in(context: Context, call: Hypercall) -> Outcome:
    status, words = status_and_words(context, call)
    return Outcome(status, () if status else from_words(call.results, words))
