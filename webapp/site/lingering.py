"""Let a refusal reach a client that is still sending its upload."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from wsgiref.types import InputStream, StartResponse, WSGIApplication, WSGIEnvironment

# A smaller body fits in the sockets' buffers, so its sender is not cut off.
LARGE_BODY = 2**16
LINGER_SECONDS = 5


def lingering(application: WSGIApplication) -> WSGIApplication:
    """If the connection closed with the answer, nginx would fail to write, and report a 502."""

    def wrapped(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response, length = application(environ, start_response), environ.get("CONTENT_LENGTH", "")
        is_large = str(length).isdecimal() and int(length) > LARGE_BODY
        return _then_read_on(response, environ["wsgi.input"]) if is_large else response

    return wrapped


def _then_read_on(response: Any, body: InputStream) -> Iterator[bytes]:
    try:
        yield from response
    finally:
        response.close()
        deadline = time.monotonic() + LINGER_SECONDS
        with suppress(OSError):
            while time.monotonic() < deadline and body.read(LARGE_BODY):
                pass
