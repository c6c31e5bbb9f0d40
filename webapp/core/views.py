from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Owned


def confirm_delete(
    request: SignedInRequest, thing: Owned, next_page: str, warning: str = ""
) -> HttpResponse:
    """Ask for confirmation, and delete once it is given."""
    if request.method != "POST":
        return render(request, "confirm_delete.html", {"thing": thing, "warning": warning})
    thing.delete()
    messages.success(request, f"Deleted “{thing.name}”.")
    return redirect(next_page)
