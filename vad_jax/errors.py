"""The one exception for problems that a user can fix."""

from collections.abc import Sequence

MAX_LISTED = 50


class InputError(ValueError):
    """A file or setting is wrong. The message names it, the cause and the way out."""


def raise_all(problems: Sequence[InputError | str]) -> None:
    """Raises the problems together, one a line, if there are any."""
    lines = [str(problem) for problem in problems[:MAX_LISTED]]
    if len(problems) > MAX_LISTED:
        lines.append(f"and {len(problems) - MAX_LISTED} more")
    if lines:
        raise InputError("\n".join(lines))
