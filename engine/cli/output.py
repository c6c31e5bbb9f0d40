"""What commands print: progress on standard error, results on standard output."""

import json
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Annotated, Any

import typer

from engine.cli.ahead import NextStep, start_helpers
from engine.progress import Progress

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

COMPILING = "Compiling for this machine. This happens once, and later runs are much quicker."
# Without a terminal, work is announced after so many seconds, and then again at longer intervals.
# Starting takes about as long again, so a command that says nothing has ended within a second.
FIRST_LINE_SECONDS, LINE_SECONDS = 0.5, 10


@contextmanager
def progress_bar(next_steps: Sequence[NextStep] = ()) -> Iterator[Progress]:
    """If the command has to compile, it says so, and idle cores compile for the `next_steps`."""
    from engine.jit import when_compiling

    with ExitStack() as ending:
        progress = ending.enter_context(_bar() if sys.stderr.isatty() else _lines())

        @cache
        def begin_compiling() -> None:
            print(COMPILING, file=sys.stderr, flush=True)
            start_helpers(next_steps, ending)

        with when_compiling(begin_compiling):
            yield progress


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich.console import Console
    from rich.progress import Progress as Bar

    console, shares_screen = Console(stderr=True), sys.stdout.isatty()
    with Bar(console=console, transient=True, redirect_stdout=shares_screen) as bar:
        task = bar.add_task("Starting", total=1.0)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)


@contextmanager
def _lines() -> Iterator[Progress]:
    """For a log or a pipe. A thread writes them, since a step may be silent for long."""
    latest, finished = ["Working"], threading.Event()

    def note(stage: str, done: float) -> None:
        latest[0] = f"{stage} ({done:.0%} of the work is done)"

    def write() -> None:
        seconds = FIRST_LINE_SECONDS
        while not finished.wait(seconds):
            print(latest[0], file=sys.stderr, flush=True)
            seconds = LINE_SECONDS

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    try:
        yield note
    finally:
        finished.set()
        writer.join()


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
