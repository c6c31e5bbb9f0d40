from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render

from webapp.datasets.models import StoredDataset, Upload
from webapp.filters import count_of
from webapp.ownership import SignedInRequest
from webapp.trees.models import StoredTree
from webapp.views import confirm_delete


def index(request: SignedInRequest) -> HttpResponse:
    context = {
        "datasets": StoredDataset.visible_to(request.user),
        "uploads": Upload.visible_to(request.user).filter(datasets=None),
    }
    return render(request, "datasets/index.html", context)


def detail(request: SignedInRequest, pk: UUID) -> HttpResponse:
    dataset = StoredDataset.find(request.user, pk)
    context = {
        "dataset": dataset,
        "data": dataset.data,
        "summary": dataset.data.origin.get("summary"),
        "trees": StoredTree.visible_to(request.user).filter(dataset=dataset),
    }
    return render(request, "datasets/detail.html", context)


def delete(request: SignedInRequest, pk: UUID) -> HttpResponse:
    dataset = StoredDataset.find(request.user, pk)
    n_trees = dataset.trees.count()
    warning = f"Its {count_of(n_trees, 'tree')} will be deleted too." if n_trees else ""
    return confirm_delete(request, dataset, "datasets:index", warning)
