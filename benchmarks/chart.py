"""The README's chart, from the committed results."""

from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

CHART = Path(__file__).parents[1] / "docs" / "speed.svg"


def draw(files: list[dict[str, Any]]) -> None:
    timed = [results for results in files if "i3d" in results["parts"]]
    figure = Figure((8, 2.1 * len(timed)), layout="constrained")
    for [axes], results in zip(figure.subplots(len(timed), squeeze=False), timed, strict=True):
        part = results["parts"]["i3d"]
        rows = sorted(part["rows"], key=lambda row: -row["ms"])
        colours = ["#1f5fbf" if row["who"].startswith("vad_jax") else "#aab2bd" for row in rows]
        bars = axes.barh([x["who"] for x in rows], [1e3 / x["ms"] for x in rows], color=colours)
        axes.bar_label(bars, fmt="%.3g", padding=3)
        title = f"Ten-crop clips a second: {results['hardware']}, jax {part['versions']['jax']}"
        axes.set_title(title, loc="left", fontsize=10)
        axes.set(xticks=[], xmargin=0.08)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "vad_jax"}):
        figure.savefig(CHART, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
