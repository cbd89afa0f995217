"""The `minibox vault` commands. They import what they need late, as the other commands do."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .._cli.options import RUN_OPTIONS, say, with_options, with_program
from .._errors import BROKEN_CONTRACT, MiniBoxError
from .._folders import recover, state_folder
from .._launch.options import settings_of
from .._text import shown

if TYPE_CHECKING:
    from .export import Survey
    from .headers import Recipient
    from .keepers import Keeper

_PATH = click.Path(path_type=bytes)


def _digest(context: click.Context, option: click.Parameter, text: str | None) -> bytes | None:
    if text is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise click.BadParameter("it must be 64 hex digits.")
    return bytes.fromhex(text) if text else None


_KEY_OPTIONS: dict[str, dict[str, Any]] = {
    "--key": {"metavar": "FILE", "type": _PATH, "help": "Act as the owner, and not by --state."},
}
_HANDOVER_OPTIONS: dict[str, dict[str, Any]] = _KEY_OPTIONS | {
    "--root": {"metavar": "FILE", "help": "With --key: the platform, from `minibox root`."},
    "--from": {
        "metavar": "HEX",
        "callback": _digest,
        "help": "With --key: the identity that the folder must belong to now.",
    },
    "--from-root": {"metavar": "FILE", "help": "The platform that it leaves (default: --root)."},
    "--from-path": {"metavar": "PATH", "type": _PATH, "help": "Its old path, if that was another."},
    "--replace": {
        "metavar": "HEX",
        "callback": _digest,
        "help": "With --key: the anchor to replace, as the refused run printed it.",
    },
    "--identity": {
        "metavar": "HEX",
        "callback": _digest,
        "help": "With --key: the identity, from `minibox measure`, in place of a program.",
    },
    "--at": {"metavar": "PATH", "type": _PATH, "help": "The folder's path for that identity."},
}
# A run's command line can be pasted whole, but the help shows only what the identity depends on.
_MEASURED = "--trust --protect --owner --env --unpinned-args --debug --manifest --state"
_IDENTITY_OPTIONS = {
    flag: details | {"hidden": flag not in _MEASURED.split()}
    for flag, details in RUN_OPTIONS.items()
}


@click.group(no_args_is_help=False)
def vault() -> None:
    """Import, export, check, reset and move protected folders, and reseal blobs."""


def _keeper(options: dict[str, Any], state: Path) -> "Keeper":
    from .keepers import OwnerKeeper, StateKeeper

    say(recover(state))
    if not options["key"]:
        return StateKeeper(state)
    root, old_root = (Path(options[n]) if options.get(n) else None for n in ("root", "from_root"))
    said = map(options.get, ("from", "from_path", "replace"))
    return OwnerKeeper(options["key"], root, old_root, *said)


def _parties(
    folder: bytes, command: tuple[str, ...], options: dict[str, Any]
) -> tuple["Keeper", "Recipient"]:
    from .._abi.vault import Makeup
    from .._launch.planning import plan
    from .._p256 import point_of
    from . import owner
    from .headers import Recipient

    own = {n: options.pop(n) for n in (flag[2:].replace("-", "_") for flag in _HANDOVER_OPTIONS)}
    if not own["key"] and any(own.values()):
        raise MiniBoxError(f"--{min(n for n in own if own[n]).replace('_', '-')} needs --key")
    if bool(own["identity"]) != bool(own["at"]) or (own["identity"] and command):
        raise MiniBoxError("give either a program, or --identity with --at")
    if own["identity"]:
        point = point_of(owner.load_private(own["key"]))
        recipient = Recipient(own["identity"], os.path.abspath(own["at"]), Makeup(), point)
        return _keeper(own, state_folder()), recipient

    settings = settings_of(command, options)  # type: ignore[arg-type]
    planned = plan(replace(settings, protect=(*settings.protect, folder)))
    image = planned.image()
    recipient = Recipient(image.identity(), os.path.realpath(folder), image.makeup, planned.owner)
    return _keeper(own, planned.state), recipient


def _giving(name: str, *arguments: str) -> Callable[[Callable[..., int]], click.Command]:
    """For the commands that give a folder to the identity that a command line would have."""

    def define(function: Callable[..., int]) -> click.Command:
        function = with_options(with_program(function), _HANDOVER_OPTIONS | _IDENTITY_OPTIONS)
        for argument in reversed(arguments):
            function = click.argument(argument, type=_PATH)(function)
        return vault.command(name)(function)

    return define


def _reading(function: Callable[..., int]) -> Callable[..., int]:
    return with_options(function, _KEY_OPTIONS | {"--state": RUN_OPTIONS["--state"]})


def _verdict(survey: "Survey") -> int:
    say(f"damaged: {line}" for line in survey.damage)
    return BROKEN_CONTRACT if survey.damage else 0


@vault.command()
@click.argument("file", type=_PATH)
def keygen(file: bytes) -> int:
    """Make an owner's key FILE, and FILE.pub for --owner."""
    from . import owner

    owner.generate(file)
    return 0


