"""Reads a declaration.

function   ("entry" | "host") NAME "(" parameter, ... ")" ["->" integer] [";"]
parameter  ["in" | "out" | "inout"] NAME ":" (integer | buffer)
integer    "bool" | TYPE ["in" LOW ".." HIGH]
buffer     "bytes" "[" SIZE "]" | ("bytes" | "text") "[" [LOW] ".." HIGH "]"
"""

import difflib
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from .._abi.monitor import ENTRIES
from .._errors import MiniBoxError
from .._text import shown
from .interface import (
    BUFFERS,
    DIRECTIONS,
    INTEGERS,
    REPLY,
    REQUEST,
    RESULT,
    Function,
    Interface,
    Value,
)

SIZE_LIMIT = 1 << 20
PARAMETER_LIMIT = 16
FUNCTION_LIMITS = {"entry": ENTRIES, "host": 128}
MESSAGES_LIMIT = 240 << 10
"""For a function's largest request and reply together."""

_TOKEN = re.compile(r"(?P<skip>\s+|(?:#|//).*)|->|\.\.|-?\w+|.")
_NUMBER = re.compile(r"(-?(?:0|[1-9](?:_?\d){0,24}|0[xX](?:_?[\da-fA-F]){1,20}))(K?)", re.ASCII)
_NAME = re.compile(r"[a-z]\w{0,62}", re.ASCII)
_RESERVED = re.compile(
    r"minibox\w*|\w+_t|min|max|module|context|result"
    # What C, C++ or their usual headers would take for something else.
    r"|alignas|alignof|and|asm|auto|bool|break|case|catch|char|class|compl|const|constexpr|continue"
    r"|default|delete|do|double|else|enum|errno|explicit|export|extern|false|float|for|friend|goto"
    r"|if|inline|int|linux|long|mutable|namespace|new|not|nullptr|operator|or|private|protected"
    r"|public|register|restrict|return|short|signed|sizeof|static|stderr|stdin|stdout|struct|switch"
    r"|template|this|throw|true|try|typedef|typeid|typename|typeof|union|unix|unsigned|using"
    r"|virtual|void|volatile|while|xor"
)


class _Token(NamedTuple):
    text: str
    line: int

    def __str__(self) -> str:
        return f"'{shown(self.text[:70])}'" if self.text else "the end of the file"


def _tokens(text: str) -> Iterator[_Token]:
    last = 1
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        for match in _TOKEN.finditer(line):
            if not match["skip"]:
                last = number
                yield _Token(match[0], number)
    yield _Token("", last)


