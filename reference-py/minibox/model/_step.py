"""One step of the model, and the questions that the invariants ask about it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .._abi.hypercalls import Hypercall, Side, Status
from ._convention import Outcome, decode
from ._state import Machine, Miee, Phase, SparseRam

Span = tuple[int, int, int]
"""A frame, an offset in it, and a size."""


@functools.cache
def _defaults(function: Callable[..., object]) -> dict[str, object]:
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def _differing(old: dict[int, Any], new: dict[int, Any]) -> set[int]:
    return set() if old == new else {key for key, _ in old.items() ^ new.items()}


class Step:
    """One step: which, with what, and what it did."""

    def __init__(
        self, kind: str, given: dict[str, Any], result: object, before: Machine, after: Machine
    ) -> None:
        if not (isinstance(before.ram, SparseRam) and isinstance(after.ram, SparseRam)):
            raise TypeError("only a model with its own RAM can be checked")
        self.kind, self.given, self.result = kind, given, result
        self.before, self.after = before, after
        self.refused = isinstance(result, Outcome) and result.status is not Status.OK
        by_miee = kind in ("gate", "load", "store", "fetch", "fault")
        self.actor = before.running_on(given["cpu"]) if by_miee else None
        """The MIEE that takes the step, as it was before."""
        self.hypercall = self._decode()
        self.written = _differing(before.ram.frames, after.ram.frames)
        """The frames whose contents changed."""
        self.moved = _differing(before.owners, after.owners)
        """The frames whose owner changed."""
        self._survivors = [
            (before.miees[slot], new)
            for slot, new in after.miees.items()
            if slot in before.miees and new.phase is not Phase.ENDED
        ]

    @classmethod
    def of(
        cls,
        function: Callable[..., object],
        before: Machine,
        after: Machine,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        result: object,
    ) -> Step:
        given = _defaults(function).copy()
        given.update(zip(_defaults(function), (after, *args), strict=False), **kwargs)
        return cls(function.__name__, given, result, before, after)

    def _decode(self) -> tuple[Hypercall | None, tuple[int, ...]]:
        if self.kind == "vmcall":
            return decode(
                Side.RE, self.before.cpus[self.given["caller"].cpu].os, self.before._added
            )
        if self.kind == "gate" and self.actor:
            return decode(Side.MIEE, self.actor.context, self.before._added)
        return None, ()

    def did(self, name: str) -> dict[str, int]:
        """Return the arguments if the step is this hypercall and it succeeded, else nothing."""
        call, arguments = self.hypercall
        if call is None or call.name != name or self.refused:
            return {}
        return dict(zip((value.name for value in call.arguments), arguments, strict=True))

    def survivors(self) -> Sequence[tuple[Miee, Miee]]:
        """Return each MIEE that is alive after the step, as it was and as it is."""
        return self._survivors

    def changed_outside(self, frames: Iterable[int], allowed: Sequence[Span]) -> bool:
        """Return whether a byte of these frames changed that is in none of the spans."""
        for frame in frames:
            expected, new = bytearray(self.before.ram.read(frame)), self.after.ram.read(frame)
            for at, size in ((at, size) for each, at, size in allowed if each == frame):
                expected[at : at + size] = new[at : at + size]
            if expected != new:
                return True
        return False
