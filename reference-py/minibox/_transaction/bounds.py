"""The overlay's process is confined and the launcher is not, so its plan is held to the grants."""

import os
from collections.abc import Iterable

from .._broker.tree import lineage, parent
from .._errors import MiniBoxError
from .._text import quoted
from .journal import Journal
from .site import SPARE_PREFIX, Spot
from .steps import Discard, Park, Step


class Bounds:
    def __init__(self, writable: Iterable[bytes], barred: Iterable[bytes]) -> None:
        self._writable = set(map(os.path.realpath, writable))
        self._barred = set(map(os.path.realpath, barred))
        self._ways = {way for path in self._barred for way in lineage(path)}
        self._beside = set(map(parent, self._writable))

    def check(self, journal: Journal) -> None:
        for step in (*journal.prepare, *journal.apply, *journal.finish):
            for field, value in vars(step).items():
                if isinstance(value, Spot) and not self._allows(value, step):
                    raise MiniBoxError(f"the broker asked to change {quoted(value.path)}")
                if field == "staged" and not value.isdigit():
                    raise MiniBoxError(f"the broker asked to read {quoted(value)}")

    def _allows(self, spot: Spot, step: Step) -> bool:
        path = spot.path
        if b"/" in spot.name or path != os.path.normpath(b"/" + path.lstrip(b"/")):
            return False
        above = set(lineage(path))
        if above & self._barred or (isinstance(step, Park | Discard) and path in self._ways):
            return False
        is_spare = spot.name.startswith(SPARE_PREFIX) and spot.folder in self._beside
        return is_spare or bool(above & self._writable)
