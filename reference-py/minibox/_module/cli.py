"""The commands under `minibox module`."""

import contextlib
from pathlib import Path

import click

from .._folders import state_folder

_output = click.option(
    "--output", metavar="DIR", type=Path, default=".", help="Write there, and not in this folder."
)


@click.group(no_args_is_help=False)
def module() -> None:
    """Build protected modules, which a host program calls."""


@module.command()
@click.argument("declaration", type=Path)
@click.argument("inputs", nargs=-1, required=True, metavar="SOURCE... [-- COMPILER_FLAG...]")
@_output
def build(declaration: Path, inputs: tuple[str, ...], output: Path) -> int:
    """Generate the gates, compile and link the module, and print its identity.

    For NAME.gates this writes NAME.module, NAME.module.elf and what `generate` writes.
    """
    from . import builder

    click.echo(builder.build(declaration, inputs, output).hex())
    return 0


@module.command()
@click.argument("declaration", type=Path)
@_output
def generate(declaration: Path, output: Path) -> int:
    """Only write the gates: NAME_module.h, NAME_gates.c and NAME_host.h."""
    from . import builder

    builder.generate(declaration, output)
    return 0


@module.command()
@click.argument("file")
@click.option("--backend", metavar="NAME", help="Have this backend's own monitor measure it.")
def measure(file: str, backend: str | None) -> int:
    """Print a module's identity."""
    from .._abi.module import MODULE_MEMORY_DEFAULT, MODULE_MEMORY_LIMIT
    from .._launch.settings import parse_path
    from . import backends, files
    from .link import Loading

    backends.check_name(backend or "auto")
    found = files.read(parse_path(file, "the module"))
    if backend in (None, "auto"):
        click.echo(found.identity().hex())
        return 0
    memory = min(len(found.image.contents) + MODULE_MEMORY_DEFAULT, MODULE_MEMORY_LIMIT)
    loading = Loading(found._replace(needs_root=False), memory, state_folder())
    with contextlib.closing(backends.open_link(backend or "auto", loading)) as link:
        click.echo(link.identity.hex())
    return 0


@module.command(hidden=True)
@click.option("--backend", required=True)
@click.option("--state")
def serve(backend: str, state: str | None) -> int:
    """The host library starts this."""
    from . import backends

    backends.check_name(backend)
    backends.serve(backend, state_folder(state))
    return 0
