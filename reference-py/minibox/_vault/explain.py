"""Says why a protected folder ended a run, and what the user can do."""

import contextlib
from collections.abc import Mapping

from .._abi.channel import Stopped
from .._abi.osrecords import ENDING_SHIFT, Ending
from .._abi.vault import FOLDER_PROBLEM_BITS, FolderProblem, Makeup
from .._errors import MiniBoxError
from .._launch.endings import End
from . import files

_PARTS = {
    "runtime": "MiniBox's runtime",
    "program": "the program or its path",
    "trusted": "the libraries or trusted files",
    "places": "the working directory, the protected folders or the routes",
    "arguments": "the arguments",
    "environment": "the environment",
    "owner": "--owner",
    "options": "--debug or --unpinned-args",
}
_MOVE = "`minibox vault move`, with this run's options and command, gives the folder to this one"
_UNPIN = "with --unpinned-args one folder serves any arguments, which the OS can then choose"
_RESETTABLE = (FolderProblem.STALE, FolderProblem.EMPTIED, FolderProblem.UNANCHORED)


def _differences(folder: bytes, makeup: Makeup) -> list[str]:
    with contextlib.suppress(OSError, MiniBoxError):
        stored = files.read_header(folder).makeup
        if stored != Makeup():
            return [part for part in _PARTS if getattr(stored, part) != getattr(makeup, part)]
    return []


def explain(
    stopped: Stopped, folders: Mapping[int, bytes], makeup: Makeup, anchor: bytes | None
) -> End | None:
    """Return None unless a folder ended the run. `anchor` is its hash, for an owner to name."""
    ending, detail = divmod(stopped.value, 1 << ENDING_SHIFT)
    node, number = divmod(detail, 1 << FOLDER_PROBLEM_BITS)
    if ending != Ending.FOLDER or node not in folders or number not in set(FolderProblem):
        return None
    folder, problem = folders[node], FolderProblem(number)
    refusal = files.refusal(folder, problem)
    lines = [str(refusal)]
    if problem is FolderProblem.OTHER_IDENTITY:
        if parts := _differences(folder, makeup):
            lines.append(f"what differs: {'; '.join(_PARTS[part] for part in parts)}")
        lines += [_UNPIN] if parts and {*parts} <= {"arguments", "environment"} else []
        lines.append(_MOVE)
    elif problem in _RESETTABLE:
        replace = f" (the owner adds --replace {anchor.hex()})" if anchor and any(anchor) else ""
        lines.append(f"if that is intended, `minibox vault reset` accepts it as it is{replace}")
    return End(refusal.status, tuple(lines))
