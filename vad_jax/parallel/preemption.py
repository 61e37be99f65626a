"""SIGTERM and Ctrl-C during training: every host finishes the same step, and then they save."""

import signal
import threading
from typing import Any, Self

import numpy as np

from vad_jax.parallel import hosts
from vad_jax.progress import say

STEPS_BETWEEN_VOTES = 20


class DeferredSignals:
    """Puts off a signal until the block ends. A second Ctrl-C is not put off."""

    def __enter__(self) -> Self:
        self._signal = 0
        main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGTERM, signal.SIGINT) if main else ()
        self._handlers = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, error: Any, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if not error and (received := self._vote(False)[0]):
            say("saved; the same command continues from there")
            raise KeyboardInterrupt if received == signal.SIGINT else SystemExit(128 + received)

    def decide(self, steps: range, save_due: bool) -> tuple[int, bool]:
        """After `steps`: the signal that any host got (or 0), and whether it is time to save."""
        if hosts.count() > 1 and all(step % STEPS_BETWEEN_VOTES for step in steps):
            return 0, False
        return self._vote(save_due)

    def _vote(self, save_due: bool) -> tuple[int, bool]:
        number, due = hosts.concatenate(np.array([[self._signal, save_due]], np.int32)).max(0)
        return int(number), bool(due or number)

    def _note(self, number: int, _: object) -> None:
        if self._signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._signal = number
