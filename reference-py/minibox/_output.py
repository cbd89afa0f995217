"""Outputs that the user names. None replaces a file of another kind."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from ._errors import MiniBoxError
from ._text import shown


def check_replaceable(flag: str, path: bytes, is_output: Callable[[BinaryIO], bool]) -> None:
    """Raise if the file holds anything but an earlier output."""
    if os.path.isfile(path) and os.path.getsize(path):
        with open(path, "rb") as file:
            if not is_output(file):
                raise MiniBoxError(f"{flag} {shown(path)}: it holds other data; name a new file")


@contextlib.contextmanager
def created(output: Path, *, folder: bool = False) -> Iterator[None]:
    """Make an empty file or folder, for the body to fill. A failure leaves none behind."""
    try:
        output.mkdir() if folder else output.touch(exist_ok=False)
        try:
            yield
        except BaseException:
            shutil.rmtree(output) if folder else output.unlink()
            raise
    except FileExistsError:
        raise MiniBoxError(f"{shown(bytes(output))} exists already; name a new one") from None
    except OSError as error:
        raise MiniBoxError(f"cannot write {shown(bytes(output))}: {error.strerror}") from None
