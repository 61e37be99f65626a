"""SIGTERM and Ctrl-C during training: every host finishes the same step, and then they save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from vad_jax import hosts

STEPS_BETWEEN_VOTES = 20


class Stopped(SystemExit):
    """Training was saved after a signal. The exit status is the signal's own."""


class Alarm:
    def __init__(self) -> None:
        self.signal = 0

    def agreed(self, steps: range, save_due: bool) -> tuple[int, bool]:
        """After `steps`: the signal that any host got (or 0), and whether it is time to save."""
        if hosts.count() > 1 and all(step % STEPS_BETWEEN_VOTES for step in steps):
            return 0, False
        return self.vote(save_due)

    def vote(self, save_due: bool) -> tuple[int, bool]:
        number, due = hosts.concatenate(np.array([[self.signal, save_due]], np.int32)).max(0)
        return int(number), bool(due or number)


@contextmanager
def deferring_signals() -> Iterator[Alarm]:
    """Notes a first signal instead of dying of it. A second Ctrl-C is not put off."""
    alarm = Alarm()

    def note(number: int, _: object) -> None:
        if alarm.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        alarm.signal = number

    main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, note) for n in (signal.SIGTERM, signal.SIGINT) if main}
    try:
        yield alarm
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
