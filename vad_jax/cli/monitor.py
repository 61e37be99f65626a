"""What `watch` prints: events as JSON lines, and the score and the lag on standard error."""

import json
import signal
import sys
import time
from collections.abc import Iterable
from datetime import datetime

from vad_jax.evaluation.tables import event_row
from vad_jax.progress import LOG_SECONDS
from vad_jax.watching import Update


def follow(updates: Iterable[Update]) -> None:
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
