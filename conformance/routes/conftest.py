import json

import pytest

import minibox
from conformance.linux.case import compile_program
from minibox._abi.oscalls import BY_NAME
from minibox._abi.osrecords import STREAMS

_UPKEEP = ("start", "memory", "clock", "wait")
_ON_STREAMS = ("write", "stat", "control", "close")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path.resolve()


@pytest.fixture
def manifest(here):
    """Writes a manifest with these tables of routes."""

    def write(**tables):
        lines = [
            f"routes.{table}.{json.dumps(key)} = {json.dumps(handler)}\n"
            for table, rules in tables.items()
            for key, handler in rules.items()
        ]
        (here / "box.toml").write_text("".join(lines))
        return "box.toml"

    return write


@pytest.fixture
def errands(programs):
    """Runs the errands that are the keys, and checks that their results are the values."""
    program = compile_program("tour", programs)

    def run(wanted, manifest, **options):
        pairs = list(wanted.items()) if isinstance(wanted, dict) else wanted
        names = [name for name, _ in pairs]
        done = minibox.run([program, *names], manifest=manifest, capture_output=True, **options)
        assert done.status == 0, done.messages
        assert list(zip(names, done.stdout.decode().splitlines(), strict=True)) == pairs

    return run


class Spy:
    """An OS that notes each call, with all of its bytes."""

    def __init__(self):
        self.seen = b""
        self.business = []
        """The calls that do more than keep the box going and serve its standard streams."""

    def __call__(self, reply):
        arguments = BY_NAME[reply.name].arguments
        self.seen += b"".join(reply.view(each.name) for each in arguments if max(each.sizes))
        on_stream = reply.name in _ON_STREAMS and reply.number(arguments[0].name) < STREAMS
        if reply.name not in _UPKEEP and not on_stream:
            self.business.append(reply.name)


@pytest.fixture
def spy():
    return Spy()
