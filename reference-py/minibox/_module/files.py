"""Reads a module's file."""

import os
import stat
from typing import NamedTuple

from .._abi.module import (
    MODULE_ADDRESS,
    MODULE_MAGIC,
    MODULE_MEMORY_LIMIT,
    MODULE_VERSION,
    ModuleHeader,
)
from .._abi.monitor import PAGE_SIZE, Config
from .._broker import image
from .._broker.errors import Failure
from .._errors import NOT_FOUND, NOT_RUNNABLE, MiniBoxError
from .._image._format import Image
from .._image._placement import Area
from .._text import shown
from . import declaration
from .interface import Interface


class ModuleFile(NamedTuple):
    image: image.Image
    needs_root: bool
    interface: Interface

    def identity(self) -> bytes:
        """Return what a monitor will measure."""
        areas = []
        for region in self.image.regions:
            size = region.pages * PAGE_SIZE
            contents = bytes(self.image.contents[region.offset :][:size])
            areas.append(Area(region.address, size, region.permissions, contents))
        return Image(tuple(areas), Config.unpack(self.image.config)).identity()


def parse(contents: bytes, source: str = "the module") -> ModuleFile:
    try:
        parsed = image.parse(contents)
        first = next(iter(parsed.regions), None)
        if not first or first.address != MODULE_ADDRESS:
            raise Failure("this is a program's image, not a module")
        header = ModuleHeader.unpack(contents, first.offset)
        if header.magic != MODULE_MAGIC:
            raise Failure("this is a program's image, not a module")
        if header.version != MODULE_VERSION:
            versions = f"{header.version}, not {MODULE_VERSION}"
            raise Failure(f"the module has version {versions}; build it again")
    except Failure as failure:
        raise MiniBoxError(f"{source}: {failure}", NOT_RUNNABLE) from None
    start = first.offset + ModuleHeader.SIZE
    text = contents[start : start + min(header.declaration_size, declaration.SIZE_LIMIT)]
    try:
        interface = declaration.parse(text, source)
    except MiniBoxError:
        interface = None
    if not interface or interface.digest != header.declaration_digest:
        raise MiniBoxError(f"{source}: the module's declaration is damaged", NOT_RUNNABLE)
    return ModuleFile(parsed, bool(header.needs_root), interface)


def read(path: bytes) -> ModuleFile:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MODULE_MEMORY_LIMIT:
            raise MiniBoxError(f"{shown(path)}: not a regular file of up to 1 GiB", NOT_RUNNABLE)
        with open(path, "rb") as file:
            return parse(file.read(), shown(path))
    except OSError as error:
        absent = isinstance(error, FileNotFoundError)
        code = NOT_FOUND if absent else NOT_RUNNABLE
        raise MiniBoxError(f"{shown(path)}: {error.strerror}", code) from None