class _Parser:
    def __init__(self, text: str, source: str) -> None:
        self._tokens = list(_tokens(text))
        self._at = 0
        self._source = source

    def interface(self) -> Interface:
        declared: dict[str, dict[str, Function]] = {kind: {} for kind in FUNCTION_LIMITS}
        while (start := self._peek()).text:
            function = self._function()
            others, limit = declared[function.kind], FUNCTION_LIMITS[function.kind]
            if function.name in others:
                raise self._error(start, f"{function.kind} {function.name} is declared twice")
            if len(others) == limit:
                raise self._error(start, f"a module has at most {limit} {function.kind} functions")
            others[function.name] = function
        if not declared["entry"]:
            raise self._error(start, "no entry point is declared; write one as: entry run()")
        return Interface(tuple(declared["entry"].values()), tuple(declared["host"].values()))

    def _error(self, token: _Token, reason: str) -> MiniBoxError:
        return MiniBoxError(f"{self._source}:{token.line}: {reason}")

    def _peek(self, ahead: int = 0) -> _Token:
        return self._tokens[min(self._at + ahead, len(self._tokens) - 1)]

    def _take(self) -> _Token:
        self._at += 1
        return self._peek(-1)

    def _skip(self, text: str) -> bool:
        found = self._peek().text == text
        self._at += found
        return found

    def _expect(self, text: str, what: str = "") -> None:
        if not self._skip(text):
            # What is missing belongs after the last word, which may be on an earlier line.
            last = self._peek(-1)
            raise self._error(
                last, f"expected {what or repr(text)} after {last}, not {self._peek()}"
            )

    def _one_of(self, words: Collection[str], what: str) -> str:
        token = self._take()
        if token.text not in words:
            nearest = difflib.get_close_matches(token.text[:70].lower(), words, n=1)
            hint = f"did you mean '{nearest[0]}'?" if nearest else f"use {', '.join(words)}"
            raise self._error(token, f"expected {what}, not {token}; {hint}")
        return token.text

    def _name(self) -> str:
        token = self._take()
        if not _NAME.fullmatch(token.text):
            rule = "one starts with a to z, and has up to 63 letters, digits and underscores"
            raise self._error(token, f"expected a name, not {token}; {rule}")
        if _RESERVED.fullmatch(token.text):
            raise self._error(token, f"{token} means something else in the gates; rename it")
        return token.text

    def _function(self) -> Function:
        start, kind = self._peek(), self._one_of(FUNCTION_LIMITS, "a function")
        name = self._name()
        values: list[Value] = []
        self._expect("(")
        while not self._skip(")"):
            values.append(self._parameter(kind, values))
            if self._peek().text != ")":
                self._expect(",", "',' or ')'")
        if self._skip("->"):
            if self._peek().text in BUFFERS:
                raise self._error(self._peek(), "a result is an integer; use an out parameter")
            values.append(self._value(kind, RESULT, "out", values))
        self._skip(";")

        function = Function(kind, name, tuple(values))
        if (size := function.room(REQUEST) + function.room(REPLY)) > MESSAGES_LIMIT:
            reason = f"{name} can move {size} bytes in one call; the limit is {MESSAGES_LIMIT}"
            raise self._error(start, reason)
        return function

    def _parameter(self, kind: str, earlier: Sequence[Value]) -> Value:
        start = self._peek()
        directed = start.text in DIRECTIONS and self._peek(1).text != ":"
        direction = self._take().text if directed else "in"
        name = self._name()
        if len(earlier) == PARAMETER_LIMIT:
            raise self._error(start, f"a function has at most {PARAMETER_LIMIT} parameters")
        self._expect(":", "':' and a type")
        value = self._value(kind, name, direction, earlier)
        if clash := _names_in_c(value) & {n for other in earlier for n in _names_in_c(other)}:
            raise self._error(start, f"two parameters are named {min(clash)}, or will be in C")
        return value

    def _value(self, kind: str, name: str, direction: str, earlier: Sequence[Value]) -> Value:
        start, type = self._peek(), self._one_of([*INTEGERS, *BUFFERS], "a type")
        what = "reply" if DIRECTIONS[direction] & REPLY else "parameter"
        if type in BUFFERS:
            unbounded = self._error(start, f"unbounded {what}: give {name} a size, as {type}[..64]")
            return Value(name, type, direction, *self._sizes(type, earlier, unbounded))
        if type != "bool" and self._skip("in"):
            return Value(name, type, direction, *self._limits(*INTEGERS[type], earlier))
        if type != "bool" and kind == "host" and what == "reply":
            hint = f"as {type} in 0..100, or {type} in min..max if any value will do"
            raise self._error(start, f"unbounded reply: give {name} limits, {hint}")
        return Value(name, type, direction, *INTEGERS[type])

    def _sizes(
        self, type: str, earlier: Sequence[Value], unbounded: MiniBoxError
    ) -> tuple[int, int, int | None]:
        if not self._skip("["):
            raise unbounded
        first, second, third = (self._peek(ahead).text for ahead in range(3))
        if first in ("]", "max") or (first, second) in _OPEN or (second, third) in _OPEN:
            raise unbounded
        limits: tuple[int, int, int | None]
        if second == "]" and (type == "text" or _NAME.fullmatch(first)):
            size = shown(first[:70])
            raise self._error(self._peek(), f"for a size of at most {size}, write {type}[..{size}]")
        if second == "]":
            limits = (exact := self._number(0, MESSAGES_LIMIT)), exact, None
        else:
            limits = self._limits(0, MESSAGES_LIMIT, earlier, is_size=True)
        if limits[1] == 0:
            raise self._error(self._peek(-1), "the size must be able to exceed 0")
        self._expect("]")
        return limits

    def _limits(
        self, least: int, most: int, earlier: Sequence[Value], *, is_size: bool = False
    ) -> tuple[int, int, int | None]:
        start = self._peek()
        low = least if is_size and start.text == ".." else self._number(least, most)
        self._expect("..")
        token, bound = self._peek(), None
        if token.text not in ("min", "max") and _NAME.fullmatch(token.text):
            bound = self._bound(earlier)
            high = min(earlier[bound].high, most)
            if is_size and earlier[bound].high > most:
                raise self._error(token, f"unbounded size: limit {token} to at most {most}")
        else:
            high = self._number(least, most)
        if low > high or (low == high and bound is not None):
            raise self._error(start, f"the lower limit {low} is not below the upper one, {high}")
        return low, high, bound

    def _bound(self, earlier: Sequence[Value]) -> int:
        token = self._take()
        for place, value in enumerate(earlier):
            usable = value.direction == "in" and (value.type[0] == "u" or value.type == "bytes")
            if value.name == token.text and usable:
                return place
        rule = "an earlier in parameter that is unsigned, or bytes for their size"
        raise self._error(token, f"the limit {token} must be a number or {rule}")

    def _number(self, least: int, most: int) -> int:
        token = self._take()
        if token.text in ("min", "max"):
            return least if token.text == "min" else most
        if not (match := _NUMBER.fullmatch(token.text)):
            raise self._error(token, f"expected a number such as 100, 0x64 or 4K, not {token}")
        number = int(match[1], 0) << (10 if match[2] else 0)
        if not least <= number <= most:
            raise self._error(token, f"{number} is not from {least} to {most}")
        return number


_OPEN = (("..", "]"), ("..", "max"))
"""How the limits on a size end if they have no upper one."""


def _names_in_c(value: Value) -> set[str]:
    return {value.name, f"{value.name}_size"} if value.type == "bytes" else {value.name}


def parse(data: bytes, source: str) -> Interface:
    """`source` is the file's name, for errors."""
    if b"\0" in data:
        raise MiniBoxError(f"{source}: a declaration is text; save it as UTF-8")
    return _Parser(data.decode("utf-8-sig", errors="replace"), source).interface()
