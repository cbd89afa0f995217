"""How the cost of looking up a route grows with their number."""

from pathlib import Path

import minibox
from conformance.linux.case import compile_program

MANY = 200


def _least_times(backend: str, count: int) -> list[int]:
    """The paths are all in one folder, which is the worst case."""
    rules = (
        f'routes.paths."/srv/routes/folder-{number}" = "memory"\n'
        f'routes.addresses."127.0.0.1:{1000 + number}" = "memory"\n'
        for number in range(count)
    )
    Path("routes.toml").write_text("".join(rules))
    program = compile_program("lookups", Path.cwd())
    done = minibox.run([program], manifest="routes.toml", backend=backend, capture_output=True)
    if done.status or not done.stdout:
        raise SystemExit(f"bench: {program} ended with status {done.status}")
    return list(map(int, done.stdout.split()))


def growth(backend: str, rounds: int) -> tuple[float, float]:
    """Return the time with `MANY` routes over that with one: for a path, and for an address."""
    runs = [[_least_times(backend, count) for count in (1, MANY)] for _ in range(rounds)]
    one, many = ([*map(min, *times)] for times in zip(*runs, strict=True))
    return many[0] / one[0], many[1] / one[1]
