"""`loadtree serve`. Every `loadtree` command imports this module, so Django is loaded late."""

import os
import signal
import socket
import sys
import threading
from ipaddress import ip_address
from typing import Annotated

import typer

from engine.errors import BackendError, InputError
from webapp import guard
from webapp.home import home_folder
from webapp.operations.commands import WORKER
from webapp.operations.startup import django_loaded, migrate, refuse_unsafe_settings

WEB_THREADS = 16


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
    with_worker: Annotated[
        bool, typer.Option("--worker/--no-worker", help="Without one, run `loadtree worker`.")
    ] = True,
) -> None:
    """Run the web application and its worker, with data under $LOADTREE_HOME."""
    address, port, url, sign_in_path = prepare(host, port)

    stopping = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: stopping.set())

    worker = guard.start(*WORKER) if with_worker else None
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
            if worker and worker.poll() is not None and not stopping.wait(2):
                print("The worker stopped. Starting another.", file=sys.stderr)
                guard.stop(worker)
                worker = guard.start(*WORKER)
            if not announced and is_listening(address, port):
                announce(url, sign_in_path)
                announced = True
    finally:
        print("Stopping.", file=sys.stderr)
        guard.stop(*filter(None, (web, worker)))


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def free_address(host: str, port: int) -> tuple[str, int]:
    """Check that the port is free. Two granian servers would share it and split the requests."""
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


def prepare(host: str, port: int) -> tuple[str, int, str, str | None]:
    """The address and port, the site's URL, and the sign-in path of a new administrator."""
    with django_loaded():
        from django.conf import settings

        from webapp.accounts.links import first_sign_in_path
        from webapp.accounts.models import User

        if not is_loopback(host):
            refuse_unsafe_settings(host)
        address, port = free_address(host, port)
        migrate()
        is_first_start = not User.objects.exists()
        sign_in_path = first_sign_in_path()
        if is_first_start and os.environ.get("LOADTREE_DEMO") != "0":
            from webapp.trees.work import Demo

            Demo(dataset_only=True).submit(User.objects.get(), "Simulate households")
        name = f"[{host}]" if ":" in host else host
        return address, port, settings.PUBLIC_URL or f"http://{name}:{port}", sign_in_path


def announce(url: str, sign_in_path: str | None) -> None:
    if sign_in_path:
        print("\nOpen this link to choose a password and sign in. It works once.")
        print(f"\n  {url}{sign_in_path}\n")
    print(f"LoadTree is running at {url}/ with its data in {home_folder()}")
    print("Press Ctrl-C to stop.", flush=True)
