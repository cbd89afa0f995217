"""Turns a run's JUnit file into one HTML page that needs nothing else."""

import html
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from minibox._abi.monitor import Feature
from minibox.model._invariants import GUARANTEES

from .behaviours import BEHAVIOURS

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; width: 100%; margin-bottom: 2em }
th, td { border-bottom: 1px solid #8884; padding: .3em .7em; text-align: left; vertical-align: top }
pre { margin: .4em 0; white-space: pre-wrap; overflow-wrap: anywhere }
.passed { color: #18794e } .failed { color: #c62828; font-weight: 600 } .skipped { color: #946800 }
"""


class Result(NamedTuple):
    name: str
    verdict: str
    """`passed`, `failed` or `skipped`."""
    detail: str
    notes: dict[str, list[str]]

    def note(self, name: str) -> str:
        return self.notes.get(name, [""])[0]


def results_in(junit: Path) -> list[Result]:
    results = []
    for case in ElementTree.parse(junit).iter("testcase"):
        notes: dict[str, list[str]] = {}
        for note in case.iter("property"):
            notes.setdefault(note.attrib["name"], []).append(note.attrib["value"])
        verdict, detail = "passed", ""
        for child in case:
            if child.tag in ("failure", "error"):
                verdict, detail = "failed", child.text or child.get("message", "")
            elif child.tag == "skipped":
                verdict, detail = "skipped", child.get("message", "")
        name = notes.get("scenario", [case.attrib["name"]])[0]
        results.append(Result(name, verdict, detail, notes))
    return sorted(results)


def summary(results: Sequence[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    steps = sum(int(result.note("steps") or 0) for result in results)
    return (
        f"{counts['passed']} scenarios passed ({steps:,} steps), {counts['failed']} failed, "
        f"{counts['skipped']} skipped"
    )


def _verdict(kind: str, words: str = "") -> str:
    return f'<span class="{kind}">{words or kind}</span>'


def _table(title: str, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    head = "".join(f"<th>{cell}</th>" for cell in heads)
    body = "\n".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"<h2>{title}</h2>\n<table>\n<tr>{head}</tr>\n{body}\n</table>"


def _tally(title: str, results: Sequence[Result]) -> list[object]:
    counts = Counter(result.verdict for result in results)
    if counts["failed"]:
        verdict = _verdict("failed")
    elif not counts["passed"]:
        verdict = _verdict("skipped", "not shown")
    else:
        verdict = _verdict("skipped", "shown in part") if counts["skipped"] else _verdict("passed")
    reasons = sorted({html.escape(r.detail) for r in results if r.verdict == "skipped"})
    numbers = [counts[kind] for kind in ("passed", "failed", "skipped")]
    return [html.escape(title), verdict, *numbers, "<br>".join(reasons)]


def _machines(results: Sequence[Result]) -> str:
    known = {r.note("machine"): r for r in results if r.note("machine")}
    parts = []
    for description, result in sorted(known.items()):
        features, name = int(result.note("features")), html.escape(result.note("player"))
        claims = (f"{bit.name}: {'yes' if features & bit else 'no'}" for bit in Feature)
        lines = "<br>".join(map(html.escape, description.splitlines()))
        parts.append(f"<p><b>{name}</b>: {lines}</p>\n<p>It reports {', '.join(claims)}.</p>")
    return "\n".join(parts) or "<p>The target did not start.</p>"


def _row(result: Result) -> list[object]:
    detail = f"<pre>{html.escape(result.detail)}</pre>" if result.detail else ""
    about = html.escape(result.note("about")) + detail
    name, player = html.escape(result.name), html.escape(result.note("player"))
    return [name, _verdict(result.verdict), player, result.note("steps"), about]


def page(target: str, results: Sequence[Result]) -> str:
    title = html.escape(f"MiniBox conformance: {target}")
    heads = ("Result", "Passed", "Failed", "Skipped", "Why skipped")
    guarantees = (
        _tally(name, [result for result in results if name in result.notes.get("guarantee", ())])
        for name in GUARANTEES
    )
    faults = (
        _tally(each.text, [result for result in results if result.name in each.scenarios])
        for each in BEHAVIOURS.values()
        if each.scenarios
    )
    failures_first = sorted(results, key=lambda result: result.verdict != "failed")
    parts = (
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>",
        f"<p>{summary(results)}.</p>",
        _machines(results),
        _table("Guarantees", ("Guarantee", *heads), guarantees),
        "<p>Of <code>replies</code> and <code>confined</code>, this suite shows the monitor's "
        "share. The rest is the work of the runtime and the broker.</p>",
        _table("Faults that other monitors have had", ("Behaviour", *heads), faults),
        _table(
            "Scenarios", ("Scenario", "Result", "On", "Steps", "About"), map(_row, failures_first)
        ),
        "</html>\n",
    )
    return "\n".join(parts)
