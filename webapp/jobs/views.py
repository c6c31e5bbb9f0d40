from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from webapp.accounts.models import SignedInRequest
from webapp.jobs import queue
from webapp.jobs.models import Job


def index(request: SignedInRequest) -> HttpResponse:
    jobs = Job.visible_to(request.user).defer("log", "arguments")
    any_active = jobs.filter(state__in=Job.ACTIVE).exists()
    return render(request, "jobs/index.html", {"jobs": jobs, "any_active": any_active})


# The page polls its own URL. Were that reply cached, Back would show it in place of the page.
@never_cache
def detail(request: SignedInRequest, pk: UUID) -> HttpResponse:
    job = Job.find(request.user, pk)
    # Someone who watches a job end is taken to its result, or to the reason why there is none.
    if not job.is_active and "HX-Request" in request.headers:
        return HttpResponseClientRedirect(job.follow_url)
    return render(request, "jobs/detail.html", {"job": job})


def follow(request: SignedInRequest, pk: UUID) -> HttpResponse:
    job = Job.find(request.user, pk)
    return redirect(job.result_url if job.has_result else job)


@require_POST
def cancel(request: SignedInRequest, pk: UUID) -> HttpResponse:
    job = Job.find(request.user, pk)
    queue.cancel(job)
    return redirect(job)


@require_POST
def retry(request: SignedInRequest, pk: UUID) -> HttpResponse:
    job = Job.find(request.user, pk)
    queue.retry(job)
    return redirect(job.follow_url)
