from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from engine.errors import InputError
from engine.growth import check_settings
from engine.growth.compute import Runner
from engine.growth.rows.classes import find_classes
from engine.tree.storage import settings_from_dict
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role
from webapp.core.views import confirm_delete
from webapp.datasets.models import StoredDataset
from webapp.jobs.inline import inline
from webapp.jobs.models import Job
from webapp.site.policy import default_tree_settings, privacy_floor
from webapp.trees.forms import TreeForm
from webapp.trees.models import StoredTree
from webapp.trees.purposes import usual_settings
from webapp.trees.work import FitTree, default_name, submit_demo, submit_fit


def index(request: SignedInRequest) -> HttpResponse:
    trees = StoredTree.visible_to(request.user).select_related("dataset")
    return render(request, "trees/index.html", {"trees": trees})


def earlier_choices(request: SignedInRequest, dataset: StoredDataset) -> FitTree | None:
    """What was asked of the tree or job that the form starts from, if any."""
    if "tree" in request.GET:
        tree = StoredTree.find(request.user, request.GET["tree"])
        return FitTree(dataset=dataset.pk, name="", settings=settings_from_dict(tree.settings))
    if "job" in request.GET:
        return FitTree.of(Job.find(request.user, request.GET["job"]))
    return None


def check_classes(form: TreeForm, dataset: StoredDataset) -> None:
    data = dataset.data
    _, settings = check_settings(data.schema, form.tree_settings())
    with inline(data.n_values) as at_once:
        try:
            # A bad target is shown on the form if that is quick, and otherwise fails the job.
            if settings.predicts_classes and at_once:
                with Runner() as runner:
                    find_classes(data.schema, data.shards, settings, runner)
        except InputError as error:
            form.add_error("target", str(error))


def new(request: SignedInRequest, dataset_pk: UUID) -> HttpResponse:
    dataset = StoredDataset.find(request.user, dataset_pk, Role.EDITOR)
    earlier = earlier_choices(request, dataset)
    start = earlier.settings if earlier else usual_settings(default_tree_settings(), dataset)
    form = TreeForm(dataset.data.schema, start, request.POST or None, dataset.data.n_meters == 1)
    form.require_meters(privacy_floor(dataset.data.schema))
    if form.is_valid():
        check_classes(form, dataset)
    if form.is_valid():
        name, where = form.cleaned_data["name"], form.cleaned_data["where"]
        job = submit_fit(request.user, dataset, form.tree_settings(), name, where)
        return redirect(job.follow_url)
    if earlier:
        form.initial["where"] = earlier.where
        if earlier.name != default_name(dataset, start):
            form.initial["name"] = earlier.name
    context = {"dataset": dataset, "form": form, "show_all": earlier or form.errors}
    return render(request, "trees/new.html", context)


@require_POST
def demo(request: SignedInRequest) -> HttpResponse:
    return redirect(submit_demo(request.user).follow_url)


def delete(request: SignedInRequest, pk: UUID) -> HttpResponse:
    return confirm_delete(request, StoredTree.find(request.user, pk, Role.OWNER), "trees:index")
