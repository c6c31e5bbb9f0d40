from typing import Self

from django.db import models
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.utils import timezone

from webapp.datasets.models import StoredDataset, Upload
from webapp.jobs.models import Job


class Following(models.Model):
    """A dataset that checks the files and folders which it reads in place."""

    series = models.UUIDField(unique=True)
    minutes = models.PositiveIntegerField()
    next_check = models.DateTimeField(default=timezone.now, db_index=True)
    checked = models.DateTimeField(null=True)
    # Why the last check could not look, if it could not.
    problem = models.TextField(blank=True)
    # The files that the latest version lacks, by path. Each holds the fields of a `NewFile`.
    new_files = models.JSONField(default=dict)
    # The files that the owner does not want, by path, with the size and time that they had.
    passed_over = models.JSONField(default=dict)
    # The latest import of new files.
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")

    def __str__(self) -> str:
        return str(self.series)

    @classmethod
    def of(cls, dataset: StoredDataset) -> Self | None:
        return cls.objects.filter(series=dataset.series).first()

    @property
    def row(self) -> models.QuerySet["Following"]:
        """To update. `save` would undo what the owner or a check wrote meanwhile."""
        return Following.objects.filter(pk=self.pk)

    @property
    def latest(self) -> StoredDataset:
        return StoredDataset.objects.filter(series=self.series).latest("version")

    @property
    def upload(self) -> Upload | None:
        """The new files, from the start of their import until a version has taken them over."""
        return Upload.objects.filter(pk=str(self.job.subject_id)).first() if self.job else None

    @property
    def is_importing(self) -> bool:
        if not self.job:
            return False
        return Job.objects.filter(subject_id=self.job.subject_id, state__in=Job.ACTIVE).exists()

    @property
    def question(self) -> str:
        """Why new files wait for the owner, if they do."""
        if not (self.job and self.upload) or self.is_importing:
            return ""
        return self.job.error or "Their import was cancelled."


class AutomaticVersion(models.Model):
    """Marks a version that no person asked for. Only these are ever pruned."""

    dataset = models.OneToOneField(StoredDataset, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return self.dataset.name_and_version


@receiver(post_save, sender=StoredDataset)
def check_after_a_version(instance: StoredDataset, created: bool, raw: bool, **_: object) -> None:
    """Further files may have waited behind those that it took in."""
    if created and not raw:
        Following.objects.filter(series=instance.series).update(next_check=timezone.now())


@receiver(post_delete, sender=StoredDataset)
def end_with_last_version(instance: StoredDataset, **_: object) -> None:
    if not instance.versions().exists():
        Following.objects.filter(series=instance.series).delete()
