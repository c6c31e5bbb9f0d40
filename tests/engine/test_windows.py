"""The estimators and commands, in a Python without what Windows lacks."""

import os
import subprocess
import sys

import pytest

LIKE_WINDOWS = """
import os, signal, socket, sys
# These choose their own way by the platform's name, so they load before anything is hidden.
import asyncio, concurrent.futures.thread, multiprocessing.connection, random, subprocess
LACKING = {
    os: "fork register_at_fork killpg setsid getpgid getuid geteuid nice pread pwrite sysconf "
    "sched_getaffinity statvfs chown mkfifo",
    signal: "SIGKILL SIGHUP SIGPIPE SIGALRM SIGCHLD alarm",
    socket: "AF_UNIX send_fds recv_fds",
}
for module, names in LACKING.items():
    for name in names.split():
        delattr(module, name)
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))

def refuse_if_mapped(event, arguments):
    if event in ("shutil.rmtree", "os.rename"):
        with open("/proc/self/maps") as maps:
            assert f"{os.path.abspath(arguments[0])}/" not in maps.read(), "The folder is in use"

if sys.platform == "linux":
    sys.addaudithook(refuse_if_mapped)
"""
COMMAND = "from engine.cli import main; main()"


@pytest.fixture
def run(tmp_path):
    def run(code, *arguments, status=0):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252", "LOADTREE_HOME": "home"}
        command = [sys.executable, "-c", LIKE_WINDOWS + code, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return (done.stdout + done.stderr).decode(errors="replace")

    return run


def test_an_estimator_fits(run):
    code = """
import numpy as np
from engine import CurveTree
X = np.arange(100.0)[:, None]
print(CurveTree(max_leaves=2).fit(X, np.hstack([X < 50, X >= 50]) + 1.0).predict(X).shape)
"""
    assert "(100, 2)" in run(code)


@pytest.mark.slow
def test_a_study_runs_from_files_to_a_report(run, tmp_path):
    rows = [
        f"M{meter},2024-03-0{day} {hour:02}:00,{1 + (hour > meter)},{meter}"
        for meter in range(20)
        for day in (1, 2, 3)
        for hour in range(24)
    ]
    text = "\n".join(["meter,time,kWh,piętra", *rows])
    (tmp_path / "load.csv").write_text(text, encoding="utf-8")
    run(COMMAND, "import", "load.csv", "--out", "homes")
    assert "piętra" in run(COMMAND, "fit", "homes", "--out", "tree.json", "--leaves", "2")
    run(COMMAND, "apply", "tree.json", "homes", "--out", "segments.csv")
    run(COMMAND, "export", "tree.json", "--dataset", "homes", "--out", "report.pdf")
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    assert "WSL" in run(COMMAND, "fit", "homes", "--out", "t.json", "--backend", "spark", status=1)


@pytest.mark.slow
def test_sample_files_are_written(run, tmp_path):
    run(COMMAND, "sample", "files", "--homes", "2")
    assert (tmp_path / "files" / "readings.csv").exists()


def test_the_server_names_wsl(run):
    assert "need WSL" in run(COMMAND, "serve", status=2)
