"""Turn what the page asks for into a saved revision."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from engine.errors import InputError
from engine.reports.analyses.segments import SegmentCurves
from engine.tree import Split, Tree
from engine.tree.edits import annotate, topmost_change
from engine.tree.rules import branch_label
from webapp.core.cache import NotKept
from webapp.core.ownership import Role
from webapp.jobs.inline import inline
from webapp.jobs.models import Job
from webapp.jobs.tasks import Attempt, Publish
from webapp.trees.revisions import NOT_THE_LATEST, OVERTAKEN, Conflict, save_revision
from webapp.trees.studies import LiveStudy
from webapp.trees.tree_view import TreeView, TreeViewTask

# An edit, with its scoring, is worth about this many light passes over the rows.
PASSES = 3


@dataclass(frozen=True)
class Annotate:
    name: str
    note: str
    action: Literal["annotate"] = "annotate"


@dataclass(frozen=True)
class Collapse:
    action: Literal["collapse"] = "collapse"


@dataclass(frozen=True)
class Grow:
    action: Literal["grow"] = "grow"


@dataclass(frozen=True)
class SplitBy:
    split: Split
    action: Literal["split"] = "split"


Edit = Annotated[Annotate | Collapse | Grow | SplitBy, Field(discriminator="action")]
EDITS = TypeAdapter[Edit](Edit)


class EditedTree(NamedTuple):
    tree: Tree
    summary: str
    splits_changed: bool


def parse_edit(body: bytes) -> Edit:
    try:
        return EDITS.validate_json(body, strict=True)
    except ValidationError as error:
        raise InputError(
            "That is not an edit. It is to grow, collapse or name a node, or to split it by an "
            "attribute with a threshold or groups."
        ) from error


def apply_edit(study: LiveStudy, node: int, edit: Edit, latest: int | None) -> TreeView | Job:
    """The edited tree, or the job that is making it. `latest` is the head that the page saw."""
    view = study.view
    if not view.is_latest:
        raise Conflict(NOT_THE_LATEST if latest in (None, view.stored.head) else OVERTAKEN)
    if isinstance(edit, Annotate):
        return _save(view, _work_out(study, node, edit))
    with inline(PASSES * view.data.n_values) as at_once:
        if at_once:
            return _save(view, _work_out(study, node, edit))
    task = EditTree.on(view, node=node, asked=edit)
    return task.submit(study.user, f"Edit {view.stored.name}", view.stored.pk)


class EditTree(TreeViewTask):
    kind = "edit"

    node: int
    asked: Edit

    def run(self, attempt: Attempt) -> Publish:
        view = self.view(attempt.job.owner, Role.EDITOR)
        if not view.is_latest:
            raise Conflict(OVERTAKEN)
        with LiveStudy.of(view, attempt.job.owner).working(attempt) as study:
            edited = _work_out(study, self.node, self.asked)
        return lambda: f"{_save(view, edited).stored.get_absolute_url()}?node={self.node}"


def _save(view: TreeView, edited: EditedTree | None) -> TreeView:
    return save_revision(view, *edited) if edited else view


def _work_out(study: LiveStudy, node: int, edit: Edit) -> EditedTree | None:
    """None if it changes nothing."""
    before = study.tree
    called = f"“{before.nodes[node].name or branch_label(before, node)}”"
    if isinstance(edit, Annotate):
        named = annotate(before, node, edit.name, edit.note)
        return EditedTree(named, f"name or note for {called}", False)
    if isinstance(edit, SplitBy) and edit.split == before.nodes[node].split:
        return None
    editor = study.editor()
    match edit:
        case Collapse():
            tree, summary = editor.collapse(before, node), f"collapse {called}"
        case Grow():
            tree, summary = editor.grow(before, node), f"grow {called}"
        case SplitBy(split):
            tree = editor.split(before, node, split)
            summary = f"split {called} by {split.attribute}"
    if not tree.schema.points:
        return EditedTree(tree, summary, True)
    # Only the nodes that changed are profiled again, so that the tree's page opens at once.
    with suppress(NotKept):
        profiles = study.kept(SegmentCurves())
        nodes = dict(profiles.nodes)
        if isinstance(edit, Collapse):
            nodes[node] = replace(nodes[node], split_explains=0 * nodes[node].split_explains)
        else:
            nodes |= editor.profiles(tree, topmost_change(before, tree, node)).nodes
        kept = replace(profiles, nodes={at: nodes[at] for at in tree.nodes})
        replace(study, tree=tree).keep(SegmentCurves(), kept)
    return EditedTree(tree, summary, True)
