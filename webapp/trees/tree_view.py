"""The revision and size of a tree that a page or a job is looking at."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from uuid import UUID

from django.http import Http404, QueryDict
from django.shortcuts import get_object_or_404

from engine.dataset import Dataset
from engine.errors import InputError
from engine.tree import Tree
from engine.tree.rules import rule
from engine.tree.scores import scores_by_size
from engine.tree.storage import settings_from_dict, tree_from_dict
from webapp.accounts.models import SignedInRequest, User
from webapp.core.ownership import Role
from webapp.datasets.models import StoredDataset
from webapp.jobs.tasks import Task
from webapp.trees.models import FITTED, Revision, StoredTree


@dataclass(frozen=True, eq=False)
class TreeView:
    stored: StoredTree
    # None for the tree as it was fitted.
    revision: Revision | None
    # It has the size that was asked for, and its whole row filter, with the meters' ids.
    tree: Tree

    @classmethod
    def of(
        cls, stored: StoredTree, number: int | None = None, size: int | None = None
    ) -> "TreeView":
        """By default the latest revision, at the size at which it was saved."""
        if number is None:
            revision = stored.revisions.filter(number=stored.head).first()
        else:
            revision = get_object_or_404(stored.revisions, number=number) if number else None
        saved = stored.fitted if revision is None else tree_from_dict(revision.document)
        settings = replace(saved.settings, rows=settings_from_dict(stored.settings).rows)
        whole = replace(saved.unpruned, settings=settings)
        return cls(stored, revision, whole.resized(size or len(saved.leaves)))

    @classmethod
    def find(cls, request: SignedInRequest, pk: UUID, role: Role = Role.VIEWER) -> "TreeView":
        """The user's tree, at the revision and size that the address's `rev` and `size` give."""
        stored = StoredTree.find(request.user, pk, role)
        number = whole_number(request.GET, "rev")
        # A bookmark may name figures that have since gone with their version of the dataset.
        if number and number < stored.head and not stored.revisions.filter(number=number).exists():
            number = None if request.method == "GET" else number
        return cls.of(stored, number, whole_number(request.GET, "size"))

    @property
    def number(self) -> int:
        return self.revision.number if self.revision else FITTED

    @property
    def rules(self) -> int:
        return self.revision.rules if self.revision else FITTED

    @property
    def size(self) -> int:
        return len(self.tree.leaves)

    @property
    def is_latest(self) -> bool:
        return self.number == self.stored.head

    @property
    def edited(self) -> bool:
        return bool(self.revision and self.revision.edited)

    @property
    def dataset(self) -> StoredDataset:
        return (self.revision and self.revision.dataset) or self.stored.dataset

    @property
    def folder(self) -> Path:
        return self.stored.folder_for(self.dataset)

    @property
    def data(self) -> Dataset:
        return self.dataset.data

    @property
    def query(self) -> str:
        """What a link needs, after its `?`, to stay on this revision and size."""
        return f"rev={self.number}&size={self.size}"

    @property
    def url(self) -> str:
        return f"{self.stored.get_absolute_url()}?{self.query}"

    @cached_property
    def redo(self) -> Revision | None:
        return (
            self.stored.revisions.filter(parent=self.rules, original=None).defer("document").first()
        )

    def same_node(self, other: "TreeView", node: int) -> int | None:
        """This version's node that has the rule of another version's. Edits reuse ids."""
        if node not in other.tree.nodes:
            return None
        wanted = rule(other.tree, node, in_full=True)
        return next((at for at in self.tree.nodes if rule(self.tree, at, True) == wanted), None)

    def sizes(self) -> list[dict[str, float]]:
        """The stops of the slider, each with its score."""
        scores = scores_by_size(self.tree)
        return [
            {"leaves": n, "score": s} for n, s in zip(scores.leaves, scores.quoted, strict=True)
        ]


class TreeViewTask(Task):
    """A job that works on one revision and size of a tree."""

    tree: UUID
    revision: int
    size: int

    @classmethod
    def on(cls, view: TreeView, **arguments: Any) -> Self:
        return cls(tree=view.stored.pk, revision=view.number, size=view.size, **arguments)

    def view(self, user: User, role: Role = Role.VIEWER) -> TreeView:
        stored = StoredTree.visible_to(user, role).filter(pk=self.tree).first()
        if stored is None:
            raise InputError("The tree was deleted, or is no longer shared with you.")
        return TreeView.of(stored, self.revision, self.size)


def whole_number(query: QueryDict, name: str) -> int | None:
    text = query.get(name, "")
    if text and not (text.isdecimal() and len(text) < 10):
        raise Http404
    return int(text) if text else None
