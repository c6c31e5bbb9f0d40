"""What commands print: progress on standard error, results on standard output."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any

import typer

from engine.progress import Progress

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

COMPILING = "Compiling for this machine. This happens once, and later runs are much quicker."
# Where no bar can be drawn, a line says what is going on after so many seconds, and then so often.
FIRST_LINE_SECONDS, NEXT_LINE_SECONDS = 1, 10


@contextmanager
def progress_bar() -> Iterator[Progress]:
    from rich.console import Console
    from rich.progress import Progress as Bar

    from engine.jit import when_compiling

    console = Console(stderr=True)

    @cache
    def explain_the_wait() -> None:
        if console.is_terminal:
            console.print(COMPILING)

    bar = Bar(console=console, transient=True, disable=not console.is_terminal)
    with bar, when_compiling(explain_the_wait):
        task = bar.add_task("Starting", total=1.0)
        due = time.monotonic() + FIRST_LINE_SECONDS

        def report(stage: str, done: float) -> None:
            nonlocal due
            bar.update(task, description=stage, completed=done)
            if not console.is_terminal and time.monotonic() >= due:
                due = time.monotonic() + NEXT_LINE_SECONDS
                print(f"{stage} ({done:.0%} of the work is done)", file=sys.stderr)

        yield report


@contextmanager
def for_any_reader() -> Iterator[None]:
    """Printing ends quietly when a reader such as `head` has seen enough."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))
