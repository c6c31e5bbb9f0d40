"""Several hosts on one Linux machine, each with its own address, name, user and disk.

A host is a network namespace, and its processes run in bubblewrap's view of the files. The hosts
reach only each other: nothing joins them to this machine's network.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import traceback
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.processes import all_ended, wait_for

ROOT = Path(__file__).parents[1]
SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc", "/sys", sys.base_prefix, sys.prefix)
# Where the hosts that have it mount the one folder that they have in common.
SHARED = Path("/shared")


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@dataclass
class Host:
    name: str
    address: str
    user: int
    namespace: str
    disk: Path
    mounts: list
    cleanup: ExitStack

    def start(self, command, environment, **options):
        """The process and all that it starts end with the network, or with this process."""
        enter = ["ip", "netns", "exec", self.namespace, "bwrap", "--die-with-parent"]
        enter += ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", self.name]
        enter += ["--proc", "/proc", "--dev", "/dev", "--chmod", "1777", "/dev/shm"]
        enter += [*self.mounts, "--chdir", "/tmp"]
        enter += ["setpriv", f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups"]
        own = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/tmp", "PYTHONPATH": str(ROOT)}
        process = subprocess.Popen([*enter, *command], env=own | environment, **options)
        self.cleanup.callback(_end, process)
        return process

    def caller(self, environment):
        """A function that calls another in one long-lived Python on this host."""
        command = [sys.executable, "-m", "tests.hosts"]
        process = self.start(command, environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

        def call(function, *arguments, **options):
            process.stdin.write(pickle.dumps((function, arguments, options)))
            process.stdin.flush()
            answer = pickle.load(process.stdout)
            if isinstance(answer, Exception):
                raise answer
            return answer

        return call

    def cut_off(self):
        """As if its cable were pulled: its processes run on, and no connection is closed."""
        ip(f"-n {self.namespace} link set eth0 down")


class Network:
    def __init__(self, folder, cleanup):
        self.folder, self.cleanup, self.hosts = folder, cleanup, []
        self.shared = folder / "shared"
        self.shared.mkdir()
        self.shared.chmod(0o1777)
        self.switch = self._namespace("switch")
        ip(f"-n {self.switch} link add name switch up type bridge")

    def add(self, name, user, shares=True):
        address, namespace = f"10.0.0.{len(self.hosts) + 1}", self._namespace(name)
        ip(f"-n {self.switch} link add name to-{name} type veth peer name eth0 netns {namespace}")
        ip(f"-n {self.switch} link set to-{name} master switch up")
        ip(f"-n {namespace} address add {address}/24 dev eth0")
        ip(f"-n {namespace} link set eth0 up")
        ip(f"-n {namespace} link set lo up")
        disk = self.folder / name
        mounts = self._install(disk, name, user)
        if shares:
            mounts += ["--bind", self.shared, SHARED]
        self.hosts.append(Host(name, address, user, namespace, disk, mounts, self.cleanup))
        return self.hosts[-1]

    def _namespace(self, name):
        namespace = f"loadtree-{name}-{uuid.uuid4().hex[:8]}"
        ip(f"netns add {namespace}")
        self.cleanup.callback(ip, f"netns delete {namespace}")
        return namespace

    def _install(self, disk, name, user):
        """Give the host its own copy of the code, with the kernels that are compiled so far."""
        (disk / "tmp").mkdir(parents=True)
        for package in ("engine", "tests"):
            shutil.copytree(ROOT / package, disk / package)
        # As on Debian, a host's own name is a loopback address. It knows no other names.
        (disk / "hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n")
        (disk / "passwd").write_text(f"user{user}:x:{user}:{user}::/tmp:/bin/sh\n")
        subprocess.run(["chown", "-R", f"{user}:{user}", disk], check=True)
        own = {"/etc/hosts": "hosts", "/etc/passwd": "passwd"}
        own |= {ROOT / package: package for package in ("engine", "tests")}
        mounts = ["--bind", disk / "tmp", "/tmp"]
        for path in SYSTEM:
            mounts += ["--dir", Path(path).parent, "--ro-bind-try", path, path]
        for path, source in own.items():
            mounts += ["--dir", Path(path).parent, "--bind", disk / source, path]
        return mounts


@contextmanager
def network():
    if not (shutil.which("ip") and shutil.which("bwrap") and os.geteuid() == 0):
        pytest.skip("Several hosts need root, iproute2 and bubblewrap")
    with tempfile.TemporaryDirectory(prefix="loadtree-hosts-") as folder, ExitStack() as cleanup:
        yield Network(Path(folder), cleanup)


def _end(process):
    family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.kill()
    process.wait()
    wait_for(lambda: all_ended(family))


def _answer_calls():
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    calls = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    while calls.peek(1):
        function, arguments, options = pickle.load(calls)
        try:
            answer = function(*arguments, **options)
        except Exception as error:
            traceback.print_exc()
            answer = error
        answers.write(pickle.dumps(answer))
        answers.flush()


if __name__ == "__main__":
    _answer_calls()
