"""Save edits and move between them, without ever overwriting another tab's work."""

from dataclasses import replace

from django.db import transaction
from django.db.models import Max

from engine.errors import InputError
from engine.tree import Tree
from engine.tree.storage import tree_to_dict
from webapp.datasets.models import StoredDataset
from webapp.trees.models import FITTED, Revision, StoredTree, figures_of
from webapp.trees.tree_view import TreeView

OVERTAKEN = (
    "This tree was changed in another tab or window, so your change was not applied. "
    "Open the latest version and make it again."
)
NOT_THE_LATEST = (
    "This is not the latest version of the tree, so your change was not applied. "
    "Open the latest version, or carry on from this one, and make it again."
)


class Conflict(InputError):
    """A change to a version that is not the latest."""


def move_head(target: TreeView, expected: int) -> None:
    """Make the tree open at `target`, if it is still at the revision that the user saw."""
    moved = StoredTree.objects.filter(pk=target.stored.pk, head=expected).update(
        head=target.number, **figures_of(target.tree)
    )
    if not moved:
        raise Conflict(OVERTAKEN)
    target.stored.head = target.number


@transaction.atomic
def save_revision(view: TreeView, tree: Tree, summary: str, new_splits: bool) -> TreeView:
    # The slider is only a way of looking, so a name or a note leaves the saved size as it was.
    kept = tree if new_splits else tree.resized(TreeView.of(view.stored, view.number).size)
    revision = _add_revision(
        view.stored,
        kept,
        parent=view.rules,
        parent_size=view.size,
        summary=summary,
        edited=new_splits or view.edited,
        dataset=view.revision and view.revision.dataset,
    )
    move_head(replace(view, revision=revision, tree=kept), view.number)
    return replace(view, revision=revision, tree=tree)


@transaction.atomic
def save_measured(view: TreeView, tree: Tree, dataset: StoredDataset) -> None:
    """Put the same rules, with a later version's figures, in the place of the latest revision."""
    was = view.revision or Revision(parent=FITTED, parent_size=view.size)
    revision = _add_revision(
        view.stored,
        tree,
        parent=was.parent,
        parent_size=was.parent_size,
        summary=was.summary,
        edited=was.edited,
        dataset=dataset,
        original=view.rules,
    )
    move_head(replace(view, revision=revision, tree=tree), view.number)


def _add_revision(stored: StoredTree, tree: Tree, **fields: object) -> Revision:
    revisions = StoredTree.objects.select_for_update().get(pk=stored.pk).revisions
    number = revisions.aggregate(last=Max("number", default=FITTED))["last"] + 1
    return revisions.create(number=number, document=tree_to_dict(tree), **fields)


def step(view: TreeView, direction: str) -> TreeView:
    """Undo, redo, or carry on from the revision in view. Returns what to show next."""
    stored, size = view.stored, None
    if direction == "restore":
        move_head(TreeView.of(stored, view.number), stored.head)
        return view
    if direction == "undo" and view.revision and view.rules != FITTED:
        target, size = view.revision.parent, view.revision.parent_size
    elif direction == "redo" and view.redo:
        target = view.redo.number
    else:
        return view
    shown = TreeView.of(stored, stored.freshest(target))
    move_head(shown, view.number)
    return replace(shown, tree=shown.tree.resized(size or shown.size))
