from dataclasses import asdict
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from django.db import models
from django.db.models import F, Q
from django.urls import reverse

from engine.analysis.classification import guessing
from engine.tree import Tree
from engine.tree.scores import Score, headline_score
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


def figures_of(tree: Tree) -> dict[str, Any]:
    """The fields of a stored tree that lists and the API show."""
    has_classes, score = tree.predicts_classes, headline_score(tree)
    return {
        "n_segments": len(tree.leaves),
        "explained": tree.explained,
        "explained_heldout": tree.explained_heldout,
        "accuracy": score.share if has_classes else None,
        "guessing": guessing(tree) if has_classes else None,
        "score": asdict(score),
    }


class StoredTree(OwnedFolder):
    """A fitted tree. Its file never changes: edits are revisions."""

    dataset = models.ForeignKey(StoredDataset, models.CASCADE, related_name="trees")
    # The settings that were asked for. Unlike the file, they hold the filter's meter ids.
    settings = models.JSONField()
    backend = models.CharField(max_length=10, choices=Where)
    # The revision that the tree opens at, and that the figures below describe.
    head = models.PositiveIntegerField(default=FITTED)
    n_segments = models.PositiveIntegerField("segments")
    explained = models.FloatField()
    explained_heldout = models.FloatField(null=True)
    # A class tree's accuracy, held out if it was validated, and that of always guessing one class.
    accuracy = models.FloatField(null=True)
    guessing = models.FloatField(null=True)
    # The fields of a `Score`. Trees that were stored by version 0.1.0 have none.
    score = models.JSONField(null=True)

    class Meta(OwnedFolder.Meta):
        verbose_name = "tree"

    def get_absolute_url(self) -> str:
        return reverse("trees:detail", args=[self.pk])

    @classmethod
    def reach(cls, user: User, role: Role) -> Q:
        """A tree's tabs query its dataset, so it opens only for those who can open that.

        The exception is data that is not personal, on which its owner may share a tree alone.
        """
        has_role = Q(owner=user) | Q(pk__in=Share.reaching(user, role).values("tree"))
        is_public = Q(dataset__personal=False, dataset__owner=F("owner"))
        has_data = is_public | Q(dataset__in=StoredDataset.visible_to(user))
        return has_role & has_data

    def describe(self, revision: int, size: int) -> str:
        """How the export log names it."""
        return f"{self.name}, revision {revision}, size {size} ({self.pk})"

    @property
    def headline(self) -> Score:
        if self.score:
            return Score(**self.score)
        shares = (self.accuracy, self.explained_heldout, self.explained)
        return Score(
            next(share for share in shares if share is not None),
            "variation" if self.accuracy is None else "accuracy",
            "not validated" if self.explained_heldout is None else "held out",
        )

    @property
    def accuracy_heldout(self) -> float | None:
        return None if self.explained_heldout is None else self.accuracy

    @cached_property
    def fitted(self) -> Tree:
        path = self.folder / TREE_FILE
        return _read_tree(path, path.stat().st_mtime_ns) if path.exists() else load_tree(path)


@lru_cache(maxsize=4)
def _read_tree(path: Path, written: int) -> Tree:
    """It is cached because each of a page's requests needs it, and it can have megabytes."""
    return load_tree(path)


class Revision(models.Model):
    """The tree after one edit. Undoing moves the tree's head, and deletes nothing."""

    tree = models.ForeignKey(StoredTree, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    # The revision that was edited, and the size at which it was shown.
    parent = models.PositiveIntegerField()
    parent_size = models.PositiveIntegerField()
    summary = models.TextField()
    # Whether its splits differ from the fitted tree's. Names and notes do not count.
    edited = models.BooleanField(default=False)
    document = models.JSONField()
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("-number",)
        constraints = (models.UniqueConstraint(fields=["tree", "number"], name="one_a_number"),)

    def __str__(self) -> str:
        return self.summary
