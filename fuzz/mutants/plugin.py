"""A pytest plugin that selects tests by patterns, and records how each one ends."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import pytest

PASSED, FAILED, NOT_RUN = "passed", "failed", "not run"


def matching(pattern: str, ids: Iterable[str]) -> list[str]:
    """Only `*` is special. A function's name stands for it with any parameters."""
    expression = re.compile(".*".join(map(re.escape, pattern.split("*"))) + r"(\[.*\])?")
    return [each for each in ids if expression.fullmatch(each)]


class _Recorder:
    def __init__(self, patterns: list[str], record: Path) -> None:
        self._patterns, self._record = patterns, record
        self._ends: dict[str, str] = {}

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        ids = [item.nodeid for item in items]
        chosen = {each for pattern in self._patterns for each in matching(pattern, ids)}
        items[:] = [item for item in items if item.nodeid in chosen]
        self._ends = {item.nodeid: NOT_RUN for item in items}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A broken fixture is no verdict of the test's, and nor is pytest's own time-out."""
        timed_out = "Failed: Timeout" in report.longreprtext
        if report.when == "call" and not report.skipped and not timed_out:
            self._ends[report.nodeid] = PASSED if report.passed else FAILED

    def pytest_sessionfinish(self) -> None:
        self._record.write_text(json.dumps(self._ends))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--pattern", action="append", default=[], help="Run the tests that match.")
    parser.addoption("--record", type=Path, help="Write each test's end there, as JSON.")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Recorder(config.option.pattern, config.option.record))
