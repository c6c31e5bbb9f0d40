"""Run a program so that neither it nor its children outlive the process that asked for it.

The guard leads a process group and reads a pipe from its parent. The pipe closes however the
parent ends, even by SIGKILL, and the guard then ends the whole group.
"""

import os
import signal
import subprocess
import sys
import threading
import time

# Celery takes some 4 s to stop, and Spark then needs time to remove its files.
GRACE_SECONDS = 8


def start(module: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Run a Python module under a guard. What it prints goes to standard error."""
    python = [sys.executable, "-P", "-m"]
    return subprocess.Popen(
        [*python, "webapp.guard", *python, module, *arguments],
        stdin=subprocess.PIPE,
        stdout=sys.stderr,
        # A new session would defeat the worker's low priority: Linux shares cores among sessions.
        process_group=0,
    )


def stop(*guards: subprocess.Popen[bytes]) -> None:
    for guard in guards:
        if guard.stdin:
            guard.stdin.close()
    for guard in guards:
        guard.wait()


def main() -> None:
    program = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)

    def end_with_parent() -> None:
        sys.stdin.read()
        program.terminate()
        time.sleep(GRACE_SECONDS)
        program.kill()

    threading.Thread(target=end_with_parent, daemon=True).start()
    program.wait()
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
