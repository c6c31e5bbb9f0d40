"""A page of analyses, for an analyst's study or for a published copy."""

from collections.abc import Callable
from typing import Any

from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import render

from engine.errors import InputError
from engine.reports.analyses import PAGES
from engine.reports.analyses.base import Analysis
from engine.reports.document import Cell, Empty, Text
from engine.reports.figures import DARK
from webapp.accounts.models import SignedInRequest
from webapp.core.blocks import ShownBlock
from webapp.core.ownership import without_folders
from webapp.insights.forms import ControlsForm
from webapp.trees.queries import parameters_in
from webapp.trees.studies import PageStudy, Pending


def analysis_from(kind: type[Analysis[Any]], query: QueryDict, study: PageStudy) -> Analysis[Any]:
    """With the parameters that an address gives."""
    return kind.parse(parameters_in(query, kind)).completed(study)


def chart_to_save(
    request: SignedInRequest, study: PageStudy, slug: str
) -> tuple[Analysis[Any], str, str]:
    """The analysis, chart and format that `?save=ANALYSIS.CHART.FORMAT` asks for."""
    name, _, file = request.GET["save"].partition(".")
    chart, _, format = file.rpartition(".")
    kind = next((kind for kind in PAGES[slug].analyses if kind.name == name), None)
    formats = ["svg", "png"]
    formats += ["csv"] * kind.lists_meters() + ["pdf"] * kind.has_own_report if kind else []
    if kind is None or not study.offers(kind) or format not in formats:
        raise Http404
    return analysis_from(kind, request.GET, study), chart, format


def render_page(
    request: SignedInRequest,
    study: PageStudy,
    slug: str,
    frame: dict[str, Any],
    show_pending: Callable[[Pending], str] | None = None,
) -> HttpResponse:
    page, parts, forms = PAGES[slug], list[ShownBlock | str](), []
    kinds = list(filter(study.offers, page.analyses))
    if not kinds:
        parts.append(ShownBlock(Empty("Nothing to show", "This page does not suit this tree.")))
    for kind in kinds:
        analysis, typed = kind(), request.GET.dict()
        try:
            analysis, typed = analysis_from(kind, request.GET, study), {}
            saved_as = analysis.name * study.may_save(analysis)
            parts += [ShownBlock(block, saved_as) for block in study.blocks(analysis)]
            if analysis.has_own_report and not analysis.obstacle(study):
                report = Cell("Save as a report", link=study.link_to_file(analysis, "report.pdf"))
                parts.append(ShownBlock(Text("", "small", report)))
        except Pending as pending:
            assert show_pending is not None
            parts.append(show_pending(pending))
        except InputError as refusal:
            parts.append(ShownBlock(Text(without_folders(str(refusal)), "warning")))
        if controls := analysis.controls(study):
            forms.append(ControlsForm(analysis, controls, typed))
    siblings = {
        other.label: link
        for name, other in PAGES.items()
        if other.tab == page.tab and other.label and any(map(study.offers, other.analyses))
        if (link := study.link(name))
    }
    context = {
        "tab": page.tab,
        "page": page,
        "siblings": siblings if len(siblings) > 1 else {},
        "has_units": any(kind.has_units for kind in kinds) and study.tree.settings.scale != "none",
        "names_meters": any(kind.names_meters for kind in kinds) and study.tree.schema.personal,
        "forms": forms,
        "parts": parts,
        "dark": DARK,
    }
    return render(request, "insights/page.html", frame | context)
