import json
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from urllib.request import urlopen

import psutil
import pytest

from tests.browser.server import LOADTREE, Server, environment
from tests.processes import all_ended, wait_for


@pytest.mark.slow
def test_serve_starts_privately_replaces_its_worker_and_leaves_nothing_on_ctrl_c(tmp_path):
    with Server(tmp_path) as server:
        assert server.link.startswith("http://127.0.0.1:")
        with urlopen(f"{server.url}/healthz") as response:
            assert json.load(response) == {"status": "ok"}
        assert stat.S_IMODE(server.home.stat().st_mode) == 0o700
        assert stat.S_IMODE((server.home / "secret-key").stat().st_mode) == 0o600

        first = wait_for(server.worker)
        wait_for(lambda: first.nice() > psutil.Process(server.process.pid).nice())
        first.kill()
        wait_for(lambda: server.worker() not in (None, first))
        processes = server.descendants()
    assert server.process.returncode == 0
    wait_for(lambda: all_ended(processes), 2)


@pytest.mark.slow
def test_a_restart_keeps_the_key_and_even_a_kill_leaves_no_process(tmp_path):
    server = Server(tmp_path, LOADTREE_DEMO="1")
    server.home.mkdir()
    (server.home / "secret-key").write_text("from the first start")
    with server:
        processes = server.descendants()
        server.process.send_signal(signal.SIGKILL)
    wait_for(lambda: all_ended(processes), 15)
    assert (server.home / "secret-key").read_text() == "from the first start"
    with closing(sqlite3.connect(server.home / "loadtree.sqlite3")) as database:
        assert database.execute("SELECT kind FROM jobs_job").fetchall() == [("demo",)]


def test_a_port_in_use_is_a_plain_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [LOADTREE, "serve", "--port", str(taken.getsockname()[1])]
        result = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True)
    assert result.returncode == 2
    assert "Choose another with --port" in result.stderr


def test_other_commands_do_not_pay_for_django():
    check = "import sys, engine.cli; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
