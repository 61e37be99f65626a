"""Results on standard output, and progress bars and messages on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_SECONDS = 30
quiet = False  # On every host but the first.


def show(result: str) -> None:
    if not quiet:
        print(result, flush=True)


def say(message: str) -> None:
    if not quiet:
        from tqdm import tqdm

        tqdm.write(message, sys.stderr)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


@contextmanager
def progress(title: str | None, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Shows the count, the rate and the time left. Gives the function that adds to the count.

    Without a title, it shows nothing.
    """
    from tqdm import tqdm

    # A job's log gets a line now and then, where a terminal gets a moving bar.
    interval = 0.2 if sys.stderr.isatty() else LOG_SECONDS
    with tqdm(
        desc=title,
        disable=quiet or not title,
        total=total,
        unit=unit,
        mininterval=interval,
        maxinterval=interval,
    ) as bar:
        yield bar.update
