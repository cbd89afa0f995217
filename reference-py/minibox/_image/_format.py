"""An image, its bytes and its identity."""

import hashlib
from typing import NamedTuple

from .._abi.image import IMAGE_MAGIC, IMAGE_VERSION, ImageHeader, ImageRegion
from .._abi.monitor import PAGE_SIZE, Config
from .._abi.vault import Makeup
from .._measurement import measure_config, measure_page
from ._placement import Area, page_up


class Image(NamedTuple):
    """The pages of an MIEE and its configuration. Of each area, only the contents are added."""

    areas: tuple[Area, ...]
    config: Config
    unpinned: bytes = b""
    """Travels with the image, and is not measured."""
    makeup: Makeup = Makeup()
    """As in the boot data."""

    def pack(self) -> bytes:
        areas = [area for area in self.areas if area.contents]
        offset = start = page_up(ImageHeader.SIZE + len(areas) * ImageRegion.SIZE)
        end = start + sum(len(area.contents) for area in areas)
        head = ImageHeader(
            IMAGE_MAGIC, IMAGE_VERSION, len(areas), self.config, end, len(self.unpinned)
        ).pack()
        for area in areas:
            pages = len(area.contents) // PAGE_SIZE
            head += ImageRegion(area.address, pages, area.permissions, offset).pack()
            offset += len(area.contents)
        contents = (area.contents for area in areas)
        return b"".join([head.ljust(start, b"\0"), *contents, self.unpinned])

    def identity(self) -> bytes:
        """Return what a monitor will measure."""
        measurement = hashlib.sha256()
        for area in self.areas:
            for index, page in enumerate(area.pages()):
                measure_page(measurement, area.address + index * PAGE_SIZE, area.permissions, page)
        return measure_config(measurement, self.config)
