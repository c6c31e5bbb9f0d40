import shutil
from dataclasses import asdict
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from django.db import models, transaction
from django.db.models import F, Q
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.urls import reverse

from engine.analysis.classification import guessing
from engine.tree import Tree
from engine.tree.scores import Score, headline_score
from engine.tree.storage import load_tree, tree_from_dict
from webapp.accounts.models import User
from webapp.core import large_json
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
    """A fitted tree. Its file never changes: edits and later figures are revisions."""

    # The version that it grew on.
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
    # Whether its rules are measured again on each new version of the dataset.
    follows = models.BooleanField(default=False)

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

    def dataset_at(self, number: int) -> StoredDataset:
        """The version whose figures a revision has."""
        later = StoredDataset.objects.filter(revisions__tree=self, revisions__number=number)
        return later.first() or self.dataset

    def folder_for(self, dataset: StoredDataset) -> Path:
        """Where the results on one version of the dataset are cached."""
        return self.folder if dataset.pk == self.dataset_id else self.folder / str(dataset.pk)

    def freshest(self, rules: int) -> int:
        """Of the revisions that have this one's rules, the one with the latest data."""
        same = self.revisions.filter(Q(number=rules) | Q(original=rules))
        newest_first = same.order_by(F("dataset__version").desc(nulls_last=True))
        return newest_first.values_list("number", flat=True).first() or FITTED

    @cached_property
    def fitted(self) -> Tree:
        path = self.folder / TREE_FILE
        return _read_tree(path, path.stat().st_mtime_ns) if path.exists() else load_tree(path)


@lru_cache(maxsize=4)
def _read_tree(path: Path, written: int) -> Tree:
    """It is cached because each of a page's requests needs it, and it can have megabytes."""
    return load_tree(path)


class Revision(models.Model):
    """The tree after one edit. Undoing moves the tree's head, and deletes nothing.

    Measuring a revision on a later version of the dataset makes another. It stands in for its
    `original`, whose parent and summary it has.
    """

    tree = models.ForeignKey(StoredTree, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    # The revision that was edited, and the size at which it was shown.
    parent = models.PositiveIntegerField()
    parent_size = models.PositiveIntegerField()
    summary = models.TextField()
    # Whether its splits differ from the fitted tree's. Names and notes do not count.
    edited = models.BooleanField(default=False)
    document = models.JSONField(encoder=large_json.Encoder, decoder=large_json.Decoder)
    # The version that its figures describe, unless that is the one that the tree grew on.
    dataset = models.ForeignKey(StoredDataset, models.CASCADE, null=True, related_name="revisions")
    original = models.PositiveIntegerField(null=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("-number",)
        constraints = (models.UniqueConstraint(fields=["tree", "number"], name="one_a_number"),)

    def __str__(self) -> str:
        return self.summary

    @property
    def rules(self) -> int:
        """The number of the revision that first had its splits, names and notes."""
        return self.number if self.original is None else self.original


@receiver(post_delete, sender=Revision)
def go_back_to_what_remains(instance: Revision, **_: object) -> None:
    """A revision goes with the version that it was measured on, and its tree stays."""
    if instance.dataset_id is None:
        return
    gone = instance.dataset_id

    def settle() -> None:
        if not (stored := StoredTree.objects.filter(pk=instance.tree_id).first()):
            return
        shutil.rmtree(stored.folder / str(gone), ignore_errors=True)
        if stored.head == instance.number:
            head = stored.freshest(instance.rules) or stored.freshest(instance.parent)
            revision = stored.revisions.filter(number=head).first()
            tree = tree_from_dict(revision.document) if revision else stored.fitted
            StoredTree.objects.filter(pk=stored.pk).update(head=head, **figures_of(tree))

    # Only then is it known which other revisions, or whether the whole tree, went with it.
    transaction.on_commit(settle)
