"""The commands and their help."""

import importlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar

import click

from .._errors import STOPPED_BY_POLICY, MiniBoxError
from .._policy import Verdict
from .options import RUN_OPTIONS, Command, say, with_options, with_program
from .running import run_and_report

_LEARNING_OPTIONS = (
    "--backend --read --write --trust --protect --owner --listen --connect --env --unpinned-args "
    "--memory --timeout --policy --debug --state"
)


class _Commands(click.Group):
    """Those that are defined elsewhere are imported when they are named, which spares `run`."""

    _HOMES: ClassVar = {
        "vault": "_vault.cli",
        "module": "_module.cli",
        "root": "_attest.commands",
        "verify": "_attest.commands",
    }

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *self._HOMES})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if home := self._HOMES.get(cmd_name):
            self.add_command(getattr(importlib.import_module(f"minibox.{home}"), cmd_name))
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]}, no_args_is_help=False
)
@click.version_option(package_name="minibox", prog_name="minibox")
def _minibox() -> None:
    """Run x86-64 Linux programs in a two-way sandbox."""


def _takes_a_program(flags: Iterable[str] = RUN_OPTIONS) -> Callable[[Command], click.Command]:
    def define(function: Command) -> click.Command:
        function = with_options(with_program(function), {flag: RUN_OPTIONS[flag] for flag in flags})
        return _minibox.command(context_settings={"allow_interspersed_args": False})(function)

    return define


@_takes_a_program()
def run(command: tuple[str, ...], **options: Any) -> int:
    """Run a program in the box.

    It gets its standard streams, an empty environment, and no file or address that is not granted.
    """
    return run_and_report(command, options)


@_takes_a_program()
@click.option("--save", metavar="FILE", help="Also write the image, for minibox-broker to run.")
def measure(command: tuple[str, ...], **options: Any) -> int:
    """Print a program's identity."""
    from .. import _api

    click.echo(_api.measure(command, **options))
    return 0


@_minibox.command()
@click.argument("program")
@click.option("--trust", **RUN_OPTIONS["--trust"])
@click.option("--env", **RUN_OPTIONS["--env"])
def inspect(program: str, trust: tuple[str, ...], env: tuple[str, ...]) -> int:
    """List a program's libraries and system calls, and what of them the box lacks."""
    from .._inspect.report import describe
    from .._launch.options import settings_of
    from .._launch.planning import plan

    for line in describe(plan(settings_of([program], {"trust": trust, "env": env})).parts):
        click.echo(line)
    return 0


@_takes_a_program(_LEARNING_OPTIONS.split())
@click.option("--output", "-o", metavar="FILE", type=Path, help="A new file, for the manifest.")
def learn(command: tuple[str, ...], output: Path | None, **options: Any) -> int:
    """Print the smallest manifest under which a program runs.

    The program is run several times, and all its changes to files are rolled back. It may read and
    change any file that you may, unless --read or --write narrow that. It has no network but what
    you grant. Its own output goes to standard error.
    """
    from .._learn.command import learn

    return learn(command, output, options)


@_minibox.command()
@click.argument("trace")
@click.option("--policy", metavar="FILE.py", required=True, help="The policy to ask.")
def replay(trace: str, policy: str) -> int:
    """Ask a policy about the calls of a saved trace, and list those that it refuses.

    The status is 0 if it allows all, 1 if it denies some, and 123 if it would stop the program.
    """
    from .._launch.counsel import where
    from .._replay import decisions

    status = 0
    for decision in decisions(trace, policy):
        if decision.verdict is not Verdict.ALLOW:
            click.echo(f"line {decision.line}: {decision.verdict.value} {where(decision.call)}")
            status = 1
        if decision.reason:
            say([decision.reason])
            status = STOPPED_BY_POLICY
    return status


@_minibox.command()
def backends() -> int:
    """List the backends, and whether each can run here."""
    from .. import _api

    for name, info in _api.backends().items():
        click.echo(
            f"{name:6} {'unavailable' if info.problem else 'available':12} {info.protection}"
        )
        if info.problem:
            click.echo(f"{'':19} {info.problem}")
    return 0


@_minibox.command()
@click.argument("name")
def setup(name: str) -> int:
    """Download and build what a backend needs, ahead of its first use."""
    from .. import _backends

    _backends.prepare(name)
    return 0


@_minibox.command()
def sdk() -> int:
    """Print the folder of minibox.h and the host library, for a compiler's -I and -L."""
    from .._folders import native_part

    click.echo(native_part("include"))
    return 0


@_minibox.command()
@click.argument("output", type=Path)
@click.option("--include", metavar="FILE", type=Path, multiple=True, help="Put it in /root there.")
@click.option("--grub", is_flag=True, help="Write a folder, for an installed Linux.")
@click.option("--linux", metavar="FILE", type=Path, help="With --grub: that Linux's kernel.")
@click.option("--initrd", metavar="FILE", type=Path, help="With --grub: its initramfs.")
@click.option("--cmdline", metavar="TEXT", help="With --grub: its command line.")
def image(
    output: Path,
    include: tuple[Path, ...],
    grub: bool,
    linux: Path | None,
    initrd: Path | None,
    cmdline: str | None,
) -> int:
    """Write a disk image that boots the hypervisor, and print its hash."""
    from .._lab import writer

    if not grub:
        if linux or initrd or cmdline is not None:
            raise MiniBoxError("--linux, --initrd and --cmdline need --grub")
        click.echo(writer.write_image(output, include))
    elif not linux or cmdline is None:
        raise MiniBoxError("--grub needs --linux and --cmdline")
    elif include:
        raise MiniBoxError("--include is for the disk image, not for --grub")
    else:
        writer.write_kit(output, linux, initrd, cmdline)
    return 0


def dispatch() -> int:
    try:
        status: int = _minibox.main(prog_name="minibox", standalone_mode=False)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "minibox"
        raise MiniBoxError(f"{error.format_message()} See `{command} --help`.") from None
    return status
