"""Frozen records for the classes that every run loads.

Importing `dataclasses`, and generating their methods, would take a fifth of a short run.
"""

import functools
from typing import Any, ClassVar, TypeVar, dataclass_transform

_Kind = TypeVar("_Kind", bound="Frozen")


@functools.cache
def _twin(kind: Any) -> Any:
    import dataclasses

    return dataclasses.make_dataclass(kind.__name__, kind._defaults)


class _Fields:
    """With this, the functions of `dataclasses` take a record for one of their own."""

    def __get__(self, record: object, kind: Any) -> Any:
        return _twin(kind).__dataclass_fields__


@dataclass_transform(frozen_default=True)
class Frozen:
    """A subclass declares its fields as a frozen dataclass does, with plain defaults."""

    _defaults: ClassVar[dict[str, object]] = {}
    """Of every field, in order. That of a required one is `...`."""
    _required: ClassVar[tuple[str, ...]] = ()
    __dataclass_fields__: ClassVar[Any] = _Fields()

    def __init_subclass__(cls) -> None:
        declared = cls.__annotations__.items()
        names = (name for name, kind in declared if "ClassVar" not in str(kind))
        cls._defaults = {name: vars(cls).get(name, ...) for name in names}
        cls._required = tuple(name for name, value in cls._defaults.items() if value is ...)

    def __init__(self, *values: object, **named: object) -> None:
        fields = vars(self)
        fields.update(self._defaults)
        fields.update(zip(self._defaults, values, strict=False), **named)
        if max(len(fields), len(values) + len(named)) > len(self._defaults):
            raise TypeError(f"{type(self).__name__} has only {', '.join(self._defaults)}")
        for name in self._required:
            if fields[name] is ...:
                raise TypeError(f"{type(self).__name__} needs {name}")
        self.__post_init__()

    def __post_init__(self) -> None:
        """A subclass may check its fields here."""

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot assign to field {name!r}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__qualname__}({fields})"


def replace(record: _Kind, **changes: object) -> _Kind:
    return type(record)(**vars(record) | changes)
