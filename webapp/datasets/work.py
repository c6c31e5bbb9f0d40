"""Jobs that make datasets."""

import json
from dataclasses import asdict
from typing import Annotated, Any

from engine.analysis.overview import make_overview
from engine.backends import Backend
from engine.dataset import Dataset
from engine.errors import InputError
from engine.ingest import Mapping, OpenQuestion, import_dataset
from engine.progress import Progress, part
from webapp.accounts.models import User
from webapp.datasets.changes import describe_change
from webapp.datasets.models import (
    DATASET_FOLDER,
    FILES_FOLDER,
    OVERVIEW_FILE,
    ImportRequest,
    StoredDataset,
    Upload,
)
from webapp.datasets.uploads import link_files
from webapp.jobs.compute import compute_for_size
from webapp.jobs.models import Job
from webapp.jobs.tasks import Attempt, Publish, Task, as_dict
from webapp.places.pointers import located


def submit_import(source: Upload | StoredDataset, wanted: ImportRequest | None = None) -> Job:
    """Import an upload, or a dataset's files with other choices, which makes its next version.

    The job takes a copy of the choices, which the user may go on changing.
    """
    task = ImportFiles(recipe=wanted or source.import_request)
    name = f"{'Import' if isinstance(source, Upload) else 'Change'} {task.recipe.name}"
    return task.submit(source.owner, name, source.pk, source.get_absolute_url())


class ImportFiles(Task):
    """Makes a dataset from the files of the job's subject: an upload or an earlier version."""

    kind = "import"

    recipe: Annotated[ImportRequest, as_dict(ImportRequest.to_dict, ImportRequest.from_dict)]

    def run(self, attempt: Attempt) -> Publish:
        return import_upload(attempt, self.recipe)


def import_upload(attempt: Attempt, wanted: ImportRequest) -> Publish:
    job, source = attempt.job, find_source(attempt.job)
    folder, out = attempt.output / FILES_FOLDER, attempt.output / DATASET_FOLDER
    link_files(wanted.files, source.files_folder, folder)
    (readings, n_bytes), (tables, _) = (located(job.owner, paths) for paths in wanted.paths(folder))
    compute = compute_for_size(attempt, n_bytes)
    mapping, progress = wanted.mapping, part(attempt.progress, 0, 0.9)
    try:
        data = import_dataset(
            readings, out, mapping, tables, progress, compute.backend, compute.scratch
        )
    except OpenQuestion as error:
        Upload.objects.filter(pk=source.pk).update(late_question=asdict(error.question))
        raise
    save_overview(attempt, data, part(attempt.progress, 0.9, 1), compute.backend)
    return lambda: record_import(job, data, wanted)


def save_overview(
    attempt: Attempt, data: Dataset, progress: Progress, backend: Backend | None = None
) -> None:
    overview = make_overview(data.schema, data.shards, progress, backend)
    (attempt.output / OVERVIEW_FILE).write_text(json.dumps(overview))


def find_source(job: Job) -> Upload | StoredDataset:
    upload = Upload.visible_to(job.owner).filter(pk=str(job.subject_id))
    dataset = StoredDataset.visible_to(job.owner).filter(pk=str(job.subject_id))
    if source := upload.first() or dataset.first():
        return source
    raise InputError("The files have been deleted, or another job has imported them.")


def record_import(job: Job, data: Dataset, wanted: ImportRequest) -> StoredDataset:
    # Two jobs that end together must not take the same version number.
    User.objects.select_for_update().get(pk=job.owner_id)
    source = find_source(job)
    base = source.base if isinstance(source, Upload) else source
    fields: dict[str, Any] = {
        "files": wanted.files,
        "attribute_files": wanted.attribute_files,
        "mapping": Mapping.from_dict(data.origin["mapping"]).chosen(),
        "upload_id": source.pk if isinstance(source, Upload) else None,
    }
    if base:
        newest = base.versions()[0].version
        change = describe_change(base.import_request, wanted)
        if base.version != newest:
            change = f"From version {base.version}. {change}"
        fields |= {"series": base.series, "version": newest + 1, "change": change}
    dataset = record_dataset(job, data, wanted.name, **fields)
    if isinstance(source, Upload):
        if source.import_request == wanted:
            source.delete()
        else:
            # What the user changed while the job ran can still become the next version.
            Upload.objects.filter(pk=source.pk).update(base=dataset)
    return dataset


def record_dataset(job: Job, data: Dataset, name: str, **fields: Any) -> StoredDataset:
    return StoredDataset.objects.create(
        owner=job.owner,
        name=name,
        location=job.output_location,
        simulated=data.schema.simulated,
        personal=data.schema.personal,
        n_meters=data.n_meters,
        n_curves=data.n_curves,
        first_date=data.first_date,
        last_date=data.last_date,
        **fields,
    )