@vault.command()
@click.argument("blob", type=_PATH)
@click.argument("output", metavar="NEW_BLOB", type=Path)
@click.option(
    "--identity", metavar="HEX", required=True, callback=_digest, help="From `minibox measure`."
)
@click.option("--state", **RUN_OPTIONS["--state"])
def reseal(blob: bytes, output: Path, identity: bytes, state: str | None) -> int:
    """Seal what BLOB holds for a new identity, as after an upgrade."""
    from . import blobs

    blobs.reseal(blob, output, identity, state_folder(state))
    return 0


@_giving("import", "source", "folder")
def import_(source: bytes, folder: bytes, command: tuple[str, ...], **options: Any) -> int:
    """Encrypt the files in SOURCE into a new FOLDER, for a program."""
    from . import actions

    if not os.path.isdir(source):
        raise MiniBoxError(f"{shown(source)} is not a folder")
    keeper, recipient = _parties(folder, command, options)
    with keeper:
        actions.import_(folder, source, keeper, recipient)
    return 0


@_giving("move", "folder")
def move(folder: bytes, command: tuple[str, ...], **options: Any) -> int:
    """Give FOLDER to a new identity or platform, and retire the old anchor."""
    from . import actions

    keeper, recipient = _parties(folder, command, options)
    with keeper:
        actions.move(folder, keeper, recipient)
    return 0


@_giving("reset", "folder")
def reset(folder: bytes, command: tuple[str, ...], **options: Any) -> int:
    """Have a program accept FOLDER as it is now: restored, or empty."""
    from . import actions

    keeper, recipient = _parties(folder, command, options)
    with keeper:
        actions.reset(folder, keeper, recipient)
    return 0


@vault.command()
@click.argument("folder", type=_PATH)
@click.argument("target", type=_PATH)
@_reading
def export(folder: bytes, target: bytes, **options: Any) -> int:
    """Decrypt FOLDER into a new folder TARGET."""
    from . import actions

    with _keeper(options, state_folder(options["state"])) as keeper:
        return _verdict(actions.export(folder, target, keeper))


@vault.command()
@click.argument("folder", type=_PATH)
@_reading
def check(folder: bytes, **options: Any) -> int:
    """Verify every block of FOLDER."""
    from . import actions

    with _keeper(options, state_folder(options["state"])) as keeper:
        header, root_hash, survey = actions.check(folder, keeper)
    click.echo(f"identity   {header.identity.hex()}")
    click.echo(f"root hash  {root_hash.hex()}")
    click.echo(f"intact     {survey.files:,} files and links, {survey.size:,} bytes")
    click.echo(f"fresh      {'only the platform can tell' if options['key'] else 'yes'}")
    return _verdict(survey)
