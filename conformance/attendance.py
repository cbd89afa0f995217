"""A pytest plugin that fails a run in which no scenario passed on some target."""

from collections.abc import Iterable

import pytest


class Attendance:
    """A test counts for the target that it names in its `user_properties`, up to any colon."""

    def __init__(self, required: Iterable[str]) -> None:
        self._absent = set(required)
        self._failed_the_run = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed:
            names = (str(value) for key, value in report.user_properties if key == "target")
            self._absent -= {name.partition(":")[0] for name in names}

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._absent and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus, self._failed_the_run = pytest.ExitCode.TESTS_FAILED, True

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._failed_the_run:
            names = ", ".join(sorted(self._absent))
            terminalreporter.line(
                f"FAILED: skipped whole, which only kvm may be: {names}", red=True
            )


def is_whole_run(config: pytest.Config) -> bool:
    """Whether this process gets the result of every test of the project."""
    option = config.option
    selected = option.keyword or option.markexpr or option.deselect or getattr(option, "lf", False)
    everywhere = config.args_source is not pytest.Config.ArgsSource.ARGS
    return everywhere and not (selected or option.collectonly or hasattr(config, "workerinput"))
