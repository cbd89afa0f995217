"""Requests and replies, for the Python host."""

from collections.abc import Sequence

from .interface import WORD_SIZE, Function, Value

Words = dict[int, int]
"""The integers and sizes of one call so far, by their places: later limits may name them."""


class Invalid(Exception):
    """A value breaks the declaration."""

    def __init__(self, function: Function, value: Value) -> None:
        super().__init__(f"{value.name} must be {function.spell(value)}")
        self.value = value


def _admit(function: Function, place: int, word: int, words: Words) -> None:
    value = function.values[place]
    high = value.high if value.bound is None else min(value.high, words[value.bound])
    if not value.low <= word <= high:
        raise Invalid(function, value)
    words[place] = word


def _encode(value: Value, given: object) -> tuple[int, bytes] | None:
    match value.type, given:
        case "bytes", bytes() | bytearray() | memoryview():
            data = bytes(given)
        case "text", str() if "\0" not in given:
            try:
                data = given.encode(errors="surrogateescape")
            except UnicodeEncodeError:
                return None
        case _, int() if not value.has_bytes:
            return given, b""
        case _:
            return None
    return len(data), data


def _places(function: Function, way: int) -> list[int]:
    return [place for place, value in enumerate(function.values) if value.goes(way)]


def pack(function: Function, way: int, given: Sequence[object], words: Words) -> bytes:
    heads, tails = [], []
    for place, each in zip(_places(function, way), given, strict=True):
        value = function.values[place]
        if (encoded := _encode(value, each)) is None:
            raise Invalid(function, value)
        word, data = encoded
        _admit(function, place, word, words)
        heads.append(word.to_bytes(WORD_SIZE, "little", signed=word < 0))
        tails.append(data)
    return b"".join(heads + tails)


def unpack(function: Function, way: int, message: bytes, words: Words) -> list[object]:
    places = _places(function, way)
    found: list[object] = []
    used = WORD_SIZE * len(places)
    for index, place in enumerate(places):
        value, head = function.values[place], message[WORD_SIZE * index : WORD_SIZE * (index + 1)]
        word = int.from_bytes(head, "little", signed=value.type[0] == "i")
        _admit(function, place, word, words)
        data = message[used : used + word] if value.has_bytes else b""
        used += word if value.has_bytes else 0
        if used > len(message) or (value.type == "text" and b"\0" in data):
            raise Invalid(function, value)
        if value.type == "text":
            found.append(data.decode(errors="surrogateescape"))
        else:
            found.append({"bytes": data, "bool": bool(word)}.get(value.type, word))
    return found
