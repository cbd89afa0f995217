"""Draws the workloads' times, as multiples of Linux's."""

from collections.abc import Sequence
from pathlib import Path

from .figure import Figure


def draw(figures: Sequence[Figure], path: Path) -> None:
    rows = {each.what.removesuffix(" / Linux's"): each.beside for each in figures if each.beside}
    if not rows:
        return
    from matplotlib import figure, rc_context

    plot = figure.Figure(figsize=(8, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes = plot.subplots()
    names = dict.fromkeys(name for ratios in rows.values() for name in ratios)
    for name, marker in zip(names, "osD^vP", strict=False):
        points = [(ratios[name], what) for what, ratios in rows.items() if name in ratios]
        axes.plot(*zip(*points, strict=True), marker, label=name, alpha=0.8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="time / Linux's (less is better)")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    plot.legend(loc="outside upper center", ncols=len(names))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "minibox"}):
        plot.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {}
        )
