from functools import cached_property
from pathlib import Path

from django.db import models
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.urls import reverse

from engine.dataset import Dataset
from webapp.ownership import OwnedFolder

DATASET_FOLDER = "dataset"


class Upload(OwnedFolder):
    """Files as the user sent them. They stay, so that an import can be corrected and repeated."""

    files = models.JSONField(default=list)
    # Those of the files that describe meters or dates instead of holding readings.
    attribute_files = models.JSONField(default=list)
    # Only what the user has chosen. The files decide the rest.
    mapping = models.JSONField(default=dict)
    # What an import found open, though a look at the start of the files did not.
    late_question = models.JSONField(null=True)

    def get_absolute_url(self) -> str:
        return reverse("datasets:import", args=[self.pk])

    def paths(self) -> tuple[list[Path], list[Path]]:
        """The files of readings, and the attribute tables."""
        readings = [self.folder / name for name in self.files if name not in self.attribute_files]
        return readings, [self.folder / name for name in self.attribute_files]


class StoredDataset(OwnedFolder):
    """One immutable dataset folder, with the figures that lists show."""

    upload = models.ForeignKey(
        Upload, models.RESTRICT, null=True, editable=False, related_name="datasets"
    )
    simulated = models.BooleanField(default=False)
    n_meters = models.PositiveBigIntegerField("meters")
    n_curves = models.PositiveBigIntegerField("curves")
    first_date = models.DateField(null=True)
    last_date = models.DateField(null=True)

    class Meta(OwnedFolder.Meta):
        verbose_name = "dataset"

    def get_absolute_url(self) -> str:
        return reverse("datasets:detail", args=[self.pk])

    @cached_property
    def data(self) -> Dataset:
        return Dataset.open(self.folder / DATASET_FOLDER)


@receiver(post_delete, sender=StoredDataset)
def delete_unused_upload(instance: StoredDataset, **_: object) -> None:
    if instance.upload_id:
        Upload.objects.filter(pk=instance.upload_id, datasets=None).delete()
