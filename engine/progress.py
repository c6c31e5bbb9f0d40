"""The one callback through which long work reports progress and learns of cancellation."""

from collections.abc import Callable

# Called with what is being done and the share of the whole job that is finished, from 0 to 1.
# It is only called on the thread that started the work, and may raise `Cancelled`.
Progress = Callable[[str, float], None]


def silent(stage: str, done: float) -> None:
    """Report nothing."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """Let one step report from 0 to 1 while it covers `start` to `end` of the whole."""
    return lambda stage, done: progress(stage, start + (end - start) * done)
