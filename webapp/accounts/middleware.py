from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from webapp.accounts.models import User

View = Callable[[HttpRequest], HttpResponse]


def require_password(get_response: View) -> View:
    """Someone who came by a one-time link has no other way back in, so they choose one first."""

    def middleware(request: HttpRequest) -> HttpResponse:
        user = request.user
        if isinstance(user, User) and not user.has_usable_password():
            allowed = (reverse("accounts:password"), reverse("accounts:sign-out"))
            if request.path not in allowed:
                return redirect("accounts:password")
        return get_response(request)

    return middleware
