from typing import Any

from django.contrib.auth.models import Group
from django.db import models
from django.db.models import Q
from django.db.models.signals import post_delete
from django.dispatch import receiver

from webapp.accounts.models import User
from webapp.core.ownership import Role

CUSTOMER_DATA = "sharing.see_customer_data"


class Share(models.Model):
    """A group's way to one tree, or to every version of one dataset."""

    group = models.ForeignKey(Group, models.CASCADE, related_name="+")
    role = models.PositiveSmallIntegerField(choices=Role.choices[:2], default=Role.VIEWER)
    tree = models.ForeignKey("trees.StoredTree", models.CASCADE, null=True, related_name="+")
    series = models.UUIDField(null=True)

    class Meta:
        ordering = ("group__name",)
        permissions = (("see_customer_data", "Can see and download customer data"),)
        constraints = (
            models.UniqueConstraint(fields=("tree", "group"), name="one_share_a_tree"),
            models.UniqueConstraint(fields=("series", "group"), name="one_share_a_dataset"),
            models.CheckConstraint(
                condition=Q(tree=None) ^ Q(series=None), name="shares_one_thing"
            ),
        )

    def __str__(self) -> str:
        return f"{self.group}: {self.get_role_display().lower()}"

    @classmethod
    def reaching(cls, user: User, role: Role) -> models.QuerySet["Share"]:
        return cls.objects.filter(group__user=user, role__gte=role)


@receiver(post_delete, sender="datasets.StoredDataset")
def end_with_last_version(instance: Any, **_: object) -> None:
    if not instance.versions().exists():
        Share.objects.filter(series=instance.series).delete()
