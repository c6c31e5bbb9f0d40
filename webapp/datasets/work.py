"""Jobs that make datasets."""

import json
from dataclasses import asdict, replace
from typing import Annotated, Any

from engine.analysis.overview import make_overview
from engine.backends import Backend
from engine.dataset import Dataset
from engine.errors import InputError
from engine.growth.compute import curve_bytes
from engine.ingest import Mapping, NeedsFiles, OpenQuestion, add_to_dataset, import_dataset
from engine.ingest.kinds import change_kinds
from engine.progress import Progress, part
from webapp.accounts.models import User
from webapp.datasets.additions import can_follow, new_files
from webapp.datasets.changes import changes_only_kinds, describe_change, describe_reread
from webapp.datasets.models import (
    DATASET_FOLDER,
    FILES_FOLDER,
    IN_PLACE_FILE,
    OVERVIEW_FILE,
    ImportRequest,
    StoredDataset,
    Upload,
)
from webapp.datasets.uploads import bound_mapping, link_files, look_at, named_files, reopen
from webapp.jobs.compute import compute_for_size
from webapp.jobs.models import Job
from webapp.jobs.tasks import Attempt, Publish, Task, as_dict
from webapp.places.pointers import Fingerprints, fingerprints


def submit_import(source: Upload | StoredDataset, wanted: ImportRequest | None = None) -> Job:
    """Import an upload, or a dataset's files with other choices, which makes its next version.

    The job takes a copy of the choices, which the user may go on changing.
    """
    task = ImportFiles(recipe=wanted or source.import_request)
    name = f"{'Import' if isinstance(source, Upload) else 'Change'} {task.recipe.name}"
    return task.submit(source.owner, name, source.pk, source.get_absolute_url())


def start_change(dataset: StoredDataset, wanted: ImportRequest) -> str:
    """The URL of the job that makes the next version, or of the questions that come first."""
    # A look at the files shows at once what would stop the change, but those in a data folder
    # may be others by now, and the dataset has kept what it read of them.
    is_kept = dataset.in_place and can_follow(dataset, wanted)
    if is_kept or changes_only_kinds(dataset.import_request, wanted):
        return submit_import(dataset, wanted).follow_url
    refuse_changed_files(dataset, fingerprints(dataset.owner, dataset.files_folder, wanted.files))
    wanted = replace(wanted, mapping=bound_mapping(dataset, wanted.mapping))
    proposal = look_at(dataset, wanted)
    if proposal.problem:
        raise InputError(proposal.problem)
    if proposal.questions:
        return reopen(dataset, wanted=wanted).get_absolute_url()
    return submit_import(dataset, wanted).follow_url


class ImportFiles(Task):
    """Makes a dataset from the files of the job's subject: an upload or an earlier version."""

    kind = "import"

    recipe: Annotated[ImportRequest, as_dict(ImportRequest.to_dict, ImportRequest.from_dict)]

    def run(self, attempt: Attempt) -> Publish:
        return import_upload(attempt, self.recipe)


def import_upload(attempt: Attempt, wanted: ImportRequest) -> Publish:
    job, source = attempt.job, find_source(attempt.job)
    link_files(wanted.files, source.files_folder, attempt.output / FILES_FOLDER)
    try:
        return make_from_version(attempt, source, wanted) or make_from_files(
            attempt, source, wanted
        )
    except OpenQuestion as error:
        # Questions are answered on the import page, which a change to a dataset has not had yet.
        upload = source if isinstance(source, Upload) else reopen(source, wanted=wanted)
        Upload.objects.filter(pk=upload.pk).update(late_question=asdict(error.question))
        job.this_attempt().update(origin_url=upload.get_absolute_url())
        raise


def make_from_version(
    attempt: Attempt, source: Upload | StoredDataset, wanted: ImportRequest
) -> Publish | None:
    """Read only the files that are new. None if the earlier ones must be read again."""
    folder, out = attempt.output / FILES_FOLDER, attempt.output / DATASET_FOLDER
    progress = part(attempt.progress, 0, 0.9)
    if isinstance(source, StoredDataset):
        base, in_place = source, source.in_place
        is_kinds = changes_only_kinds(base.import_request, wanted)
        if data := is_kinds and change_kinds(base.data, out, wanted.mapping, progress):
            return finish_import(attempt, data, wanted, in_place)
    elif source.base:
        base, in_place = source.base, fingerprints(attempt.job.owner, folder, wanted.files)
    else:
        return None
    if not (new := new_files(base, wanted, folder, in_place)):
        return None
    compute = compute_for_size(
        attempt, new.n_bytes + curve_bytes(base.data.schema, base.data.shards)
    )
    try:
        data = add_to_dataset(
            *(base.data, new.readings, out, wanted.mapping, new.tables),
            *(progress, compute.backend, compute.scratch),
        )
    except NeedsFiles:
        return None
    if cause := data.origin.get("rebuilt"):
        attempt.log(f"All curves were made again, since {cause}.")
    return finish_import(attempt, data, wanted, in_place, compute.backend)


def make_from_files(
    attempt: Attempt, source: Upload | StoredDataset, wanted: ImportRequest
) -> Publish:
    folder, out = attempt.output / FILES_FOLDER, attempt.output / DATASET_FOLDER
    owner = attempt.job.owner
    in_place = fingerprints(owner, folder, wanted.files)
    if isinstance(source, StoredDataset):
        refuse_changed_files(source, in_place)
        wanted = replace(wanted, mapping=bound_mapping(source, wanted.mapping))
    (readings, n_bytes), (tables, _) = (
        named_files(owner, paths, folder) for paths in wanted.paths(folder)
    )
    compute, progress = compute_for_size(attempt, n_bytes), part(attempt.progress, 0, 0.9)
    data = import_dataset(
        readings, out, wanted.mapping, tables, progress, compute.backend, compute.scratch
    )
    return finish_import(attempt, data, wanted, in_place, compute.backend)


def finish_import(
    attempt: Attempt,
    data: Dataset,
    wanted: ImportRequest,
    in_place: Fingerprints,
    backend: Backend | None = None,
) -> Publish:
    (attempt.output / IN_PLACE_FILE).write_text(json.dumps(in_place))
    save_overview(attempt, data, part(attempt.progress, 0.9, 1), backend)
    return lambda: record_import(attempt.job, data, wanted, in_place)


def changed_files(dataset: StoredDataset, in_place: Fingerprints) -> list[str]:
    """Those of the dataset's files in a data folder that are no longer what it read."""
    known = dataset.in_place
    return [name for name in dataset.files if in_place.get(name) not in (None, known.get(name))]


def refuse_changed_files(dataset: StoredDataset, in_place: Fingerprints) -> None:
    """A choice on a dataset's page must not bring in other readings as a side effect."""
    if changed := changed_files(dataset, in_place):
        raise InputError(
            f"This needs {changed[0]}, which may have changed since this version was imported. "
            "To import it as it is now, choose “Add or change files” first."
        )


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


def record_import(
    job: Job, data: Dataset, wanted: ImportRequest, in_place: Fingerprints
) -> StoredDataset:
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
        reread = describe_reread(base.in_place, in_place)
        change = describe_change(base.import_request, wanted, reread)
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
