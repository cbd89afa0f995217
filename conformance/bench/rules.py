"""How the cost of checking a transaction's rules grows with their number."""

import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from minibox._launch import manifest
from minibox._transaction.referee import Lists

from .figure import ROUNDS, Figure
from .sandboxes import box
from .timing import compare


def _manifest(count: int) -> str:
    """Rules of three shapes, which lie close to the paths that are used and match none."""
    shapes = ("files/{}/secret", "**/*.key{}", "files/*/private{}")
    rules = [f'{{ blacklist = "{shapes[n % 3].format(n)}" }}' for n in range(count)]
    Path(f"{count}.toml").write_text(f"transaction = true\nrules = [{', '.join(rules)}]\n")
    return f"{count}.toml"


def growth(backend: str) -> Iterator[Figure]:
    """A whole run that reads 2,000 files, and the checking alone for 200,000 paths."""
    paths = [Path(f"files/{n % 200}/notes{n}.txt") for n in range(2000)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    cat = ["/bin/busybox", "cat", *map(str, paths)]
    manifests = [_manifest(1), _manifest(200)]
    runs = {name: box(backend, "--manifest", name)(cat) for name in manifests}
    one, many = (cost.cpu_seconds for cost in compare(runs, ROUNDS).values())
    yield Figure(backend, "2,000 files under 200 rules, CPU time / 1's", many / one, 1.25)

    texts = [os.path.abspath(f"files/{n % 200}/notes{n}.txt") for n in range(200_000)]

    def checking(name: str) -> float:
        rules, start = manifest.load(name.encode()).rules, time.process_time()
        lists = Lists(rules)
        for text in texts:
            lists.note("read", text)
        return time.process_time() - start

    rounds = [[checking(name) for name in manifests] for _ in range(ROUNDS)]
    one, many = map(statistics.median, zip(*rounds, strict=True))
    yield Figure("any", "checking 200 rules alone, CPU time / 1's", many / one, 1.25)
