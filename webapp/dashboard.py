"""The home page and the health check."""

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from webapp.accounts.models import SignedInRequest
from webapp.datasets.models import StoredDataset
from webapp.following.news import news_for
from webapp.jobs.models import Job
from webapp.publishing.models import PublishedCopy
from webapp.trees.models import StoredTree

RECENT = 5


def home(request: SignedInRequest) -> HttpResponse:
    context = {
        "news": news_for(request.user, RECENT),
        "trees": StoredTree.visible_to(request.user).select_related("dataset")[:RECENT],
        "datasets": StoredDataset.newest_visible_to(request.user)[:RECENT],
        "copies": PublishedCopy.read_by(request.user)[:RECENT],
        "jobs": Job.visible_to(request.user).filter(state__in=Job.ACTIVE)[:RECENT],
    }
    return render(request, "home.html", context)


@login_not_required
def health(request: HttpRequest) -> HttpResponse:
    try:
        Job.objects.exists()
    except DatabaseError:
        return JsonResponse({"status": "the database does not answer"}, status=503)
    return JsonResponse({"status": "ok"})
