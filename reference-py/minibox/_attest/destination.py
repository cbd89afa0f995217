"""The file that `--attest` names."""

import contextlib
import os
import stat
from collections.abc import Iterable
from typing import Any

from .._abi.monitor import ConfigFlag, Feature
from .._abi.osrecords import Report
from .._abi.utpm import QuoteBody
from .._errors import BROKEN_CONTRACT, MiniBoxError
from .._launch.endings import End
from .._output import check_replaceable
from .._text import shown
from . import tpm
from .formats import HOLDERS, Evidence


def _assemble(backend: str, report: Report, boot_proof: bytes) -> Evidence:
    body = QuoteBody.unpack(report.quote)
    parts: dict[str, Any] = {
        "backend": backend,
        "held_by": HOLDERS[backend],
        "debug": bool(body.flags & ConfigFlag.DEBUG),
        "dma_protection": bool(body.features & Feature.HIDES_FROM_DMA),
        "outcome": report.outcome.pack(),
        "quote": report.quote,
        "tpm": tpm.from_proof(boot_proof) if boot_proof else None,
    }
    return Evidence(**parts)


class Destination:
    """It is opened before the run: a bad path then costs nothing, and the program cannot move it.

    A file that is there keeps its contents unless there is new evidence.
    """

    def __init__(self, path: bytes, inputs: Iterable[bytes | int]) -> None:
        self._path = path
        self._is_new = not os.path.lexists(path)
        try:
            if os.path.isfile(path) and any(os.path.samefile(path, other) for other in inputs):
                raise MiniBoxError(f"--attest {shown(path)}: the run uses that file otherwise")
            start = Evidence.start()
            check_replaceable("--attest", path, lambda file: file.read(len(start)) == start)
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError as error:
            raise self._failed(error) from None

    def finish(self, end: End, backend: str, report: Report | None, boot_proof: bytes) -> End:
        """Write the evidence. A run that has given none must not look like a success."""
        if report is None:
            line = f"no evidence was written to {shown(self._path)}: the run was cut short"
            return End(end.status or BROKEN_CONTRACT, (*end.lines, line))
        self._write(_assemble(backend, report, boot_proof))
        return end

    def _write(self, evidence: Evidence) -> None:
        try:
            if stat.S_ISREG(os.fstat(self._descriptor).st_mode):
                os.ftruncate(self._descriptor, 0)
            with open(self._descriptor, "wb", closefd=False) as file:
                file.write(evidence.dump())
        except OSError as error:
            raise self._failed(error) from None
        self._is_new = False

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if self._is_new and os.path.samestat(os.lstat(self._path), os.fstat(self._descriptor)):
                os.unlink(self._path)
        os.close(self._descriptor)

    def _failed(self, error: OSError) -> MiniBoxError:
        return MiniBoxError(f"--attest {shown(self._path)}: {error.strerror}")
