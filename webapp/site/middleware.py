"""Rules that hold for every request."""

import logging
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from engine.errors import InputError
from webapp.core.ownership import without_folders
from webapp.site import disk
from webapp.site.policy import MB, max_upload_bytes

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponse]

CONTENT_SECURITY_POLICY = "; ".join(
    [
        "default-src 'self'",
        # Plotly writes style attributes, and saves pictures through data and blob URLs.
        "style-src 'self' 'unsafe-inline'",
        "img-src 'self' data: blob:",
        "object-src 'none'",
        "base-uri 'none'",
        "form-action 'self'",
        "frame-ancestors 'none'",
    ]
)


def content_security_policy(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        return response

    return middleware


def limit_request_size(get_response: View) -> View:
    """Refuse an upload that is too large before any of it is stored."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = str(request.META.get("CONTENT_LENGTH", ""))
        # Django would take such a body as empty, and its size could not be checked.
        if not length and "Transfer-Encoding" in request.headers:
            message = "Send the body with a Content-Length header, not in chunks."
            return HttpResponse(message, status=411, content_type="text/plain")
        size = int(length) if length.isdecimal() else 0
        if size > MB and size > (limit := max_upload_bytes()):
            message = f"An upload may hold up to {limit // MB:,} MB."
            return HttpResponse(message, status=413, content_type="text/plain")
        if size > MB and not disk.has_room_for(size):
            return HttpResponse(disk.FULL, status=507, content_type="text/plain")
        return get_response(request)

    return middleware


class ExplainInputErrors(MiddlewareMixin):
    """Shows the cause of a full disk or an unreadable file, in place of a server error."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if disk.is_disk_full(error):
            logger.error("the disk is full: %s", error)
            return HttpResponse(disk.FULL, status=507, content_type="text/plain")
        if not isinstance(error, InputError):
            return None
        return render(
            request, "cannot_show.html", {"cause": without_folders(str(error))}, status=422
        )
