"""The Calendar, Drivers and Validation tabs."""

from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
from django.http import Http404, HttpResponseBase
from django.shortcuts import redirect

from engine.analysis.calendar import segment_calendar
from engine.analysis.drivers import Drivers, find_drivers
from engine.analysis.stability import SplitStability, find_stability, resampling_work
from engine.reports import figures_calendar, figures_quality
from engine.reports.figures import Look
from engine.tree.rules import branch_label
from webapp.accounts.models import SignedInRequest
from webapp.insights import alternatives
from webapp.insights.classes import class_validation
from webapp.insights.pages import Page
from webapp.insights.work import JOB_NAMES, STABILITY, saved_stability, submit_study
from webapp.trees.viewing import whole_number

# Up to this much resampling, about a second's worth, is done while the page loads.
QUICK_WORK = 15 * 10**8
# The least share of resamples in which a split comes back, with the verdict and its badge.
VERDICTS = ((0.8, "Stable", "done"), (0.5, "Likely", "running"), (0, "Fragile", "warning"))


def calendar(request: SignedInRequest, pk: UUID) -> HttpResponseBase:
    page = Page.open(request, pk)
    if not page.view.data.schema.has_dates:
        return page.render("calendar", "Calendar")
    found, chosen = page.cached("calendar", segment_calendar), whole_number(request.GET, "segment")
    chosen = chosen if chosen in found["nodes"] else None
    return page.render(
        "calendar",
        "Calendar",
        years=figures_calendar.year_grids(page.look, found, chosen),
        shares=page.view.tree.root.meters > 1 and figures_calendar.shares_by_date(page.look, found),
        stacked=figures_calendar.STACKED_SEGMENTS,
        chosen=None if chosen is None else page.segment(chosen),
        segments=[
            page.segment(
                node, url=page.url("insights:calendar", segment=node), current=node == chosen
            )
            for node in found["nodes"]
        ],
    )


def drivers(request: SignedInRequest, pk: UUID) -> HttpResponseBase:
    page = Page.open(request, pk)
    if request.method == "POST":
        return _start_job(page, "insights:drivers")
    view, look, classes = page.view, page.look, page.view.settings.classes
    found = _drivers(page)
    charts: dict[str, Any] = {}
    if view.tree.order and classes:
        charts = {"by_class": figures_quality.drivers_by_class(look, found)}
    elif view.tree.order:
        charts = {
            "stacked": figures_quality.drivers_stacked(look, found),
            "grid": figures_quality.drivers_grid(look, found),
        }
    return page.render(
        "drivers",
        "Drivers",
        drivers=[
            {
                **row,
                "name": row["attribute"],
                "colour": figures_quality.driver_colour(rank).css,
                "strongest": (classes or look.slots)[np.argmax(row["explained_by_slot"])],
            }
            for rank, row in enumerate(found["attributes"])
        ],
        unused=found["unused"],
        importances=alternatives.importances(view, found["attributes"]),
        **alternatives.ensemble_offer(view),
        **charts,
    )


def validation(request: SignedInRequest, pk: UUID) -> HttpResponseBase:
    page = Page.open(request, pk)
    if request.method == "POST":
        return _start_job(page, "insights:validation")
    view, classes = page.view, page.view.settings.classes
    stability = saved_stability(view)
    if stability is None and resampling_work(view.unfolded.tree) <= QUICK_WORK:
        Page(request, view.unfolded).cached(STABILITY, find_stability)
        stability = saved_stability(view)
    return page.render(
        "validation",
        "Validation",
        measure="Accuracy" if classes else "Explained",
        ensembles=alternatives.ensemble_scores(view),
        approaches=alternatives.approach_scores(view),
        stability=stability,
        splits=stability and [_split_row(page, split) for split in stability["splits"]],
        **alternatives.ensemble_offer(view),
        **(class_validation(page) if classes else _curve_validation(page)),
    )


def _drivers(page: Page) -> Drivers:
    return page.cached("drivers", partial(find_drivers, hidden=page.view.hidden))


def _curve_validation(page: Page) -> dict[str, Any]:
    found, look = _drivers(page), Look(page.view.tree)
    return {
        "by_size": figures_quality.explained_by_size(look.tree),
        "by_hour": figures_quality.explained_by_hour(look, found),
        "error": figures_quality.error_by_hour(look, found),
        "best": max(page.view.sizes(), key=lambda size: size["score"]),
    }


def _start_job(page: Page, back_to: str) -> HttpResponseBase:
    kind = page.request.POST.get("study", STABILITY)
    if kind not in JOB_NAMES:
        raise Http404
    return redirect(submit_study(page.request.user, page.view, kind, back_to).follow_url)


def _split_row(page: Page, split: SplitStability) -> dict[str, Any]:
    tree = page.view.tree
    fork = tree.nodes[split["node"]]
    _, verdict, badge = next(verdict for verdict in VERDICTS if split["same_cut"] >= verdict[0])
    return {
        **split,
        "name": page.look.names[fork.id],
        "url": page.url("trees:detail", node=fork.id),
        "branches": [branch_label(tree, child) for child in fork.children],
        "explains": fork.gain / (tree.root.inertia or 1),
        "verdict": verdict,
        "badge": badge,
    }
