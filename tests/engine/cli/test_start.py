import subprocess
import sys
from types import SimpleNamespace

import numba
import pytest

from engine.cli.output import COMPILING, progress_bar

HEAVY = {"celery", "django", "engine.reports", "numba", "numpy", "polars", "pyarrow", "pyspark"}
LIST_MODULES = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from engine.cli import main
main()
"""


@pytest.mark.parametrize("command", [[], ["export"]], ids=str)
def test_help_imports_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-c", LIST_MODULES, *command, "--help"], capture_output=True, text=True
    )
    modules = set(done.stderr.split())
    assert "Usage" in done.stdout
    assert "webapp.serve" in modules
    assert not modules & HEAVY


def test_a_terminal_is_told_once_about_compiling(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    compiled = numba.njit(lambda number: number + 1)
    for expected in (1, 0):
        with progress_bar():
            compiled(1)
            compiled(1.5)
        assert capsys.readouterr().err.count(COMPILING) == expected


def test_long_work_says_so_where_no_bar_can_be_drawn(monkeypatch, capsys):
    now = 0.0
    monkeypatch.setattr("engine.cli.output.time", SimpleNamespace(monotonic=lambda: now))
    with progress_bar() as progress:
        for now, stage in ((0.9, "Opening"), (1.1, "Reading"), (5, "Checking"), (12, "Making")):
            progress(stage, now / 20)
    printed = capsys.readouterr()
    assert printed.err == "Reading (6% of the work is done)\nMaking (60% of the work is done)\n"
    assert not printed.out
