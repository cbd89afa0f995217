"""When hot system calls are rewritten. The case `hot-calls` shows that they still do as Linux's."""

import pytest

import minibox
from conformance.linux.case import compile_program

pytestmark = pytest.mark.slow

LIBRARY_USER = """
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main() {
    char before[8];
    memcpy(before, getpid, 8);
    for (int i = 0; i < 1000; i++)
        if (getpid() != 1000) return 1;
    printf("%d", memcmp(before, getpid, 8) != 0);
}"""


@pytest.mark.parametrize(("debug", "hot"), [(False, "rewritten"), (True, "original")])
def test_only_a_hot_page_of_code_is_rewritten(backend, programs, debug, hot):
    command = [compile_program("hot_calls", programs), "tell"]
    lines = minibox.run(command, backend=backend, debug=debug, capture_output=True).stdout.decode()
    for line in (f"hot: {hot}", "as data: original", "with no room for stubs: original"):
        assert line in lines.splitlines()


def test_so_is_one_of_a_library(backend, compiled):
    result = minibox.run(
        [compiled(LIBRARY_USER, "-pie -fPIE")], backend=backend, capture_output=True
    )
    assert (result.status, result.stdout) == (0, b"1")
