"""Start an export, for a page or the API. Quick ones are made at once, the rest by a job."""

import shutil
import textwrap
from dataclasses import asdict
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.urls import reverse

from engine.errors import InputError
from engine.ingest import Mapping
from engine.reports import FORMATS, ROW_FORMATS, file_name
from webapp.accounts.models import User
from webapp.core.ownership import saved_if_filled
from webapp.datasets.access import require_customer_data
from webapp.datasets.models import StoredDataset
from webapp.datasets.uploads import Files, save_files
from webapp.exports.models import Export, Order
from webapp.exports.writing import write
from webapp.jobs.compute import compute_for
from webapp.jobs.tasks import Attempt, Publish, Task
from webapp.site.disk import folder_bytes
from webapp.site.policy import check_storage
from webapp.trees.viewing import TreeView

# Up to these sizes, an export takes a second or two.
QUICK_VALUES = 20_000_000
QUICK_SEGMENTS = 32
QUICK_TABLE_BYTES = 10_000
# Segments times slots, each of which takes some twenty cells of a workbook.
QUICK_SHEET_SLOTS = 5000
# A file's name is cut short, and must still say what it holds.
LONGEST_TREE_NAME = 35


def start_export(
    user: User,
    view: TreeView,
    order: Order,
    dataset: StoredDataset | None = None,
    tables: Files = (),
) -> Export:
    """`tables` are the rows or the customers, and then any weather."""
    _check(view, order, dataset, tables)
    if order.kind == "segments" and not tables:
        dataset = dataset or view.dataset
        require_customer_data(user, dataset)
    elif order.kind == "segments" or order.each:
        require_customer_data(user, None)
    title = "".join(textwrap.wrap(view.stored.name, LONGEST_TREE_NAME)[:1])
    export = Export(
        owner=user,
        name=file_name(f"{title} {order.topic}", order.format),
        tree=view.stored,
        revision=view.number,
        size=view.unfolded.size,
        dataset=dataset,
        asked=asdict(order),
    )
    with saved_if_filled(export, "exports"):
        export.folder.mkdir(parents=True)
        export.tables = [f"tables/{name}" for name in _save(export, tables)]
        if _is_quick(export, tables):
            vars(export).update(write(export, export.folder))
            shutil.rmtree(export.folder / "tables", ignore_errors=True)
            check_storage(user, folder_bytes(export.folder))
    if not export.ready:
        _submit(export)
    return export


def _save(export: Export, tables: Files) -> list[str]:
    return save_files(export.owner, export.folder / "tables", tables) if tables else []


def _check(view: TreeView, order: Order, dataset: StoredDataset | None, tables: Files) -> None:
    formats = FORMATS if order.kind == "tree" else ROW_FORMATS
    if order.format not in formats:
        raise InputError(f"The format cannot be {order.format!r}: choose {', '.join(formats)}.")
    if dataset and tables:
        raise InputError("Give a dataset or a table, not both.")
    if order.kind == "tree" and dataset == view.dataset:
        raise InputError("That is the tree’s own dataset. Compare with another, or with none.")
    if order.kind == "profiles" and not tables:
        raise InputError("Choose a table of customers.")
    Mapping.from_dict(order.mapping)


def _is_quick(export: Export, tables: Files) -> bool:
    datasets = (each.data for each in (export.tree.dataset, export.dataset) if each)
    slots = export.size * export.tree.dataset.data.schema.points
    return (
        sum(data.n_values for data in datasets) <= QUICK_VALUES
        and export.size <= QUICK_SEGMENTS
        and sum(table.size or 0 for table in tables) <= QUICK_TABLE_BYTES
        and (export.order.format != "xlsx" or slots <= QUICK_SHEET_SLOTS)
        and not export.order.each
    )


def _submit(export: Export) -> None:
    try:
        with transaction.atomic():
            page = reverse(
                f"exports:{'apply' if export.tables else 'choose'}", args=[export.tree_id]
            )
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
        compute = compute_for(attempt, export.tree.dataset.data)
        try:
            finished = write(export, attempt.output, compute, attempt.progress)
        except PermissionDenied as error:
            raise InputError(str(error)) from error

        def publish() -> Export:
            tables = find().folder
            Export.objects.filter(pk=export.pk).update(location=job.output_location, **finished)
            transaction.on_commit(lambda: shutil.rmtree(tables, ignore_errors=True))
            return export

        return publish
