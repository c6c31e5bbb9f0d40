"""Jobs that make datasets."""

from dataclasses import asdict

from engine.dataset import Dataset
from engine.errors import InputError
from engine.ingest import Mapping, OpenQuestion, import_dataset
from webapp.datasets.models import DATASET_FOLDER, StoredDataset, Upload
from webapp.jobs.models import Job
from webapp.jobs.queue import submit
from webapp.jobs.runner import Attempt, Publish


def submit_import(upload: Upload) -> Job:
    """The job takes a copy of the choices, which the user may go on changing."""
    arguments = {
        "upload": str(upload.pk),
        "name": upload.name,
        "attribute_files": upload.attribute_files,
        "mapping": upload.mapping,
    }
    name = f"Import {upload.name}"
    return submit(upload.owner, "import", name, arguments, upload.get_absolute_url())


def import_upload(attempt: Attempt) -> Publish:
    arguments = attempt.job.arguments
    upload = find_upload(attempt.job)
    upload.attribute_files = arguments["attribute_files"]
    readings, tables = upload.paths()
    mapping = Mapping.from_dict(arguments["mapping"])
    out = attempt.output / DATASET_FOLDER
    try:
        data = import_dataset(readings, out, mapping, tables, attempt.progress)
    except OpenQuestion as error:
        Upload.objects.filter(pk=upload.pk).update(late_question=asdict(error.question))
        raise

    def publish() -> str:
        dataset = record_dataset(attempt.job, data, arguments["name"], find_upload(attempt.job))
        return dataset.get_absolute_url()

    return publish


def find_upload(job: Job) -> Upload:
    upload = Upload.visible_to(job.owner).filter(pk=job.arguments["upload"]).first()
    if upload is None:
        raise InputError("The uploaded files were deleted. Upload them again.")
    return upload


def record_dataset(
    job: Job, data: Dataset, name: str, upload: Upload | None = None
) -> StoredDataset:
    return StoredDataset.objects.create(
        owner=job.owner,
        name=name,
        location=job.output_location,
        upload=upload,
        simulated=data.schema.simulated,
        n_meters=data.n_meters,
        n_curves=data.n_curves,
        first_date=data.first_date,
        last_date=data.last_date,
    )
