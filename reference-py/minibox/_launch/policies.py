"""Loads a policy from its file, and says where one went wrong."""

import inspect
import itertools
import os
import sys
import traceback
import types
from collections.abc import Callable
from typing import TypeVar

from .._errors import MiniBoxError
from .._policy import Policy
from .._text import shown

POLICY_LIMIT = 4 << 20

_Base = TypeVar("_Base")
_Adopted = TypeVar("_Adopted")
_serial = itertools.count()


def _located(filename: str, line: int | None, text: str | None) -> tuple[str, str]:
    place = f"{filename}, line {line}" if line else filename
    return place, f" in `{text.strip()}`" if text and text.strip() else ""


def _innermost(frames: traceback.StackSummary, filename: str) -> tuple[str, str]:
    """Return the place and the text of the last line that is in the policy's own file."""
    own = [(frame.lineno, frame.line) for frame in frames if frame.filename == filename]
    return _located(filename, *(own[-1] if own else (None, None)))


def describe_place(frame: types.FrameType | None, filename: str) -> str:
    return shown("".join(_innermost(traceback.extract_stack(frame), filename)))


def describe_failure(error: BaseException, filename: str) -> str:
    """Name an exception, and the line that led to it."""
    if isinstance(error, SyntaxError) and error.filename == filename:
        (place, source), message = _located(filename, error.lineno, error.text), error.msg
    else:
        place, source = _innermost(traceback.extract_tb(error.__traceback__), filename)
        message = str(error)
    return shown(f"{place}: {type(error).__name__}{': ' if message else ''}{message}{source}")


def source_file(policy: Policy) -> str:
    """Return the file of the first method that is the policy's own."""
    for kind in type(policy).__mro__[: type(policy).__mro__.index(Policy)]:
        for value in vars(kind).values():
            if inspect.isfunction(value) and value.__name__.startswith("check"):
                return value.__code__.co_filename
    return type(policy).__name__


def _the_subclass(module: types.ModuleType, base: type[_Base]) -> type[_Base]:
    """Find the one subclass that the file defines, not counting those that it only builds on."""
    defined = {
        value
        for value in vars(module).values()
        if inspect.isclass(value) and issubclass(value, base)
        if value.__module__ == module.__name__
    }
    final = list(defined.difference(*(kind.__mro__[1:] for kind in defined)))
    if len(final) != 1:
        found = ", ".join(sorted(kind.__name__ for kind in final)) or "none"
        name = f"{base.__module__.partition('._')[0]}.{base.__name__}"
        raise MiniBoxError(f"must define one subclass of {name}; it has {found}")
    return final[0]


def load(
    path: bytes, source: bytes, base: type[_Base], adopt: Callable[[type[_Base]], _Adopted]
) -> _Adopted:
    """Run a policy's file, and pass on its subclass of `base`. Any failure names the file."""
    filename = os.fsdecode(path)
    module = types.ModuleType(f"_minibox_policy_{next(_serial)}")
    module.__file__ = filename
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    try:
        exec(compile(source, filename, "exec"), vars(module))
        return adopt(_the_subclass(module, base))
    except MiniBoxError as error:
        raise MiniBoxError(f"policy {shown(path)}: {error}") from None
    except (Exception, SystemExit) as error:
        raise MiniBoxError(f"policy {describe_failure(error, filename)}") from None
