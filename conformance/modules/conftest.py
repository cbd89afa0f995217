"""The modules and hosts that the tests share, and one boot for each emulated backend."""

import contextlib
import functools
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import minibox
from conformance.guest import shell
from conformance.targets import build_folder, built
from minibox import _backends
from minibox._folders import native_part, state_folder
from minibox._guest.guest import Guest, memory_for
from minibox._launch.root import root_secret
from minibox._module import builder, guest_link

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "runtime/examples/password_checker"
GUESTS = ("qemu", "svm")
STRICT = ["-Wall", "-Wextra", "-Werror"]


def _case(name):
    marks = [pytest.mark.xdist_group(f"modules-{name if name in GUESTS else 'here'}")]
    return pytest.param(name, marks=marks + [pytest.mark.slow] * (name in GUESTS))


def pytest_configure(config):
    config.addinivalue_line("markers", "on(*backends): a module's test runs only on these")


def pytest_generate_tests(metafunc):
    if "where" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("on")
        names = mark.args if mark else ("model", "kvm", *GUESTS)
        metafunc.parametrize("where", [*map(_case, names)], indirect=True)


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A folder with both modules, a static C host for each, and the command that those run."""
    folder, sdk = tmp_path_factory.mktemp("modules"), native_part("include")
    tables = f"-I{build_folder() / 'include'}"
    builder.build(EXAMPLE / "checker.gates", [f"{EXAMPLE}/checker.c", *STRICT], folder)
    builder.build(HERE / "probe.gates", [f"{HERE}/probe.c", tables, *STRICT], folder)
    for source, name in ((EXAMPLE / "host.c", "checker"), (HERE / "probe_host.c", "probe")):
        flags = ["-O2", "-static", *STRICT, "-I", sdk, "-I", folder, "-L", sdk]
        output = folder / f"{name}-host"
        subprocess.run(["gcc", *flags, source, "-lminibox", "-o", output], check=True)
    command = folder / "minibox"
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m minibox "$@"\n')
    command.chmod(0o755)
    return folder


def _boot(name, made):
    paths = [*made.glob("*.module"), *made.glob("*-host"), built("module-intruder")]
    files = {f"/bin/{path.name}": path.read_bytes() for path in paths}
    files |= {shell.BUSYBOX: Path(shell.BUSYBOX).read_bytes(), **guest_link.relay_file()}
    machine = _backends.get(name).MACHINE.with_root(state_folder())
    with contextlib.ExitStack() as undo:
        root = root_secret(state_folder())
        guest = undo.enter_context(Guest(machine, memory_for(128 << 20), root, files))
        shell.run(guest, "minibox-keeper")
        undo.pop_all()
    return guest


@functools.cache
def _kvm_problem():
    return _backends.get("kvm").problem()


@pytest.fixture
def where(request, shelf, made, monkeypatch, tmp_path):
    """A backend's name. An emulated one loads the Python host's modules in its shared guest."""
    name = request.param
    if name == "kvm" and _kvm_problem():
        pytest.skip(f"kvm cannot run here: {_kvm_problem()}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINIBOX", str(made / "minibox"))
    if name in GUESTS:

        def in_shared_guest(_, loading):
            guest = shelf.get(f"modules-{name}", lambda: _boot(name, made))
            with contextlib.ExitStack() as resources:
                return guest_link.in_guest(guest, loading, resources)

        monkeypatch.setattr(guest_link, "boot", in_shared_guest)
    return name


@pytest.fixture
def guest(where, shelf, made):
    return shelf.get(f"modules-{where}", lambda: _boot(where, made))


@pytest.fixture
def load(where, made):
    """Loads one of the two modules, and closes it afterwards."""
    with contextlib.ExitStack() as stack:

        def load(name, functions, **options):
            module = minibox.Module(made / f"{name}.module", functions, backend=where, **options)
            return stack.enter_context(module)

        yield load


@pytest.fixture
def probe(load):
    """Loads the probe. A host function that is not given fails."""

    def fail(*_):
        raise LookupError

    def probe(ping=fail, read=fail, convert=fail, **options):
        return load("probe", {"ping": ping, "read": read, "convert": convert}, **options)

    return probe
