from functools import cached_property, lru_cache
from pathlib import Path

from django.db import models
from django.db.models import F, Q
from django.urls import reverse

from engine.analysis.class_mix import accuracy_by_size, guessing
from engine.tree import Tree
from engine.tree.storage import load_tree
from webapp.accounts.models import User
from webapp.core.ownership import OwnedFolder, Role
from webapp.datasets.models import StoredDataset
from webapp.sharing.models import Share

TREE_FILE = "tree.json"
# The number of the revision that is the fitted tree itself.
FITTED = 0


class Where(models.TextChoices):
    AUTOMATIC = "auto", "Automatic"
    LOCAL = "local", "This machine"
    SPARK = "spark", "Spark"


def figures_of(tree: Tree) -> dict[str, float | None]:
    """The fields of a stored tree that lists and headlines show."""
    has_classes = tree.predicts_classes
    return {
        "n_segments": len(tree.leaves),
        "explained": tree.explained,
        "explained_heldout": tree.explained_heldout,
        "accuracy": accuracy_by_size(tree)[len(tree.order)] if has_classes else None,
        "guessing": guessing(tree) if has_classes else None,
    }


class StoredTree(OwnedFolder):
    """A fitted tree. Its file never changes: edits are revisions."""

    dataset = models.ForeignKey(StoredDataset, models.CASCADE, related_name="trees")
    # As they were asked for. The file leaves out the filter's meter ids, so that it can be shared.
    settings = models.JSONField()
    backend = models.CharField(max_length=10, choices=Where)
    # The revision that the tree opens at, and that the figures below describe.
    head = models.PositiveIntegerField(default=FITTED)
    n_segments = models.PositiveIntegerField("segments")
    explained = models.FloatField()
    explained_heldout = models.FloatField(null=True)
    # Of a class tree: held out if `explained_heldout` is, and that of always guessing one class.
    accuracy = models.FloatField(null=True)
    guessing = models.FloatField(null=True)

    class Meta(OwnedFolder.Meta):
        verbose_name = "tree"

    def get_absolute_url(self) -> str:
        return reverse("trees:detail", args=[self.pk])

    @classmethod
    def reach(cls, user: User, role: Role) -> Q:
        """A tree on someone else's dataset reaches only those whom the dataset reaches."""
        has_role = Q(owner=user) | Q(pk__in=Share.reaching(user, role).values("tree"))
        has_data = Q(dataset__owner=F("owner")) | Q(dataset__in=StoredDataset.visible_to(user))
        return has_role & has_data

    @property
    def accuracy_heldout(self) -> float | None:
        return None if self.explained_heldout is None else self.accuracy

    @cached_property
    def fitted(self) -> Tree:
        path = self.folder / TREE_FILE
        return _read_tree(path, path.stat().st_mtime_ns) if path.exists() else load_tree(path)


@lru_cache(maxsize=4)
def _read_tree(path: Path, written: int) -> Tree:
    """Each of a page's requests needs it, and with long curves it has megabytes."""
    return load_tree(path)


class Revision(models.Model):
    """The tree after one edit. Undoing moves the tree's head, and deletes nothing."""

    tree = models.ForeignKey(StoredTree, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    # The revision that was edited, and the size at which it was shown.
    parent = models.PositiveIntegerField()
    parent_size = models.PositiveIntegerField()
    summary = models.TextField()
    # Shared by revisions that have the same splits. Empty for those of the fitted tree.
    structure = models.CharField(max_length=32, blank=True)
    document = models.JSONField()
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("-number",)
        constraints = (models.UniqueConstraint(fields=["tree", "number"], name="one_a_number"),)

    def __str__(self) -> str:
        return self.summary
