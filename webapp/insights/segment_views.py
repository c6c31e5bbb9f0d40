"""The segments' curves and load metrics, and the way down to their meters."""

from functools import partial
from typing import Any, get_args
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponseBase
from django.shortcuts import redirect

from engine.analysis.meters import DRAWN_DAYS, MeterList, Order, list_meters, meter_days
from engine.analysis.privacy.results import protected_metrics
from engine.analysis.segmented import TreeData, split_on
from engine.formatting import Unit
from engine.growth.compute import Runner
from engine.reports import figures_segments as figures
from engine.reports.colours import PALETTE
from engine.reports.figures import Look
from engine.tree.model import ROOT
from engine.tree.rules import rule
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import Role
from webapp.datasets.access import require_customer_data
from webapp.datasets.models import StoredDataset
from webapp.insights.classes import mixes_and_chains
from webapp.insights.forms import WindowForm, WindowFormSet
from webapp.insights.models import EXAMPLE_WINDOWS, save_tariff_windows, tariff_windows
from webapp.insights.pages import Page
from webapp.insights.tables import measured, metric_columns, table, tariff_columns
from webapp.site.filters import ROWS_A_PAGE

TAB = "Segments"
METERS_NEED = "Meters are ranked and drawn by their curves."
ORDERS = dict(
    zip(
        get_args(Order),
        ("Least typical", "Most typical", "Largest", "Smallest", "By id"),
        strict=True,
    )
)


def segments(request: SignedInRequest, pk: UUID) -> HttpResponseBase:
    page = Page.open(request, pk)
    classes = mixes_and_chains(page) if page.view.settings.predicts_classes else {}
    if not page.has_curves:
        return page.render("segments", TAB, **classes)
    look, profiles = page.look, page.view.profiles
    one_scale = request.GET.get("scale") != "own"
    multiples = figures.small_multiples(look.sketched(), profiles, one_scale)
    seasons = figures.season_panels(look.sketched(), profiles, one_scale)
    return page.render(
        "segments",
        TAB,
        overlay=figures.overlay(look),
        one_scale=one_scale,
        by_season=any(seasons.values()),
        segments=[
            page.segment(node, figure=multiples[node], seasons=seasons[node]) for node in multiples
        ],
        **classes,
    )


def metrics(request: SignedInRequest, pk: UUID) -> HttpResponseBase:
    page = Page.open(request, pk)
    if not page.has_curves:
        return page.render("no_curves", TAB, needs="Load metrics come from meters’ readings.")
    dataset, schema = page.view.dataset, page.view.data.schema
    windows = tariff_windows(dataset)
    formset = WindowFormSet(
        request.POST or None,
        initial=list(map(WindowForm.initial_for, windows)),
        form_kwargs={"schema": schema},
    )
    if formset.is_valid():
        kept = [form for form in formset if form.cleaned_data and form not in formset.deleted_forms]
        editable = StoredDataset.find(request.user, dataset.pk, Role.EDITOR)
        save_tariff_windows(editable, [form.window() for form in kept])
        messages.success(request, "The tariff windows are saved for every tree of this dataset.")
        return redirect(page.url("insights:metrics") + "#tariffs")
    found = page.cached("metrics", partial(protected_metrics, policy=page.view.policy))
    rows = [*page.segments(), page.segment(ROOT, name="All together", is_total=True)]
    return page.render(
        "metrics",
        TAB,
        metrics=found,
        table=table(rows, metric_columns(found)),
        tariffs=table(rows, tariff_columns(found, schema, windows)),
        are_examples=windows is EXAMPLE_WINDOWS,
        formset=formset,
        segments=rows[:-1],
        duration=any(row["load"] for row in found["segments"])
        and figures.duration_curves(page.look, found),
    )


def meters(request: SignedInRequest, pk: UUID, node: int) -> HttpResponseBase:
    page = Page.open(request, pk)
    view = page.view
    require_customer_data(request.user, view.dataset)
    if not page.has_curves:
        return page.render("no_curves", TAB, needs=METERS_NEED)
    if node not in view.tree.nodes:
        messages.info(request, "The tree no longer has that segment. These are its segments now.")
        return redirect(page.url("insights:segments"))
    order: Any = request.GET.get("order")
    order, search = order if order in ORDERS else "unusual", request.GET.get("search", "").strip()

    def listing(order: Order, search: str, data: TreeData, runner: Runner) -> MeterList:
        return list_meters(data, node, runner, order, search)

    def listed(order: Order, search: str = "") -> MeterList:
        return page.cached("meters", partial(listing, order, search), node, order, search)

    found, look = listed(order, search), Look(view.tree)
    unusual = [row for row in listed("unusual")["meters"] if row["mean"] and row["distance"]]
    unusual = unusual if view.tree.nodes[node].meters > 1 else []
    shown = Paginator(found["meters"], ROWS_A_PAGE).get_page(request.GET.get("page"))
    energy, power = ([row[name] for row in shown] for name in ("energy_kwh", "mean_kw"))
    columns = [
        measured("Energy", "", energy, Unit.fitting(max(filter(None, energy), default=0), "Wh")),
        measured("Mean load", "", power, Unit.fitting(max(filter(None, power), default=0))),
        measured("Distance", "", [row["distance"] for row in shown], look.unit),
    ]

    def linked(row: Any, **more: Any) -> dict[str, Any]:
        return {
            **row,
            "name": row["meter"],
            "url": page.url("insights:meter", id=row["meter"]),
            **more,
        }

    return page.render(
        "meters",
        TAB,
        segment=page.segment(node, full_rule=rule(view.tree, node, in_full=True)),
        figure=figures.meters_against_segment(look, view.profiles, node, unusual),
        unusual=[linked(row, colour=PALETTE[rank].css) for rank, row in enumerate(unusual)],
        table=table(list(map(linked, shown)), columns),
        page=shown,
        matching=found["matching"],
        orders=ORDERS,
        order=order,
        search=search,
    )


def meter(request: SignedInRequest, pk: UUID) -> HttpResponseBase:
    """The id is in the query, since it may hold any character."""
    page = Page.open(request, pk)
    require_customer_data(request.user, page.view.dataset)
    if not page.has_curves:
        return page.render("no_curves", TAB, needs=METERS_NEED)
    wanted = request.GET.get("id", "")
    days = page.cached("meter", lambda data, runner: meter_days(data, wanted, runner), wanted)
    if days is None:
        raise Http404
    look, profiles = page.look, page.view.profiles
    used = split_on(look.tree.walk())
    return page.render(
        "meter",
        TAB,
        meter=days,
        attributes=sorted(days["attributes"].items(), key=lambda item: item[0] not in used),
        drawn_days=DRAWN_DAYS,
        timeline=days["dates"] and figures.meter_timeline(look, days),
        segments=[
            page.segment(
                own["node"],
                curves=own["curves"],
                figure=figures.meter_in_segment(look, profiles, own),
            )
            for own in days["segments"]
        ],
    )
