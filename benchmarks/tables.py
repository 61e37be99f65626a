"""Results as Markdown. `python -m benchmarks.tables` rewrites the docs' tables and chart."""

import json
import re
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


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
    block = "\n\n".join(["<!-- results -->", *sections, "<!-- end -->"])
    return re.sub(r"<!-- results -->.*<!-- end -->", block, PAGE.read_text("utf-8"), flags=re.S)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


if __name__ == "__main__":
    publish()
