"""Hypercalls that a subclass of the model adds to the table."""

import inspect
from collections.abc import Callable, Iterator
from typing import Literal, TypeVar

from .._abi.hypercalls import ARGUMENT_WORDS, BY_NAME, RESULT_WORDS, Hypercall, Side, declare

_Rule = TypeVar("_Rule", bound=Callable[..., object])

# The table keeps clear of these numbers.
_FIRST_NUMBER = {Side.RE: 0x80, Side.MIEE: 0x180}


def hypercall(by: Literal["RE", "MIEE"], *, results: str = "") -> Callable[[_Rule], _Rule]:
    """Make a method of a `Model` subclass a new hypercall, of an RE or of an MIEE.

    Its parameters are the `Caller` or the `Miee`, then the arguments. `results` names the integers
    that it returns, with spaces between them.
    """

    def mark(rule: _Rule) -> _Rule:
        name, arguments = rule.__name__, list(inspect.signature(rule).parameters)[2:]
        if name in BY_NAME:
            raise TypeError(f"{name} is a hypercall already; override it without @hypercall")
        call = declare(
            _FIRST_NUMBER[Side(by)], f"{name} {' '.join(arguments)} -> {results}", "", ""
        )
        for values, room in ((call.arguments, ARGUMENT_WORDS), (call.results, RESULT_WORDS)):
            if sum(value.words for value in values) > room:
                raise TypeError(f"{name} does not fit the registers: {room} words at most")
        vars(rule)["_declared"] = call
        return rule

    return mark


def added_by(kind: type) -> Iterator[Hypercall]:
    """Yield the hypercalls that a class and its bases declare, each with a number of its own."""
    rules = (rule for base in reversed(kind.__mro__) for rule in vars(base).values())
    calls = {rule.__name__: rule._declared for rule in rules if hasattr(rule, "_declared")}
    for offset, call in enumerate(calls.values()):
        yield call._replace(number=call.number + offset)
