from datetime import date

from django.db import models
from django.db.models.signals import post_delete
from django.dispatch import receiver

from engine.analysis.changes.ranking import MeterChange
from webapp.datasets.models import StoredDataset


class SeenChange(models.Model):
    """An analyst has seen a meter's change. It holds for everyone, in all versions of a dataset."""

    series = models.UUIDField()
    meter = models.TextField()
    cause = models.CharField(max_length=40)
    # The last day of the readings that the analyst saw.
    through = models.DateField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("series", "meter"), name="one_seen_change"),)

    def __str__(self) -> str:
        return self.cause

    def covers(self, change: MeterChange) -> bool:
        """The words for one change may vary as days are added, but a stop is always news."""
        is_new_stop = change["cause"].startswith("stopped") and change["cause"] != self.cause
        return date.fromisoformat(change["since"]) <= self.through and not is_new_stop


@receiver(post_delete, sender=StoredDataset)
def forget_meters(instance: StoredDataset, **_: object) -> None:
    if not instance.versions().exists():
        SeenChange.objects.filter(series=instance.series).delete()
