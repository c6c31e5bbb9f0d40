"""Pages of large datasets. A job opens the page in a worker, which fills the caches it needs."""

from urllib.parse import urlsplit
from uuid import UUID

from django.core.exceptions import BadRequest, PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import resolve
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.http import require_POST

from engine.errors import InputError
from webapp.accounts.models import SignedInRequest
from webapp.jobs.queue import submit
from webapp.jobs.tasks import Attempt, Publish
from webapp.trees.models import StoredTree
from webapp.trees.passes import NeedsJob


class OfferJob(MiddlewareMixin):
    """Following a link never starts work on a cluster: the user asks for it."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, NeedsJob) or request.resolver_match is None:
            return None
        tree = StoredTree.objects.get(pk=request.resolver_match.kwargs["pk"])
        page = request.get_full_path() if request.method == "GET" else tree.get_absolute_url()
        return render(request, "trees/needs_job.html", {"tree": tree, "page": page})


@require_POST
def prepare(request: SignedInRequest, pk: UUID) -> HttpResponse:
    """`page` is what to work out, and `next` where to go then, if not there."""
    tree = StoredTree.find(request.user, pk)
    page = request.POST.get("page", tree.get_absolute_url())
    urls = {"page": page, "next": request.POST.get("next", page)}
    if not all(
        url.startswith(tree.get_absolute_url()) and url.isprintable() for url in urls.values()
    ):
        raise BadRequest("That is not a page of this tree.")
    return redirect(
        submit(request.user, "page", f"Read the dataset of {tree.name}", urls).follow_url
    )


def open_page(attempt: Attempt) -> Publish:
    """As the job's owner, so it works out only what they may see."""
    job = attempt.job
    url, request = urlsplit(job.arguments["page"]), SignedInRequest()
    request.method, request.path, request.GET = "GET", url.path, QueryDict(url.query)
    request.user = job.owner
    try:
        found = request.resolver_match = resolve(url.path)
        found.func(request, **found.kwargs)
    except (Http404, PermissionDenied) as error:
        raise InputError("That page is gone, or is no longer open to you.") from error
    return lambda: str(job.arguments["next"])
