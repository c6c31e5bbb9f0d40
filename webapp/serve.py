"""`loadtree serve`. Every `loadtree` command imports this module, so Django is loaded late."""

import os
import signal
import socket
import sys
import threading
from functools import partial
from typing import Annotated

import typer

from engine.errors import BackendError, InputError
from webapp import guard
from webapp.home import home_folder, prepare_environment

LOOPBACK = ("127.0.0.1", "localhost", "::1")
WEB_THREADS = 16


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
) -> None:
    """Run the web application and its worker, with data under $LOADTREE_HOME."""
    name = name_in_links(host)
    address, port = free_address(host, port)
    url = f"http://{name}:{port}"
    sign_in_path = prepare_database()

    stopping = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: stopping.set())

    start_worker = partial(guard.start, "celery", "--quiet", "--app=webapp.worker", "worker")
    worker = start_worker()
    web = guard.start(
        "granian",
        "webapp.wsgi:application",
        "--interface=wsgi",
        f"--host={address}",
        f"--port={port}",
        f"--blocking-threads={WEB_THREADS}",
        "--workers-kill-timeout=2",
        "--log-level=error",
    )
    announced = False
    try:
        while not stopping.wait(1 if announced else 0.1):
            if web.poll() is not None:
                raise BackendError("The web server stopped. Its messages are above.")
            if worker.poll() is not None and not stopping.wait(2):
                print("The worker stopped. Starting another.", file=sys.stderr)
                guard.stop(worker)
                worker = start_worker()
            if not announced and is_listening(address, port):
                announce(url, sign_in_path)
                announced = True
    finally:
        print("Stopping.", file=sys.stderr)
        guard.stop(web, worker)


def name_in_links(host: str) -> str:
    if host in LOOPBACK:
        return f"[{host}]" if ":" in host else host
    if names := os.environ.get("LOADTREE_ALLOWED_HOSTS"):
        return names.split(",")[0]
    raise InputError(
        f"To listen on {host}, set LOADTREE_ALLOWED_HOSTS to the name that people will use."
    )


def free_address(host: str, port: int) -> tuple[str, int]:
    """granian would share a port with another granian, and each would get half the requests."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            address, port = probe.getsockname()[:2]
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from error
    return address, port


def is_listening(address: str, port: int) -> bool:
    try:
        socket.create_connection((address, port), timeout=1).close()
    except OSError:
        return False
    return True


def prepare_database() -> str | None:
    """Migrate, and return a sign-in path for an administrator who has no password yet."""
    import django
    from django.core.management import call_command
    from django.db import OperationalError, connection

    prepare_environment()
    django.setup()
    from webapp.accounts.links import first_sign_in_path

    try:
        call_command("migrate", verbosity=0)
        return first_sign_in_path()
    except OperationalError as error:
        raise BackendError(f"Cannot use the database: {error}") from error
    finally:
        connection.close()


def announce(url: str, sign_in_path: str | None) -> None:
    if sign_in_path:
        print("\nOpen this link to sign in and choose a password. It works once.")
        print(f"\n  {url}{sign_in_path}\n")
    print(f"LoadTree is running at {url}/ with its data in {home_folder()}")
    print("Press Ctrl-C to stop.", flush=True)
