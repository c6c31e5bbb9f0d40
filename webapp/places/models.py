import os
from pathlib import Path, PurePosixPath

from django.conf import settings
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import models

from engine.dataset import files
from engine.errors import InputError
from webapp.accounts.models import User


class DataRoot(models.Model):
    """A folder on a shared disk or in S3, below which some teams may import anything."""

    name = models.CharField(max_length=100, unique=True)
    location = models.CharField(
        max_length=500,
        help_text="A full path, or s3://bucket/folder. The web server, the workers and Spark’s "
        "executors must all be able to read it.",
    )
    groups = models.ManyToManyField(
        Group,
        blank=True,
        related_name="+",
        help_text="Their members can read everything in it. Administrators always can.",
    )

    class Meta:
        verbose_name = "data folder"
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def open_to(cls, user: User) -> models.QuerySet["DataRoot"]:
        roots = cls._default_manager.all()
        return roots if user.is_superuser else roots.filter(groups__user=user).distinct()

    def clean(self) -> None:
        if not self.location.startswith(("/", "s3://")):
            raise ValidationError({"location": "Give a full path, or s3://bucket/folder."})
        if not files.is_remote(self.location):
            own, home = Path(os.path.realpath(self.location)), settings.HOME.resolve()
            if own.is_relative_to(home) or home.is_relative_to(own):
                raise ValidationError({"location": "That would open LoadTree’s own files to view."})
        try:
            if not files.is_folder(files.absolute(self.location)):
                raise ValidationError({"location": "There is no such folder."})
        except (InputError, OSError) as error:
            raise ValidationError({"location": str(error)}) from error

    def locate(self, path: str) -> str:
        """The full location of a path within the root. One that leads outside is refused."""
        inner = PurePosixPath(path)
        location = "/".join([files.absolute(self.location), *inner.parts])
        if inner.is_absolute() or ".." in inner.parts or "\0" in path or not self.holds(location):
            raise InputError(f"{path!r} leads out of {self.name}, so it cannot be read.")
        return location

    def holds(self, location: str) -> bool:
        """Whether a location is inside the root once symbolic links are followed. S3 has none."""
        if files.is_remote(self.location):
            return True
        return Path(os.path.realpath(location)).is_relative_to(os.path.realpath(self.location))
