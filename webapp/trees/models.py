from functools import cached_property

from django.db import models
from django.urls import reverse

from engine.tree import Tree
from engine.tree.storage import load_tree
from webapp.datasets.models import StoredDataset
from webapp.ownership import OwnedFolder

TREE_FILE = "tree.json"


class Where(models.TextChoices):
    AUTOMATIC = "auto", "Automatic"
    LOCAL = "local", "This machine"
    SPARK = "spark", "Spark"


class StoredTree(OwnedFolder):
    """A fitted tree. Its file never changes."""

    dataset = models.ForeignKey(StoredDataset, models.CASCADE, related_name="trees")
    # As they were asked for. The file leaves out the filter's meter ids, so that it can be shared.
    settings = models.JSONField()
    backend = models.CharField(max_length=10, choices=Where)
    n_segments = models.PositiveIntegerField("segments")
    explained = models.FloatField()
    explained_heldout = models.FloatField(null=True)

    class Meta(OwnedFolder.Meta):
        verbose_name = "tree"

    def get_absolute_url(self) -> str:
        return reverse("trees:detail", args=[self.pk])

    @cached_property
    def fitted(self) -> Tree:
        return load_tree(self.folder / TREE_FILE)
