"""Write an export's file under the administrator's privacy rules."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from django.utils import timezone

from engine import reports
from engine.analysis.privacy.policy import Privacy, protect
from engine.growth.compute import Compute, Runner
from engine.ingest import Mapping
from engine.progress import Progress, part, silent
from engine.reports.findings import own_data
from webapp.datasets.access import require_customer_data
from webapp.exports.models import Export
from webapp.site.policy import site_privacy
from webapp.trees.viewing import TreeView


def privacy_of(export: Export) -> Privacy:
    """The rules are the same for all personal datasets, so any one of them gives them."""
    schemas = [each.data.schema for each in (export.tree.dataset, export.dataset) if each]
    return site_privacy(max(schemas, key=lambda schema: schema.personal))


def write(
    export: Export, folder: Path, compute: Compute | None = None, progress: Progress = silent
) -> dict[str, Any]:
    """Returns the fields of the finished export."""
    privacy = privacy_of(export)
    made = _write(export, folder / export.path.name, privacy, compute, progress)
    if made.customer_data:
        require_customer_data(export.owner, export.source)
    return {"ready": True, "customer_data": made.customer_data, "notes": made.notes} | vars(privacy)


def _write(
    export: Export, out: Path, privacy: Privacy, compute: Compute | None, progress: Progress
) -> reports.Export:
    order, view = export.order, TreeView.of(export.tree, export.revision, export.size)
    tables, mapping = (
        [export.folder / name for name in export.tables],
        Mapping.from_dict(order.mapping),
    )
    if order.kind == "tree":
        return reports.export_tree(
            view.tree,
            out,
            view.data,
            privacy=privacy,
            title=export.tree.name,
            other=export.dataset.data if export.dataset else None,
            dialect=order.dialect,
            chart=order.chart,
            compute=compute,
            progress=progress,
        )
    if order.kind == "profiles":
        return reports.export_profiles(
            view.tree,
            tables[0],
            out,
            view.data,
            weather=tables[1:],
            year=order.year or (None if tables[1:] else timezone.now().year),
            energy=order.energy,
            each=order.each,
            mapping=mapping,
            privacy=privacy,
            progress=progress,
        )
    # Folded as the SQL is, so that the two give a row the same segment.
    with Runner(compute, part(progress, 0, 0.2)) as runner:
        data = own_data(view.tree, view.data, runner)
        safe = protect(view.tree, privacy, data, runner, with_curves=False)
    mapping = replace(mapping, holidays=mapping.holidays or view.dataset.mapping.get("holidays"))
    rows = export.dataset.data if export.dataset else tables[0]
    on_rows = compute if export.dataset else None
    made = reports.export_segments(safe.tree, rows, out, mapping, part(progress, 0.2, 1), on_rows)
    return replace(made, notes=safe.notes() + made.notes)
