import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest

from engine.cli import output
from engine.cli.output import COMPILING, progress_bar
from engine.simulate.households import simulate_households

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


@pytest.mark.parametrize("is_terminal", [True, False])
def test_it_says_once_that_it_compiles(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    compiled = numba.njit(lambda number: number + 1)
    for expected in (1, 0):
        with progress_bar():
            compiled(1)
            compiled(1.5)
        assert capsys.readouterr().err.count(COMPILING) == expected


def test_a_log_is_told_of_slow_work_only(monkeypatch, capsys):
    for patience, expected in ((60, ""), (0.05, "Reading (25% of the work is done)\n")):
        monkeypatch.setattr(output, "FIRST_LINE_SECONDS", patience)
        with progress_bar() as progress:
            progress("Reading", 0.25)
            time.sleep(0.3)
        assert capsys.readouterr() == ("", expected)


def test_a_fit_loads_no_library_that_it_has_no_use_for(tmp_path):
    simulate_households(tmp_path / "homes", n_homes=12, n_days=14)
    command = [sys.executable, "-c", LIST_MODULES, "fit", "homes", "--out", "tree.json"]
    # The first run may have to compile.
    for _ in range(2):
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert not {"pandas", "polars", "scipy", "numba.np.linalg"} & set(done.stderr.split())


@pytest.mark.parametrize(("cores", "gigabytes", "expected"), [(1, 8, 0), (2, 8, 1), (8, 1, 0)])
def test_helpers_take_only_spare_cores_and_end_with_the_command(
    monkeypatch, cores, gigabytes, expected
):
    monkeypatch.setattr("engine.backends.cores.available_cores", lambda: cores)
    monkeypatch.setattr("engine.backends.cores.available_memory", lambda: gigabytes << 30)
    helpers, popen = [], subprocess.Popen

    def start(*given, **named):
        helpers.append(popen(*given, **named))
        return helpers[-1]

    monkeypatch.setattr(subprocess, "Popen", start)
    with progress_bar(["fit", "report"]):
        assert not helpers
        numba.njit(lambda: 1)()
        assert [helper.poll() for helper in helpers] == [None] * expected
    assert not any(each.returncode is None or Path(each.args[-1]).exists() for each in helpers)


def test_a_helper_gets_through_its_steps(tmp_path):
    subprocess.run([sys.executable, "-m", "engine.cli.ahead", "fit", tmp_path], check=True)
    assert (tmp_path / "homes").is_dir()
