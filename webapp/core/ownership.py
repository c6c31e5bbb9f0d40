"""Who may reach what. Views look things up through `visible_to` and `find`, never directly."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from django.apps import apps
from django.conf import settings
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import models, transaction
from django.db.models import Q
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.http import Http404
from django.shortcuts import get_object_or_404

from webapp.accounts.models import User


class Role(models.IntegerChoices):
    """Each role includes the rights of those before it."""

    VIEWER = 1, "Can view"
    EDITOR = 2, "Can edit"
    OWNER = 3, "Owner"


class Owned(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    owner = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+")
    name = models.CharField(max_length=200)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True
        ordering = ("-created",)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def reach(cls, user: User, role: Role) -> Q:
        """The rows in which the user has this role, or a higher one."""
        return Q(owner=user)

    @classmethod
    def visible_to(cls, user: User, role: Role = Role.VIEWER) -> models.QuerySet[Self]:
        return cls._default_manager.filter(cls.reach(user, role))

    @classmethod
    def find(cls, user: User, pk: uuid.UUID | str, role: Role = Role.VIEWER) -> Self:
        """Raise 404 for a row that the user cannot see, and 403 if their role in it is too low."""
        try:
            found = get_object_or_404(cls.visible_to(user), pk=pk)
        except ValidationError as error:
            raise Http404 from error
        if role > Role.VIEWER and not found.allows(user, role):
            if role == Role.OWNER:
                raise PermissionDenied(f"Only its owner, {found.owner}, can do this.")
            raise PermissionDenied(f"{found.owner} has shared this for you to view, not to edit.")
        return found

    def allows(self, user: User, role: Role = Role.VIEWER) -> bool:
        return self.visible_to(user, role).filter(pk=self.pk).exists()


class OwnedFolder(Owned):
    """A row that stands for a folder. Deleting the row deletes the folder."""

    # Relative to the home folder, so that the home folder can be moved.
    location = models.CharField(max_length=200, editable=False)

    class Meta(Owned.Meta):
        abstract = True

    @property
    def folder(self) -> Path:
        return settings.HOME / self.location

    def get_absolute_url(self) -> str:
        raise NotImplementedError


def folder_models() -> list[type[OwnedFolder]]:
    """The models of uploads, datasets, trees and whatever else is kept in a folder."""
    return [model for model in apps.get_models() if issubclass(model, OwnedFolder)]


@contextmanager
def saved_if_filled(row: OwnedFolder, parent: str) -> Iterator[None]:
    """Give a new row a folder, and keep both unless the block fails."""
    row.location = f"{parent}/{row.pk}"
    try:
        yield
        row.save()
    except BaseException:
        shutil.rmtree(row.folder, ignore_errors=True)
        raise


def without_folders(message: str) -> str:
    """Take the server's folders out of a message, which leaves the file names that users know."""
    return re.sub(re.escape(str(settings.HOME)) + r"/\w+/[^/\s]+/(tables/)?", "", message)


@receiver(post_delete)
def delete_folder(instance: models.Model, **_: object) -> None:
    if isinstance(instance, OwnedFolder) and instance.location:
        folder = instance.folder
        transaction.on_commit(lambda: shutil.rmtree(folder, ignore_errors=True))
