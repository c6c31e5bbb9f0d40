"""The Compare tab: two groups of meters, or the tree on another dataset."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpResponseBase

from engine.analysis.compare import Comparison, Groups, comparable_attributes
from engine.analysis.drift import Drift, find_drift
from engine.analysis.privacy.comparisons import open_levels, protected_comparison, whole_groupings
from engine.analysis.tariffs import hours_of
from engine.dataset import Attribute
from engine.errors import InputError
from engine.formatting import significant
from engine.reports import figures_compare as figures
from webapp.accounts.models import SignedInRequest
from webapp.core.ownership import without_folders
from webapp.datasets.access import privacy_for
from webapp.datasets.models import StoredDataset
from webapp.insights.classes import mix
from webapp.insights.forms import GroupsForm
from webapp.insights.models import tariff_windows
from webapp.insights.pages import Page
from webapp.insights.tables import Column, column, share, table

TAB = "Compare"


def groups(request: SignedInRequest, pk: UUID) -> HttpResponseBase:
    page = Page.open(request, pk)
    if not page.has_curves:
        return page.render("no_curves", TAB, needs="Groups of meters are compared by their load.")
    schema, look = page.view.data.schema, page.look
    attributes, nodes = comparable_attributes(schema), list(look.tree.walk())
    if page.view.policy:
        attributes, nodes = whole_groupings(page.view.tree_data), nodes[:1]
    if not schema.has_meters or not attributes:
        return page.render("compare", TAB)
    form = GroupsForm(
        request.GET, attributes, [node.id for node in nodes], look, partial(_levels, page)
    )
    if len(form.levels) < min(2, len(form.grouping.levels)):
        refusal = f"“{form.grouping.name}” has no two groups that are large enough to show."
        return page.render("compare", TAB, form=form, refusal=refusal)
    if (chosen := form.groups()) is None:
        return page.render("compare", TAB, form=form)
    try:
        found = _compared(page, chosen)
    except InputError as error:
        return page.render("compare", TAB, form=form, refusal=without_folders(str(error)))
    names = form.names(chosen)
    return page.render(
        "compare",
        TAB,
        form=form,
        comparison=found,
        groups=[
            {"name": name, "colour": colour.css, "meters": meters}
            for name, colour, meters in zip(
                names, figures.GROUP_COLOURS, found["meters"], strict=True
            )
        ],
        curves=figures.group_curves(look, found, names),
        difference=figures.group_difference(look, found),
        windows=_window_rows(page, found),
    )


def datasets(request: SignedInRequest, pk: UUID) -> HttpResponseBase:
    page = Page.open(request, pk)
    others = StoredDataset.visible_to(request.user).exclude(pk=page.view.dataset.pk)
    if not request.GET.get("dataset"):
        return page.render("drift", TAB, others=others)
    other = StoredDataset.find(request.user, request.GET["dataset"])
    schema, shards = other.data.schema, other.data.shards
    privacy = privacy_for(request.user, other)
    try:
        drift = page.cached(
            "drift",
            lambda data, runner: find_drift(data, schema, shards, runner, privacy),
            other.pk,
            privacy,
            others=[other.data],
        )
    except InputError as error:
        refusal = without_folders(str(error))
        return page.render("drift", TAB, others=others, other=other, refusal=refusal)
    look = page.look.sketched()
    curves = figures.drift_curves(look, drift, other.name) if page.has_curves else {}
    segments = [
        page.segment(row["node"], figure=curves.get(row["node"]), empty=row["empty"])
        for row in drift["segments"]
    ]
    for segment, row in zip(segments, drift["segments"], strict=True):
        if page.view.settings.predicts_classes and row["other"]:
            segment["fitted_mix"] = mix(page.look, segment["node"].mean)
            segment["other_mix"] = mix(page.look, row["other"]["mean"])
    return page.render(
        "drift",
        TAB,
        others=others,
        other=other,
        drift=drift,
        segments=segments,
        table=table(segments, _drift_columns(drift, page.look.in_kw, schema.has_meters)),
    )


def _levels(page: Page, attribute: Attribute) -> Sequence[str]:
    if (policy := page.view.policy) is None:
        return attribute.levels
    return page.cached(
        "levels", partial(open_levels, attribute=attribute, policy=policy), attribute.name
    )


def _compared(page: Page, chosen: Groups) -> Comparison:
    windows, policy = tariff_windows(page.view.dataset), page.view.policy
    return page.cached(
        "groups",
        lambda data, runner: protected_comparison(data, chosen, runner, windows, policy),
        chosen,
        windows,
    )


def _window_rows(page: Page, comparison: Comparison) -> list[dict[str, Any]]:
    contrast, windows = comparison["windows"], tariff_windows(page.view.dataset)
    divisor = page.look.unit.divisor
    least = max(abs(value or 0) for value in contrast["first"] + contrast["second"]) / 10

    def shown(value: float, signed: bool = False) -> str:
        return significant(value / divisor, signed, least / divisor)

    rows = []
    for index, name in enumerate(comparison["window_names"]):
        first, second, margin = (contrast[part][index] for part in ("first", "second", "margin"))
        if first is None or second is None:
            continue
        change = first - second
        rows.append(
            {
                "name": name,
                "hours": hours_of(name, windows),
                "first": shown(first),
                "second": shown(second),
                "difference": shown(change, True),
                "relative": f"{change / second:+z.1%}".replace("-", "−") if second > 0 else "",
                "interval": margin is not None
                and f"{shown(change - margin, True)} to {shown(change + margin, True)}",
                # Over all hours, shapes are alike but for their rounding.
                "clear": margin is not None and abs(change) > max(margin, least / 100),
                "higher": change > 0,
            }
        )
    return rows


def _drift_columns(drift: Drift, in_kw: bool, has_meters: bool) -> list[Column]:
    rows: list[Any] = drift["segments"]

    def other(name: str, if_empty: float | None = 0) -> list[Any]:
        return [
            row["other"][name] if row["other"] else if_empty if row["empty"] else None
            for row in rows
        ]

    fitted = [row["fitted_share"] for row in rows]
    moves = [
        None if now is None else now - then
        for now, then in zip(other("share"), fitted, strict=True)
    ]
    return [
        column("Share", "as fitted", "", fitted, share),
        column("Share", "other dataset", "", other("share"), share),
        column("Change", "points", "", moves, lambda move: f"{100 * move:+z.1f}".replace("-", "−")),
        column(
            "Meters" if has_meters else "Rows", "other dataset", "", other("meters"), "{:,}".format
        ),
        column(
            "Curve moved by",
            "",
            "The root mean square of the change in the curve, over that of the fitted curve",
            other("change_kw" if in_kw else "change", None),
            share,
        ),
    ]
