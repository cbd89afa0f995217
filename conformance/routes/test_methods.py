"""A program that serves its own routes. methods.c holds the checks."""

from pathlib import Path

import pytest

import minibox
from minibox._folders import native_part

pytestmark = pytest.mark.slow


@pytest.fixture
def run(compiled, manifest):
    source = f'#include "{Path(__file__).with_name("methods.c")}"'
    program = compiled(source, f"-static -pthread -I{native_part('include/minibox.h').parent}")
    rules = manifest(
        paths={"/": "refuse", "/served": "methods", "/memory": "memory"},
        addresses={"*": "refuse", "10.0.0.1:*": "methods"},
        streams={"stdin": "methods"},
    )

    def run(**options):
        done = minibox.run([program], manifest=rules, capture_output=True, **options)
        assert (done.status, done.stdout.decode(), done.messages) == (0, "done\n", ())

    return run


def test_methods_serve_files_connections_and_streams(run, backend):
    run(backend=backend)


def test_the_os_hears_of_none_of_it(run, spy):
    run(os=spy)
    assert spy.business == []
