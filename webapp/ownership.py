"""Who may reach what. Views look things up through `visible_to` and `find`, never directly."""

import re
import shutil
import uuid
from pathlib import Path
from typing import Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404

from webapp.accounts.models import User


class SignedInRequest(HttpRequest):
    """What a view is given unless it is marked `login_not_required`."""

    user: User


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
    def visible_to(cls, user: User) -> models.QuerySet[Self]:
        return cls._default_manager.filter(owner=user)

    @classmethod
    def find(cls, user: User, pk: uuid.UUID | str) -> Self:
        """Someone else's thing looks just like one that does not exist."""
        try:
            return get_object_or_404(cls.visible_to(user), pk=pk)
        except ValidationError as error:
            raise Http404 from error


class OwnedFolder(Owned):
    """A row that stands for a folder. Deleting the row deletes the folder."""

    # Relative to the data folder, so that the data folder can be moved.
    location = models.CharField(max_length=200, editable=False)

    class Meta(Owned.Meta):
        abstract = True

    @property
    def folder(self) -> Path:
        return settings.HOME / self.location


def without_folders(message: str) -> str:
    """Users know their files by name, and where the server keeps them is not their concern."""
    return re.sub(re.escape(str(settings.HOME)) + r"/\w+/[^/\s]+/", "", message)


@receiver(post_delete)
def delete_folder(instance: models.Model, **_: object) -> None:
    if isinstance(instance, OwnedFolder) and instance.location:
        folder = instance.folder
        transaction.on_commit(lambda: shutil.rmtree(folder, ignore_errors=True))
