"""What is slow to work out from a file, kept between runs.

It is only an economy: if the cache cannot be used, everything is worked out anew.
"""

import contextlib
import marshal
import sqlite3
from typing import Any

from ._folders import cache_folder

_FORMAT = 2
"""Raise it when anything kept would now be worked out otherwise: test_sites.py notices that."""
_ENTRIES = 200_000


class Memo:
    def __init__(self) -> None:
        self._fresh: list[tuple[str, str, bytes]] = []
        self._cache: sqlite3.Connection | None = None
        path = cache_folder() / f"hashes-{_FORMAT}-{marshal.version}.sqlite"
        with self._tolerant():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._cache = sqlite3.connect(path, timeout=1)
            columns = "file TEXT PRIMARY KEY, version TEXT, contents BLOB"
            self._cache.execute(f"CREATE TABLE IF NOT EXISTS files ({columns})")

    def recall(self, file: str, version: str) -> Any:
        """Return what was kept for this version of a file, or None."""
        with self._tolerant():
            query = "SELECT contents FROM files WHERE file = ? AND version = ?"
            if self._cache and (row := self._cache.execute(query, (file, version)).fetchone()):
                return marshal.loads(row[0])
        return None

    def keep(self, file: str, version: str, contents: Any) -> None:
        """The contents are plain tuples, numbers and bytes."""
        self._fresh.append((file, version, marshal.dumps(contents)))

    def close(self) -> None:
        with self._tolerant():
            if self._cache and self._fresh:
                with self._cache:
                    self._cache.executemany("REPLACE INTO files VALUES (?, ?, ?)", self._fresh)
                    oldest = "DELETE FROM files WHERE rowid <= (SELECT max(rowid) FROM files) - ?"
                    self._cache.execute(oldest, (_ENTRIES,))
        if self._cache:
            self._cache.close()

    def _tolerant(self) -> contextlib.suppress:
        return contextlib.suppress(OSError, sqlite3.Error, ValueError, EOFError, TypeError)
