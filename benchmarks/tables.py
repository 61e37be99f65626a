"""Results as Markdown. `python -m benchmarks.tables` rewrites those of docs/performance.md."""

import json
import re
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def table(parts: dict[str, Any]) -> str:
    lines = [
        "| Work | Done by | ms | 99th percentile | Error | Peak GB |",
        "|---|---|--:|--:|--:|--:|",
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
        ]
        lines.append(f"| {' | '.join(cells)} |")
        last = row["work"]
    return "\n".join(lines)


def page() -> str:
    """The performance page, with its tables made from the committed results."""
    sections = []
    for file in sorted(RESULTS.glob("*.json"), reverse=True):
        results = json.loads(file.read_text())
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
    PAGE.write_text(page(), "utf-8")
