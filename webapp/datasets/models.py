import json
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.urls import reverse
from pydantic import TypeAdapter

from engine.analysis.overview import Overview, make_overview
from engine.dataset import Dataset
from engine.errors import InputError
from engine.ingest import Mapping, Summary
from webapp.accounts.models import User
from webapp.core import cache
from webapp.core.ownership import OwnedFolder, Role
from webapp.jobs import queue
from webapp.jobs.inline import inline
from webapp.jobs.models import Job
from webapp.places.pointers import Fingerprints
from webapp.sharing.models import CUSTOMER_DATA, Share

DATASET_FOLDER = "dataset"
FILES_FOLDER = "files"
# The fingerprints of the files that were read in place, as they were at the import.
IN_PLACE_FILE = "in-place.json"
OVERVIEW_FILE = "overview.json"
OVERVIEW = TypeAdapter(Overview)


@dataclass(frozen=True)
class ImportRequest:
    """All that an import takes. Files are named within their folder."""

    name: str
    files: list[str]
    attribute_files: list[str]
    mapping: Mapping

    def to_dict(self) -> dict[str, Any]:
        """The fields of an `ImportSource`, which are also a job's arguments."""
        return vars(self) | {"mapping": self.mapping.chosen()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        mapping = Mapping.from_dict(data["mapping"])
        return cls(data["name"], data["files"], data["attribute_files"], mapping)

    def choosing(self, **choices: Any) -> Self:
        return replace(self, mapping=replace(self.mapping, **choices))

    @property
    def plain_table(self) -> str | None:
        """For as long as there are no readings to describe, the first table stands by itself."""
        return self.files[0] if self.files and {*self.files} <= {*self.attribute_files} else None

    def paths(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """The files of readings or of a plain table, and the attribute tables."""
        tables = [name for name in self.attribute_files if name != self.plain_table]
        readings = [folder / name for name in self.files if name not in tables]
        return readings, [folder / name for name in tables]


class ImportSource(OwnedFolder):
    """Files as the user sent them, in `folder`, and how they are read."""

    files = models.JSONField(default=list)
    # Those of the files that describe meters or dates instead of holding readings.
    attribute_files = models.JSONField(default=list)
    # Only what is chosen. The files decide the rest.
    mapping = models.JSONField(default=dict)

    class Meta(OwnedFolder.Meta):
        abstract = True

    @property
    def files_folder(self) -> Path:
        return self.folder

    @property
    def import_request(self) -> ImportRequest:
        mapping = Mapping.from_dict(self.mapping)
        return ImportRequest(self.name, self.files, self.attribute_files, mapping)


class StoredDataset(ImportSource):
    """One immutable version of a dataset, with the figures that lists show."""

    # The same for all versions of a dataset.
    series = models.UUIDField(default=uuid.uuid4, editable=False)
    version = models.PositiveIntegerField(default=1)
    # How it differs from the version that it was made from, in words.
    change = models.TextField(blank=True)
    # The upload that became this version, so that its old address can lead here.
    upload_id = models.UUIDField(null=True, editable=False)
    simulated = models.BooleanField(default=False)
    # Whether its meters are customers'. The manifest says the same.
    personal = models.BooleanField(default=True, editable=False)
    # The tariff windows, once they have been set.
    windows = models.JSONField(null=True, editable=False)
    n_meters = models.PositiveBigIntegerField("meters")
    n_curves = models.PositiveBigIntegerField("curves")
    first_date = models.DateField(null=True)
    last_date = models.DateField(null=True)

    class Meta(ImportSource.Meta):
        verbose_name = "dataset"
        constraints = (models.UniqueConstraint(fields=("series", "version"), name="one_version"),)

    def get_absolute_url(self) -> str:
        return reverse("datasets:detail", args=[self.pk])

    @classmethod
    def reach(cls, user: User, role: Role) -> Q:
        """Whoever can query personal data can work out any customer's load from the answers.

        So a share opens it only to those who have the permission for customer data.
        """
        is_shared = Q(series__in=Share.reaching(user, role).values("series"))
        may_query = Q() if user.has_perm(CUSTOMER_DATA) else Q(personal=False)
        return Q(owner=user) | (is_shared & may_query)

    @property
    def name_and_version(self) -> str:
        return self.name + f", version {self.version}" * (self.version > 1)

    @property
    def description(self) -> str:
        """How the export log names it."""
        return f"{self.name}, version {self.version} ({self.pk})"

    @classmethod
    def newest_visible_to(cls, user: User) -> models.QuerySet[Self]:
        visible = cls.visible_to(user)
        later = visible.filter(series=OuterRef("series"), version__gt=OuterRef("version"))
        return visible.exclude(Exists(later))

    def versions(self) -> models.QuerySet["StoredDataset"]:
        """Newest first, this one included."""
        return StoredDataset.objects.filter(series=self.series).order_by("-version")

    @property
    def files_folder(self) -> Path:
        return self.folder / FILES_FOLDER

    @property
    def in_place(self) -> Fingerprints:
        """Empty for a version that 0.1.0 made, whose files thus all count as changed."""
        path = self.folder / IN_PLACE_FILE
        return dict(json.loads(path.read_text())) if path.exists() else {}

    @cached_property
    def data(self) -> Dataset:
        return Dataset.open(self.folder / DATASET_FOLDER)

    @property
    def is_table(self) -> bool:
        """Whether it has rows without curves."""
        return bool(self.mapping.get("layout") == "table")

    @property
    def summary(self) -> Summary | None:
        """None for a dataset that was not imported."""
        return self.data.origin.get("summary")

    @cached_property
    def overview(self) -> Overview:
        """The job that makes a dataset saves this. It is only a cache, and may be deleted."""
        path = self.folder / OVERVIEW_FILE
        with suppress(cache.NotKept):
            return cache.read(path, OVERVIEW)
        # No job is at hand to make it again, so it takes one of the web server's places.
        with inline(0) as has_place:
            if not has_place:
                raise InputError("The server is busy. Try again in a moment.")
            return cache.make_once(
                path, OVERVIEW, lambda: make_overview(self.data.schema, self.data.shards)
            )


class Upload(ImportSource):
    """An import in the making. It stays until a dataset has taken its files over."""

    # The version that it adds to or corrects.
    base = models.ForeignKey(
        StoredDataset, models.CASCADE, null=True, editable=False, related_name="uploads"
    )
    # What an import found open, though a look at the start of the files did not.
    late_question = models.JSONField(null=True)

    def get_absolute_url(self) -> str:
        return reverse("datasets:import", args=[self.pk])


@receiver(post_delete, sender=Upload)
def cancel_imports(instance: Upload, **_: object) -> None:
    for job in Job.objects.filter(subject_id=instance.pk, state__in=Job.ACTIVE):
        queue.cancel(job)
