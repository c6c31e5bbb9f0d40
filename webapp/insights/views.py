"""The explorer's tabs beside the Tree page, and the forms for tariff windows and prices."""

from dataclasses import asdict
from functools import partial
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from engine.errors import InputError
from engine.reports.analyses import PAGES
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role, without_folders
from webapp.datasets.access import require_customer_data
from webapp.datasets.models import StoredDataset
from webapp.datasets.tariffs import save_tariff_windows
from webapp.exports.models import ExportRequest
from webapp.exports.work import start_export
from webapp.insights.forms import PricesForm, WindowForm, WindowFormSet
from webapp.insights.pages import chart_to_save, render_page
from webapp.trees.explorer_views import frame_of, open_study, pending_card
from webapp.trees.models import StoredTree
from webapp.trees.price_tables import add_price_table


def page(request: SignedInRequest, pk: UUID, slug: str) -> HttpResponse:
    study = open_study(request, pk)
    if any(kind.names_meters for kind in PAGES[slug].analyses):
        require_customer_data(request.user, study.view.dataset)
    if "save" not in request.GET:
        return render_page(
            request, study, slug, frame_of(request, study), partial(pending_card, request, study)
        )
    # A saved chart is an export like any other: it is put under the privacy rules, and logged.
    analysis, chart, format = chart_to_save(request, study, slug)
    asked = ExportRequest(
        "analysis",
        format,
        chart=chart,
        analysis=analysis.name,
        parameters=asdict(analysis),
        display=study.display,
    )
    export = start_export(request.user, study.view, asked)
    return (
        redirect(export.job.follow_url) if export.job else redirect("exports:download", export.pk)
    )


def tariffs(request: SignedInRequest, pk: UUID) -> HttpResponse:
    study = open_study(request, pk)
    dataset = StoredDataset.find(request.user, study.view.dataset.pk, Role.EDITOR)
    formset = WindowFormSet(
        request.POST or None,
        initial=list(map(WindowForm.initial_for, study.windows)),
        form_kwargs={"schema": dataset.data.schema},
    )
    if formset.is_valid():
        kept = [form for form in formset if form.cleaned_data and form not in formset.deleted_forms]
        save_tariff_windows(dataset, [form.window() for form in kept])
        messages.success(request, "The tariff windows are saved for every tree of this dataset.")
        return redirect(study.link("metrics"))
    context = {"tab": "Segments", "formset": formset, "back": study.link("metrics")}
    return render(request, "insights/tariffs.html", frame_of(request, study) | context)


def prices(request: SignedInRequest, pk: UUID) -> HttpResponse:
    study = open_study(request, pk)
    StoredTree.find(request.user, pk, Role.EDITOR)
    form = PricesForm(request.POST or None, request.FILES or None)
    if form.is_valid():
        try:
            name = add_price_table(request.user, study.view, form.cleaned_data["file"])
            return redirect(study.link("bills", **{"tariff.table": name}))
        except InputError as refusal:
            form.add_error("file", without_folders(str(refusal)))
    context = {"tab": "Planning", "form": form, "back": study.link("bills")}
    return render(request, "insights/prices.html", frame_of(request, study) | context)
