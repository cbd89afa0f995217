"""The vocabulary in which the interface tables are written."""

from __future__ import annotations

import enum
import functools
import itertools
import struct
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

from .._frozen import Frozen


class Described(enum.IntEnum):
    """An enumeration whose members carry a line of documentation."""

    doc: str

    def __new__(cls, value: int, doc: str = "") -> Self:
        member = int.__new__(cls, value)
        member._value_ = value
        member.doc = doc
        return member


class Constant(int):
    """An unsigned constant that carries a line of documentation."""

    doc: str

    def __new__(cls, value: int, doc: str = "") -> Self:
        constant = super().__new__(cls, value)
        constant.doc = doc
        return constant


class Member(NamedTuple):
    """One member of a record."""

    type: str | type[Record]
    """A `struct` format character, `s` for bytes, or another record."""
    doc: str
    length: int | None = None
    """The number of elements, for an array."""
    maximum: int | None = None
    """The largest value that a reply may hold here."""

    @property
    def element_size(self) -> int:
        return struct.calcsize(self.type) if isinstance(self.type, str) else self.type.SIZE

    @property
    def size(self) -> int:
        return self.element_size * (self.length or 1)

    @property
    def format(self) -> str:
        if isinstance(self.type, str):
            return f"{self.length or 1}{self.type}"
        return self.type.FORMAT * (self.length or 1)

    @property
    def zero(self) -> object:
        zero = 0 if isinstance(self.type, str) else self.type()
        if self.length is None:
            return zero
        return bytes(self.length) if self.type == "s" else (zero,) * self.length


def u32(doc: str = "", *, length: int | None = None, maximum: int | None = None) -> Any:
    return Member("I", doc, length, maximum)


def u64(doc: str = "", *, length: int | None = None, maximum: int | None = None) -> Any:
    return Member("Q", doc, length, maximum)


def i64(doc: str = "") -> Any:
    return Member("q", doc)


def octets(length: int, doc: str = "") -> Any:
    return Member("s", doc, length)


def nested(record: type[Record], doc: str = "", *, length: int | None = None) -> Any:
    return Member(record, doc, length)


class Record(Frozen):
    """A flat little-endian structure with no padding. Members default to zero."""

    MEMBERS: ClassVar[dict[str, Member]]
    OFFSETS: ClassVar[dict[str, int]]
    FORMAT: ClassVar[str]
    SIZE: ClassVar[int]
    _codec: ClassVar[struct.Struct]
    _plain: ClassVar[bool]
    """Whether each member is one number."""

    def __init_subclass__(cls) -> None:
        cls.MEMBERS = {name: vars(cls)[name] for name in cls.__annotations__}
        for name, member in cls.MEMBERS.items():
            setattr(cls, name, member.zero)
        super().__init_subclass__()
        cls.OFFSETS, cls.SIZE = {}, 0
        for name, member in cls.MEMBERS.items():
            cls.OFFSETS[name] = cls.SIZE
            cls.SIZE += member.size
        cls.FORMAT = "".join(member.format for member in cls.MEMBERS.values())
        cls._codec = struct.Struct("<" + cls.FORMAT)
        cls._plain = all(isinstance(m.type, str) and not m.length for m in cls.MEMBERS.values())

    def pack(self) -> bytes:
        """Encode the record. An array that is too short is filled with zeros."""
        return self._codec.pack(*(vars(self).values() if self._plain else self._flatten([])))

    @classmethod
    def unpack(cls, data: bytes | bytearray | memoryview, offset: int = 0) -> Self:
        flat = cls._codec.unpack_from(data, offset)
        return cls._gather(iter(flat)) if cls._plain else cls._gather_once(flat)

    @classmethod
    @functools.lru_cache(maxsize=32)
    def _gather_once(cls, flat: tuple[int | bytes, ...]) -> Self:
        """Records never change, and the same nested ones come again and again."""
        return cls._gather(iter(flat))

    def _flatten(self, flat: list[int | bytes]) -> list[int | bytes]:
        if self._plain:
            flat += vars(self).values()
            return flat
        for name, member in self.MEMBERS.items():
            value = getattr(self, name)
            if member.length is not None and len(value) > member.length:
                raise ValueError(f"{type(self).__name__}.{name} holds at most {member.length}")
            if member.length is None or member.type == "s":
                elements = (value,)
            else:
                elements = (*value, *getattr(type(self), name)[len(value) :])
            if isinstance(member.type, str):
                flat += elements
            else:
                for element in elements:
                    element._flatten(flat)
        return flat

    @classmethod
    def _gather(cls, flat: Iterator[int | bytes]) -> Self:
        record = object.__new__(cls)
        vars(record).update(
            zip(cls.MEMBERS, flat if cls._plain else cls._values(flat), strict=False)
        )
        return record

    @classmethod
    def _values(cls, flat: Iterator[int | bytes]) -> list[object]:
        values: list[object] = []
        for kind, _, length, _ in cls.MEMBERS.values():
            if isinstance(kind, str):
                single = length is None or kind == "s"
                values.append(next(flat) if single else tuple(itertools.islice(flat, length)))
            elif length is None:
                values.append(kind._gather(flat))
            else:
                values.append(tuple(kind._gather(flat) for _ in range(length)))
        return values
