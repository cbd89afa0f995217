"""`minibox run`, without click where that can be: importing it takes a sixth of a short run."""

from collections.abc import Sequence
from typing import Any

from .._launch import signals
from .options import RUN_OPTIONS, say


def plain_run(words: list[str]) -> tuple[Sequence[str], dict[str, Any]] | None:
    """Return the command and its options, or None for click to read the words or refuse them."""
    if not words or words[0] != "run":
        return None
    options: dict[str, Any] = {}
    at = 1
    while at < len(words) and words[at].startswith("-") and words[at] != "--":
        details, name = RUN_OPTIONS.get(words[at]), words[at][2:].replace("-", "_")
        if details and details.get("is_flag"):
            options[name] = True
            at += 1
            continue
        if not details or at + 1 == len(words):
            return None
        value = words[at + 1]
        options[name] = (*options.get(name, ()), value) if details.get("multiple") else value
        at += 2
    return tuple(words[at + (words[at : at + 1] == ["--"]) :]), options


def run_and_report(command: Sequence[str], options: Any) -> int:
    from .._backends.child import inherited
    from .._launch import session
    from .._launch.options import settings_of

    streams = inherited(0), inherited(1), inherited(2)
    end, _ = session.run(settings_of(command, options), streams)
    # As in a shell, an end that the user asked for is no news.
    if not signals.was_passed(end.status - 128):
        say(end.lines)
    return end.status
