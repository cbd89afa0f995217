"""Every scenario of the suite."""

import functools

from ..scenario import Scenario


@functools.cache
def every_scenario() -> dict[str, Scenario]:
    from . import (
        anchors,
        building,
        calling,
        console,
        entries,
        hostile,
        paging,
        refusals,
        running,
        sharing,
        utpm,
    )

    modules = (
        refusals,
        building,
        running,
        calling,
        paging,
        utpm,
        anchors,
        console,
        entries,
        hostile,
        sharing,
    )
    return {scenario.name: scenario for module in modules for scenario in module.SCENARIOS}
