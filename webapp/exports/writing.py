"""Write an export's file under the administrator's privacy rules."""

from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from django.utils import timezone

from engine import reports
from engine.analysis.privacy.policy import Privacy
from engine.reports.exporting import export_analysis, write_tree
from engine.reports.writers.sql import SqlOptions
from webapp.core import cache
from webapp.datasets.access import require_customer_data
from webapp.exports.models import SUMMARY, SUMMARY_FILE, Export
from webapp.jobs.tasks import Attempt
from webapp.site.policy import check_storage, site_privacy
from webapp.trees.studies import LiveStudy
from webapp.trees.tree_view import TreeView


def privacy_of(export: Export) -> Privacy:
    """The rules are the same for all personal datasets, so any one of them gives them."""
    return site_privacy(any(dataset.personal for dataset in export.datasets))


def write(export: Export, folder: Path, attempt: Attempt | None = None) -> dict[str, Any]:
    """Write the file, in a job's attempt or at once. Returns the fields of the finished export."""
    privacy, view = privacy_of(export), TreeView.of(export.tree, export.revision, export.size)
    with LiveStudy.of(view, export.owner, export.request.display).working(attempt) as study:
        made = _write(export, study, folder / export.path.name, privacy)
    if made.customer_data:
        require_customer_data(export.owner, export.source)
    if made.summary:
        cache.write(folder / SUMMARY_FILE, SUMMARY, made.summary)
    return {"ready": True, "customer_data": made.customer_data, "notes": made.notes} | vars(privacy)


def _write(export: Export, study: LiveStudy, out: Path, privacy: Privacy) -> reports.WrittenFile:
    asked, runner, mapping = export.request, study.runner, export.request.table_mapping
    tables = [export.folder / name for name in export.tables]
    holidays = mapping.holidays or study.view.dataset.mapping.get("holidays")
    if analysis := asked.wanted_analysis:
        return export_analysis(study, analysis.completed(study), out, privacy, asked.chart)
    if asked.kind == "tree":
        protected, other = (
            study.protected(privacy, asked.format != "sql"),
            str(export.dataset_id or ""),
        )
        sql = SqlOptions(asked.dialect, asked.date_column, holidays)
        return write_tree(
            protected,
            out,
            export.tree.name,
            other,
            sql,
            asked.chart,
            study.view.number,
            asked.table,
        )
    if asked.kind == "profiles":
        first, last = (
            date.fromisoformat(each) if each else None
            for each in (asked.first_date, asked.last_date)
        )
        return reports.export_profiles(
            study.tree,
            tables[0],
            out,
            study.dataset,
            weather=tables[1:],
            year=asked.year or (None if tables[1:] or first else timezone.now().year),
            first_date=first,
            last_date=last,
            warmer=asked.warmer,
            same_pattern=asked.same_pattern,
            compute=runner.compute,
            check_room=partial(check_storage, export.owner),
            energy=asked.energy,
            each=asked.each,
            mapping=mapping,
            privacy=privacy,
            progress=runner.progress,
        )
    # The tree is folded as its SQL is, so that the two give a row the same segment.
    safe = study.protected(privacy, with_curves=False).protection
    mapping = replace(mapping, holidays=holidays)
    rows, compute = (export.dataset.data, runner.compute) if export.dataset else (tables[0], None)
    made = reports.export_segments(
        safe.tree,
        rows,
        out,
        mapping,
        runner.progress,
        compute,
        per_meter=asked.per_meter,
        numbers=asked.numbers,
        habits=asked.per_meter and safe.tree.settings.uses_habits,
    )
    return replace(made, notes=safe.notes_on_splits() + made.notes)
