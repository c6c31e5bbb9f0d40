"""Turn what the page asks for into a saved revision."""

import uuid
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from engine.analysis.editing import Editor
from engine.analysis.profiles import Profile
from engine.errors import InputError
from engine.tree import LevelSplit, Split, Tree
from engine.tree.edits import annotate, collapse, topmost_change
from engine.tree.rules import branch_label
from engine.tree.storage import split_from_dict
from webapp.accounts.models import User
from webapp.core.ownership import Role
from webapp.jobs.models import Job
from webapp.jobs.queue import submit
from webapp.jobs.tasks import Attempt, Publish
from webapp.trees.editors import editor_for
from webapp.trees.revisions import check_is_latest, save_revision
from webapp.trees.viewing import TreeView, cache_folder, forget_old_profiles, save_profiles


class Edit(NamedTuple):
    tree: Tree
    summary: str
    # Names the folder of what follows from the tree's splits.
    structure: str


def apply_edit(view: TreeView, node_id: int, asked: dict[str, Any]) -> TreeView:
    edit = _work_out(view, node_id, asked)
    return save_revision(view, *edit) if edit else view


def submit_edit(user: User, view: TreeView, node_id: int, asked: dict[str, Any]) -> Job:
    split = asdict(_read_split(asked["split"])) if asked["action"] == "split" else None
    edit = {"node": node_id, "asked": {"action": asked["action"], "split": split}}
    return submit(user, "edit", f"Edit {view.stored.name}", view.reference | edit)


def edit_in_job(attempt: Attempt) -> Publish:
    job = attempt.job
    view, node_id = TreeView.of_job(job, Role.EDITOR), job.arguments["node"]
    edit = _work_out(view, node_id, job.arguments["asked"])

    def publish() -> str:
        if edit:
            save_revision(view, *edit)
        return f"{view.stored.get_absolute_url()}?node={node_id}"

    return publish


def _work_out(view: TreeView, node_id: int, asked: dict[str, Any]) -> Edit | None:
    """None if it changes nothing."""
    check_is_latest(view)
    tree = view.tree
    called = f"“{tree.nodes[node_id].name or branch_label(tree, node_id)}”"
    match asked:
        case {"action": "annotate", "name": str(name), "note": str(note)}:
            named = annotate(tree, node_id, name, note)
            return Edit(named, f"name or note for {called}", view.structure)
        case {"action": "collapse"}:
            tree, summary, fresh = collapse(tree, node_id), f"collapse {called}", {}
            if known := view.profiles.nodes.get(node_id):
                fresh[node_id] = replace(known, split_explains=np.zeros(tree.schema.points))
        case {"action": "grow"}:
            tree, fresh = _changed(view, node_id, lambda editor: editor.grow(view.tree, node_id))
            summary = f"grow {called}"
        case {"action": "split", "split": dict(plain)}:
            if (split := _read_split(plain)) == tree.nodes[node_id].split:
                return None
            tree, fresh = _changed(
                view, node_id, lambda editor: editor.split(view.tree, node_id, split)
            )
            summary = f"split {called} by {split.attribute}"
        case _:
            raise InputError("There is no such edit.")
    profiles, structure = view.profiles.nodes | fresh, uuid.uuid4().hex
    kept = {node: profiles[node] for node in tree.nodes if node in profiles}
    save_profiles(cache_folder(view.stored.folder, structure), replace(view.profiles, nodes=kept))
    forget_old_profiles(view.stored.folder)
    return Edit(tree, summary, structure)


def _changed(
    view: TreeView, node_id: int, change: Callable[[Editor], Tree]
) -> tuple[Tree, dict[int, Profile]]:
    """The new tree, and the profiles from its changed node down."""
    with editor_for(view) as editor:
        tree = change(editor)
        return tree, editor.profiles(tree, topmost_change(view.tree, tree, node_id)).nodes


def _read_split(plain: dict[str, Any]) -> Split:
    try:
        split = split_from_dict(plain)
        if isinstance(split, LevelSplit):
            texts = [split.attribute, *(level for group in split.groups for level in group)]
        else:
            texts = [split.attribute]
            if split.threshold is not None:
                split = replace(split, threshold=float(split.threshold))
        if all(isinstance(text, str) for text in texts):
            return split
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError("That is not a split: it needs an attribute, and a threshold or groups.")
