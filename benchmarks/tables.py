"""Results as Markdown. `python -m benchmarks.tables` rewrites the docs' tables and chart."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
ACCURACY_PAGE = PAGE.with_name("results.md")


def table(parts: dict[str, Any]) -> str:
    lines = [
        "| Work | Done by | ms | 99th percentile | Error | Peak GB | Share |",
        "|---|---|--:|--:|--:|--:|---|",
    ]
    last = None
    for row in (row for part in parts.values() for row in part["rows"]):
        cells = [
            row["work"] if row["work"] != last else "",
            row["who"],
            _figure(row["ms"]),
            _figure(row["p99"]) if row["rounds"] >= 100 else "",
            "" if row["error"] is None else f"{row['error']:.0e}",
            _figure(row["peak_gb"]) if "peak_gb" in row else "",
            row.get("note", ""),
        ]
        lines.append(f"| {' | '.join(cells)} |")
        last = row["work"]
    return "\n".join(lines)


def committed() -> list[dict[str, Any]]:
    return [json.loads(file.read_text()) for file in sorted(RESULTS.glob("*.json"), reverse=True)]


def publish() -> None:
    from benchmarks.chart import draw

    PAGE.write_text(page(), "utf-8")
    ACCURACY_PAGE.write_text(accuracy_page(), "utf-8")
    draw(committed())


def page() -> str:
    """The performance page, with its tables made from the committed results."""
    sections = []
    for results in committed():
        versions = {
            f"{k} {v}" for part in results["parts"].values() for k, v in part["versions"].items()
        }
        sections += [
            f"### {results['hardware']}",
            ", ".join(sorted(versions)),
            table(results["parts"]),
        ]
    return _fill(PAGE.read_text("utf-8"), "results", "\n\n".join(sections))


def commit() -> str:
    return subprocess.getoutput("git describe --always --dirty 2>/dev/null")


def accuracy(dataset: str) -> dict[str, Any]:
    return json.loads((RESULTS / "accuracy" / f"{dataset}.json").read_text())


def store_accuracy(dataset: str, name: str, parts: dict[str, Any]) -> None:
    """Replaces one row's figures, and the page's tables."""
    rows = accuracy(dataset)
    rows[name] |= {"commit": commit().removesuffix("-dirty"), "parts": parts}
    (RESULTS / "accuracy" / f"{dataset}.json").write_text(json.dumps(rows, indent=1) + "\n")
    ACCURACY_PAGE.write_text(accuracy_page(), "utf-8")


def accuracy_page() -> str:
    """The results page, with its tables made from the committed results."""
    ucf_crime = [
        "| Recipe | Test videos | AUC | Anomalous only | AP | False alarms | Recall "
        "| Recall at `mil`'s false alarms |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for row in accuracy("ucf-crime").values():
        for part, metrics in row["parts"].items():
            cells = [f"{100 * mean:.2f} ± {100 * spread:.2f}" for mean, spread in metrics.values()]
            ucf_crime.append(f"| {row['title'] * (part == 'all')} | {part} | {' | '.join(cells)} |")
    ped2 = [
        "| | AUC: odd, even | Mean | Anomalous clips alone: odd, even | Mean |",
        "|---|--:|--:|--:|--:|",
    ]
    for row in accuracy("ped2").values():
        odd, even = ([100 * x for x in half.values()] for half in row["parts"].values())
        cells = [f"{a:.1f}, {b:.1f} | {(a + b) / 2:.1f}" for a, b in zip(odd, even, strict=True)]
        ped2.append(f"| {row['title']} | {' | '.join(cells)} |")
    ped2.append("| Each frame given its clip's true label | | 94 | | 50 |")
    text = _fill(ACCURACY_PAGE.read_text("utf-8"), "ucf-crime", "\n".join(ucf_crime))
    return _fill(text, "ped2", "\n".join(ped2))


def _fill(page: str, name: str, content: str) -> str:
    block = f"<!-- {name} -->\n\n{content}\n\n<!-- end -->"
    return re.sub(rf"<!-- {name} -->.*?<!-- end -->", block, page, flags=re.S)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


if __name__ == "__main__":
    publish()
