"""What the commands print."""

import json
import signal
import sys
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from vad_jax.progress import LOG_SECONDS, show


def show_metrics(metrics: dict[str, Any]) -> None:
    intervals = metrics.pop("intervals")
    for name, value in metrics.items():
        if isinstance(value, dict):
            rows = [f"  {key:<27} {_figure(x)}" for key, x in value.items()]
            show("\n".join([name if rows else f"{name:<30}none", *rows]))
        else:
            bounds = intervals.get(name) and "  (95%: {:.4f} to {:.4f})".format(*intervals[name])
            show(f"{name:<30}{_figure(value)}{bounds or ''}")


def show_summary(summary: list[dict[str, Any]], recipe: str) -> None:
    for point in summary:
        varied = ", ".join(f"{name} {value}" for name, value in point["settings"].items())
        outcome = (
            f"{len(point['runs'])} seeds, by {point['level']}" if point["level"] else "diverged"
        )
        show(f"{varied or recipe}: {outcome}")
        for name, spread in point["metrics"].items():
            parts = [x for x in (spread or {}).values() if x is not None] or [None]
            show(f"  {name:<28}{' ± '.join(map(_figure, parts))}")


def _figure(value: object) -> str:
    return "undefined" if value is None else f"{value:.4f}" if type(value) is float else str(value)


def follow(updates: Iterable[Any]) -> None:
    """Prints events as JSON lines, and the score and the lag on standard error."""
    from vad_jax.evaluation.tables import event_row

    terminal, shown, dropped = sys.stderr.isatty(), float("-inf"), 0
    erase = "\r\x1b[K" if terminal else ""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for update in updates:
            sys.stderr.write(erase)
            sys.stderr.flush()
            for kind, event in update.changes:
                row = {k: v for k, v in event_row(event).items() if kind == "end" or "end" not in k}
                clock = datetime.now().astimezone().isoformat(timespec="seconds")
                print(json.dumps({"event": kind, "clock": clock} | row), flush=True)
            due = terminal or time.monotonic() - shown >= LOG_SECONDS
            if len(update.scores) and (due or update.dropped > dropped == 0):
                shown, dropped = time.monotonic(), update.dropped
                status = f"{update.times[-1]:.1f} s: score {update.scores[-1]:.2f}"
                status += f", lag {update.lag:.2f} s"
                status += f"; falling behind, {dropped} clips dropped" if dropped else ""
                print(status, end="" if terminal else "\n", file=sys.stderr, flush=True)
    finally:
        signal.signal(signal.SIGTERM, before)
        print(end="\n" if terminal else "", file=sys.stderr)
