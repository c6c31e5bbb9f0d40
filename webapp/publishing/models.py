from datetime import timedelta
from typing import Any, Self

from django.contrib.auth.models import Group
from django.db import models
from django.db.models import Q
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.urls import reverse
from django.utils import timezone

from webapp.accounts.models import User
from webapp.core.ownership import OwnedFolder, Role
from webapp.datasets.models import StoredDataset
from webapp.jobs.models import sweeping
from webapp.site.policy import site_privacy
from webapp.trees.models import StoredTree

DRAFTS_KEPT_FOR = timedelta(days=7)
# Readers' requests read only this folder. The fingerprint beside it is never sent to anyone.
CONTENT_FOLDER, FINGERPRINT_FILE = "content", "fingerprint.npz"


class PublishedCopy(OwnedFolder):
    """One revision of a tree at one size, under the privacy rules. Its owner is the dataset's.

    Once published, the row stays for as long as any version of the dataset does, because what
    readers have seen limits what can be published next.
    """

    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    tree = models.ForeignKey(StoredTree, models.SET_NULL, null=True, related_name="+")
    series = models.UUIDField()
    groups = models.ManyToManyField(Group, blank=True, related_name="+")
    # It is a draft until it is published.
    published = models.DateTimeField(null=True)
    withdrawn = models.DateTimeField(null=True)

    dataset_name = models.TextField()
    n_segments = models.PositiveIntegerField("segments")
    # The rules that it was made under, and how many published copies it was compared with.
    personal = models.BooleanField()
    floor = models.PositiveIntegerField()
    max_share = models.FloatField()
    n_compared = models.PositiveIntegerField()
    # Sentences for everyone on what was folded or hidden, and one for each split for its author.
    notes = models.JSONField()
    folded = models.JSONField()
    # The dataset and the tree, as the export log names them.
    source = models.JSONField()

    class Meta(OwnedFolder.Meta):
        verbose_name_plural = "published copies"

    def get_absolute_url(self) -> str:
        return reverse("publishing:tree", args=[self.pk])

    @classmethod
    def reach(cls, user: User, role: Role) -> Q:
        """The author manages a copy for as long as they can open its dataset."""
        has_data = Q(series__in=StoredDataset.visible_to(user).values("series"))
        manages = Q(owner=user) | (Q(author=user) & has_data)
        reads = Q(pk__in=cls.read_by(user).values("pk"))
        return Q(withdrawn=None) & (manages | reads if role == Role.VIEWER else manages)

    @classmethod
    def open_to_readers(cls) -> models.QuerySet[Self]:
        """A copy closes while the site's rules are stricter than those that it was made under."""
        rules = site_privacy()
        meets_rules = Q(personal=False) | Q(floor__gte=rules.floor, max_share__lte=rules.cap)
        return cls.objects.filter(meets_rules, withdrawn=None).exclude(published=None)

    @classmethod
    def read_by(cls, user: User) -> models.QuerySet[Self]:
        return cls.open_to_readers().filter(groups__user=user).distinct()

    @classmethod
    def ever_published(cls, series: Any) -> models.QuerySet[Self]:
        return cls.objects.filter(series=series).exclude(published=None).order_by("published")

    @property
    def state(self) -> str:
        if self.withdrawn or not self.published:
            return "Withdrawn" if self.withdrawn else "Draft"
        return "Published" if self.open_to_readers().filter(pk=self.pk).exists() else "Closed"


@receiver(post_delete, sender=StoredDataset)
def end_with_last_version(instance: StoredDataset, **_: object) -> None:
    if not instance.versions().exists():
        PublishedCopy.objects.filter(series=instance.series).delete()


@receiver(post_save, sender=StoredDataset)
def follow_the_owner(instance: StoredDataset, raw: bool, **_: object) -> None:
    if not raw:
        PublishedCopy.objects.filter(series=instance.series).update(owner=instance.owner)


@receiver(sweeping)
def remove_old_drafts(**_: object) -> None:
    long_ago = timezone.now() - DRAFTS_KEPT_FOR
    PublishedCopy.objects.filter(published=None, created__lt=long_ago).delete()
