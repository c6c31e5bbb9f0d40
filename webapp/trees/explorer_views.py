"""The Tree page, and the requests that it makes."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from webapp.ownership import SignedInRequest
from webapp.trees.revisions import Conflict, step
from webapp.trees.viewing import view_tree


@require_POST
def go(request: SignedInRequest, pk: UUID) -> HttpResponse:
    """Undo or redo from any tab, and come back to it."""
    view = view_tree(request, pk)
    try:
        view = step(view, request.POST.get("direction", ""))
    except Conflict as conflict:
        messages.error(request, str(conflict))
    paths = [tab["path"] for tab in view.tabs()]
    path = next((path for path in paths if request.POST.get("from", "") == path), paths[0])
    return redirect(f"{path}?{view.query}")
