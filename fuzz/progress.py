"""How a campaign shows that it is alive."""

import sys
import time

import click

_REDRAW_SECONDS, _LOG_SECONDS = 0.2, 20
_ERASE = "\r\x1b[K"


class Progress:
    """One line that is redrawn on a terminal. A log gets a new line now and then."""

    def __init__(self) -> None:
        self._in_place = sys.stderr.isatty()
        self._shown = time.monotonic()

    def show(self, line: str) -> None:
        if time.monotonic() - self._shown >= (_REDRAW_SECONDS if self._in_place else _LOG_SECONDS):
            self._shown = time.monotonic()
            click.echo(_ERASE + line if self._in_place else line, nl=not self._in_place, err=True)

    def close(self) -> None:
        if self._in_place:
            click.echo(_ERASE, nl=False, err=True)
