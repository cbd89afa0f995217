"""What the commands share: the options of `run`, and the way to talk to the user.

A run that has nothing to say needs no click, so it is imported where it is used.
"""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

from .._backends import PROTECTION

Command = Callable[..., int]

RUN_OPTIONS: dict[str, dict[str, Any]] = {
    "--backend": {"metavar": "NAME", "help": f"auto (the default), {', '.join(PROTECTION)}."},
    "--read": {"metavar": "PATH", "multiple": True, "help": "Grant reading. Repeatable."},
    "--write": {"metavar": "PATH", "multiple": True, "help": "Grant writing too. Repeatable."},
    "--trust": {
        "metavar": "PATH",
        "multiple": True,
        "help": "Measure these files, and grant reading and running them. Repeatable.",
    },
    "--protect": {
        "metavar": "DIR",
        "multiple": True,
        "help": "Keep this folder encrypted, authenticated and fresh. Repeatable.",
    },
    "--owner": {"metavar": "PUBLIC_KEY", "help": "Who may export and move protected folders."},
    "--listen": {
        "metavar": "ADDRESS",
        "multiple": True,
        "help": "Grant serving at HOST:PORT, [IPV6]:PORT or unix:PATH. Repeatable.",
    },
    "--connect": {
        "metavar": "ADDRESS",
        "multiple": True,
        "help": "Grant reaching one. Repeatable.",
    },
    "--env": {"metavar": "KEY=VALUE", "multiple": True, "help": "Set a variable. Repeatable."},
    "--unpinned-args": {
        "is_flag": True,
        "help": "Keep arguments and environment out of the identity: the OS may choose them.",
    },
    "--memory": {"metavar": "SIZE", "help": "The most that the box may hold (4G; on vmx 256M)."},
    "--timeout": {"metavar": "SECONDS", "help": "Stop the program after this long."},
    "--trace": {"metavar": "FILE", "help": "Write each OS call as a line of JSON."},
    "--manifest": {"metavar": "FILE", "help": "Take the program and options from a TOML file."},
    "--policy": {"metavar": "FILE.py", "help": "Ask this policy before each OS call."},
    "--transaction": {
        "is_flag": True,
        "help": "Keep changes to files from the host until the program exits with status 0.",
    },
    "--dry-run": {"is_flag": True, "help": "With --transaction: list the changes, and make none."},
    "--dedicated-core": {
        "is_flag": True,
        "help": "Keep the program on one CPU, and serve its OS calls from another.",
    },
    "--debug": {"is_flag": True, "help": "Show registers and code after a fault. Is measured."},
    "--gdb": {"metavar": "ADDRESS", "help": "With --debug: wait for gdb at PORT or unix:PATH."},
    "--state": {"metavar": "DIR", "help": "Where the platform's keys are kept."},
    "--attest": {"metavar": "FILE", "help": "Write evidence of the run, for `minibox verify`."},
    "--nonce": {"metavar": "HEX", "help": "The verifier's challenge, for --attest."},
}


def say(lines: Iterable[str]) -> None:
    with contextlib.suppress(OSError):
        for line in lines:
            import click

            click.echo(f"minibox: {line}", err=True)


def with_options(function: Command, options: dict[str, dict[str, Any]]) -> Command:
    import click

    for flag, details in reversed(options.items()):
        # A flag that is left out must not override the manifest.
        unset: dict[str, Any] = {"default": None} if details.get("is_flag") else {}
        function = click.option(flag, **details, **unset)(function)
    return function


def with_program(function: Command) -> Command:
    import click

    metavar = "[--] PROGRAM [ARG]..."
    return click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar=metavar)(function)
