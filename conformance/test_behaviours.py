"""The list of behaviours under a hostile OS names only tests and scenarios that exist."""

import pytest

from conformance.behaviours import BEHAVIOURS
from conformance.scenarios import every_scenario
from conformance.targets import REPOSITORY


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_each_behaviour_is_shown(name):
    behaviour = BEHAVIOURS[name]
    assert behaviour.scenarios or behaviour.tests
    assert set(behaviour.scenarios) <= every_scenario().keys()
    for test in behaviour.tests:
        file, function = test.split("::")
        assert f"\ndef {function}(" in (REPOSITORY / file).read_text(), f"{test} is gone"
