"""A tab's chart as an SVG or PNG file. It is an export like any other: checked, then logged."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.http import FileResponse

from engine.errors import InputError
from engine.reports import export_figure, file_name
from engine.reports.exporting import PICTURE_FORMATS
from engine.reports.figures import Figure
from webapp.accounts.models import SignedInRequest
from webapp.datasets.access import privacy_for, require_customer_data
from webapp.exports.log import send_file
from webapp.site.policy import site_privacy
from webapp.trees.readers import ProtectedView, protected_view
from webapp.trees.viewing import TreeView

# By a figure's name in its page's context. Charts of meters are not among them.
TITLES = {
    "shares": "Each date’s curves by segment",
    "stacked": "Explained at each hour, by attribute",
    "grid": "Each attribute’s share of the gain, by hour",
    "by_class": "Explained of each class, by attribute",
    "by_size": "Score against size",
    "by_hour": "Explained by hour",
    "error": "Error by hour",
    "curves": "Mean curves of two groups",
}


def view_to_save(request: SignedInRequest, view: TreeView) -> TreeView:
    """Folded as an export is. Not a comparison, which the rules might turn into another one."""
    is_comparison = "/compare/" in request.path
    if view.policy or is_comparison or not view.data.schema.personal:
        return view
    safe = protected_view(TreeView.of(view.stored, view.number), site_privacy(view.data.schema))
    return safe.like(view) if safe else view


def send_picture(request: SignedInRequest, view: TreeView, context: dict[str, Any]) -> FileResponse:
    """The chart that `?save=NAME.FORMAT` asks for, of those on the page with this context."""
    name, _, format = request.GET["save"].rpartition(".")
    found = next((chart for chart in _charts(context) if chart[0] == name), None)
    if found is None or format not in PICTURE_FORMATS:
        raise InputError("This page has no such chart to save.")
    _, title, figure = found
    policies = {view.dataset: view.policy}
    if other := context.get("other"):
        policies.setdefault(other, privacy_for(request.user, other))
    unprotected = [
        data for data, policy in policies.items() if data.data.schema.personal and not policy
    ]
    for dataset in unprotected:
        require_customer_data(request.user, dataset)
    is_folded = isinstance(view, ProtectedView) and view.protected.folded
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, file_name(f"{title[:50]} {view.stored.name}", format))
        export_figure(
            figure, path, title + (" (some splits are folded for privacy)" if is_folded else "")
        )
        tree = f"{view.stored.name}, revision {view.number}, size {view.size} ({view.stored.pk})"
        return send_file(
            request, path, path.name, list(policies), bool(unprotected), tree=tree, notes=title
        )


def _charts(context: dict[str, Any]) -> Iterator[tuple[str, str, Figure]]:
    for name, title in TITLES.items():
        if isinstance(context.get(name), dict):
            yield name, title, context[name]
    chosen = context.get("chosen")
    for year, figure in context.get("years", {}).items():
        topic = f"where “{chosen['name']}” falls" if chosen else "the commonest segment of each day"
        yield str(year), f"{year}: {topic}", figure
    if figure := (context.get("approaches") or {}).get("figure"):
        yield "approaches", "Held-out score of each approach", figure
    if figure := context.get("difference"):
        first, second = (group["name"] for group in context["groups"])
        yield "difference", f"“{first}” less “{second}”, with its 95% confidence interval", figure
    for segment in context["segments"] if "drift" in context else ():
        if segment["figure"]:
            yield str(segment["node"].id), segment["name"], segment["figure"]
