"""Start an export, for a page or the API. Quick ones are made at once, the rest by a job."""

import shutil
import textwrap
from dataclasses import asdict
from math import inf
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.urls import reverse

from engine.errors import InputError
from engine.ingest import Mapping
from engine.reports import FORMATS, ROW_FORMATS, file_name
from engine.reports.analyses.compare import CompareDatasets
from engine.reports.exporting import ANALYSIS_FORMATS
from webapp.accounts.models import User
from webapp.core.ownership import saved_if_filled
from webapp.datasets.access import require_customer_data
from webapp.datasets.models import StoredDataset
from webapp.datasets.uploads import Files, save_files
from webapp.exports.models import Export, ExportRequest
from webapp.exports.writing import write
from webapp.jobs.inline import inline
from webapp.jobs.tasks import Attempt, Publish, Task
from webapp.site.disk import folder_bytes
from webapp.site.policy import check_storage
from webapp.trees.studies import LiveStudy
from webapp.trees.tree_view import TreeView

# What writing a file is worth, in the values that `inline` counts: passes over the datasets, and
# values for each segment's pages, each slot of a segment in a workbook and each byte of a table.
PASSES, A_SEGMENT, A_SHEET_SLOT, A_TABLE_BYTE = 5, 2_500_000, 15_000, 8_000
# A file's name is cut short, and must still say what it holds.
LONGEST_TREE_NAME = 35


def start_export(
    user: User,
    view: TreeView,
    asked: ExportRequest,
    dataset: StoredDataset | None = None,
    tables: Files = (),
) -> Export:
    """`tables` are the rows or the customers, and then any weather."""
    _check(view, asked, dataset, tables)
    if asked.kind == "segments" and not tables:
        dataset = dataset or view.dataset
        require_customer_data(user, dataset)
    elif asked.kind == "segments" or asked.each:
        require_customer_data(user, None)
    elif analysis := asked.wanted_analysis:
        analysis.check(study := LiveStudy.of(view, user))
        if analysis.names_meters or not study.may_save(analysis):
            require_customer_data(user, view.dataset)
        if isinstance(analysis, CompareDatasets):
            dataset = StoredDataset.find(user, analysis.dataset)
    title = "".join(textwrap.wrap(view.stored.name, LONGEST_TREE_NAME)[:1])
    export = Export(
        owner=user,
        name=file_name(f"{title} {asked.topic}", asked.format),
        tree=view.stored,
        revision=view.number,
        size=view.size,
        dataset=dataset,
        asked=asdict(asked),
    )
    with saved_if_filled(export, "exports"):
        export.folder.mkdir(parents=True)
        export.tables = [f"tables/{name}" for name in _save(export, tables)]
        with inline(_cost(export, view, tables)) as at_once:
            if at_once:
                vars(export).update(write(export, export.folder))
                shutil.rmtree(export.folder / "tables", ignore_errors=True)
                check_storage(user, folder_bytes(export.folder))
    if not export.ready:
        _submit(export)
    return export


def _save(export: Export, tables: Files) -> list[str]:
    return save_files(export.owner, export.folder / "tables", tables) if tables else []


def _check(
    view: TreeView, asked: ExportRequest, dataset: StoredDataset | None, tables: Files
) -> None:
    formats = {"tree": FORMATS, "analysis": ANALYSIS_FORMATS}.get(asked.kind, ROW_FORMATS)
    if asked.format not in formats:
        raise InputError(f"The format cannot be {asked.format!r}: choose {', '.join(formats)}.")
    if dataset and tables:
        raise InputError("Give a dataset or a table, not both.")
    if asked.kind == "tree" and dataset == view.dataset:
        raise InputError("That is the tree’s own dataset. Compare with another, or with none.")
    if asked.kind == "profiles" and not tables:
        raise InputError("Choose a table of customers.")
    Mapping.from_dict(asked.mapping)


def _cost(export: Export, view: TreeView, tables: Files) -> float:
    asked, cost = export.request, PASSES * sum(each.data.n_values for each in export.datasets)
    if analysis := asked.wanted_analysis:
        return cost + analysis.cost(LiveStudy.of(view, export.owner))
    cost += A_SEGMENT * view.size + A_TABLE_BYTE * sum(table.size or 0 for table in tables)
    cost += A_SHEET_SLOT * view.size * view.tree.schema.points * (asked.format == "xlsx")
    return inf if asked.each else cost


def _submit(export: Export) -> None:
    try:
        with transaction.atomic():
            page = reverse(
                f"exports:{'apply' if export.tables else 'choose'}", args=[export.tree_id]
            )
            page += f"?rev={export.revision}&size={export.size}"
            export.job = MakeExport(export=export.pk).submit(
                export.owner, f"Export {export.name}", export.tree_id, page
            )
            export.save(update_fields=["job"])
    except InputError:
        export.delete()
        raise


class MakeExport(Task):
    kind = "export"

    export: UUID

    def run(self, attempt: Attempt) -> Publish:
        job = attempt.job

        def find() -> Export:
            export = Export.visible_to(job.owner).filter(pk=self.export).first()
            if export is None:
                raise InputError(
                    "The export has expired, or its tree is deleted or no longer shared."
                )
            return export

        export = find()
        try:
            finished = write(export, attempt.output, attempt)
        except PermissionDenied as error:
            raise InputError(str(error)) from error

        def publish() -> Export:
            tables = find().folder
            Export.objects.filter(pk=export.pk).update(location=job.output_location, **finished)
            transaction.on_commit(lambda: shutil.rmtree(tables, ignore_errors=True))
            return export

        return publish
