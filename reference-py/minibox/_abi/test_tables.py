"""The interface tables keep the rules that their readers rely on."""

import re
import subprocess
from pathlib import Path

import pytest

from minibox._abi import hypercalls, monitor, oscalls, osrecords, syscalls
from minibox._abi.linux_numbers import NUMBERS
from minibox._abi.schema import Record
from minibox._generate.pages import pages


def test_numbers_and_names_are_unique():
    for table, calls in ((hypercalls, hypercalls.HYPERCALLS), (oscalls, oscalls.OS_CALLS)):
        assert len(table.BY_NAME) == len(table.BY_NUMBER) == len(calls)
    assert [call.number for call in oscalls.OS_CALLS] == list(range(len(oscalls.OS_CALLS)))
    assert len(oscalls.OS_CALLS) <= oscalls.OS_CALL_LIMIT


def test_hypercalls_fit_their_registers_and_every_status_is_used():
    for call in hypercalls.HYPERCALLS:
        assert sum(value.words for value in call.arguments) <= hypercalls.ARGUMENT_WORDS
        assert sum(value.words for value in call.results) <= hypercalls.RESULT_WORDS
    used = {status.name for call in hypercalls.HYPERCALLS for status in call.failures}
    assert set(hypercalls.Status.__members__) - used == {"OK", "UNKNOWN_CALL"}


@pytest.mark.parametrize("call", oscalls.OS_CALLS, ids=lambda call: call.name)
def test_the_largest_os_call_fits_the_buffer(call):
    largest = sum(argument.sizes[-1] + 7 for argument in call.arguments)
    assert monitor.CallRecord.SIZE + largest <= osrecords.OS_BUFFER_PAGES * monitor.PAGE_SIZE
    assert len(call.arguments) <= monitor.PARAMETERS
    assert all(number < 128 for number in call.errors)


@pytest.mark.parametrize("record", Record.__subclasses__(), ids=lambda record: record.__name__)
def test_a_record_survives_unpacking_and_packing(record):
    data = bytes(n * 7 % 251 for n in range(record.SIZE))
    assert record.unpack(data).pack() == data
    assert record().pack() == bytes(record.SIZE)


def test_an_array_that_is_too_long_is_refused():
    with pytest.raises(ValueError, match="code_root holds at most 32"):
        monitor.Config(code_root=bytes(33)).pack()


def test_system_calls_have_the_numbers_in_the_kernels_header():
    macros = subprocess.check_output(
        ["gcc", "-E", "-dM", "-include", "asm/unistd.h", "-"], input=b""
    )
    known = {name: int(number) for name, number in re.findall(r"__NR_(\w+) (\d+)", macros.decode())}
    assert len(known) > 300
    assert all(NUMBERS.get(name, number) == number for name, number in known.items())
    listed = [name for rows in syscalls.FAMILIES.values() for r in rows for name in r.names.split()]
    assert len(listed) == len(set(listed) & set(NUMBERS))


def test_the_reference_pages_are_current():
    folder = Path(__file__).parents[3] / "docs/reference"
    stale = [name for name, text in pages().items() if (folder / name).read_text() != text]
    assert not stale, "run `make docs`"
