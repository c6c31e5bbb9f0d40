"""Turn what the page asks for into a saved revision."""

import uuid
from dataclasses import replace
from typing import Any

import numpy as np

from engine.analysis.profiles import Profiles, profile_tree
from engine.analysis.reshaping import annotate, collapse, topmost_change
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.tree import LevelSplit, Split, Tree
from engine.tree.rules import branch_label
from engine.tree.storage import split_from_dict
from webapp.trees.editors import editor_for
from webapp.trees.revisions import check_is_latest, save_revision
from webapp.trees.viewing import TreeView, cache_folder, forget_old_profiles, save_profiles


def apply_edit(view: TreeView, node_id: int, asked: dict[str, Any]) -> TreeView:
    check_is_latest(view)
    tree = view.tree
    called = f"“{tree.nodes[node_id].name or branch_label(tree, node_id)}”"
    match asked:
        case {"action": "annotate", "name": str(name), "note": str(note)}:
            named = annotate(tree, node_id, name, note)
            return save_revision(view, named, f"name or note for {called}", view.structure)
        case {"action": "collapse"}:
            tree, summary = collapse(tree, node_id), f"collapse {called}"
        case {"action": "grow"}:
            tree, summary = editor_for(view).grow(tree, node_id), f"grow {called}"
        case {"action": "split", "split": dict(plain)}:
            split = _read_split(plain)
            if split == tree.nodes[node_id].split:
                return view
            tree = editor_for(view).split(tree, node_id, split)
            summary = f"split {called} by {split.attribute}"
        case _:
            raise InputError("There is no such edit.")
    structure = uuid.uuid4().hex
    save_profiles(cache_folder(view.stored.folder, structure), _profiles(view, tree, node_id))
    forget_old_profiles(view.stored.folder)
    return save_revision(view, tree, summary, structure)


def _profiles(before: TreeView, tree: Tree, node_id: int) -> Profiles:
    """Only the nodes from the changed one down need another look at the rows."""
    known = dict(before.profiles.nodes)
    if tree.nodes[node_id].children:
        changed = topmost_change(before.tree, tree, node_id)
        with Runner() as runner:
            known |= profile_tree(tree, editor_for(before).shards, runner, start=changed).nodes
    elif node_id in known:
        known[node_id] = replace(known[node_id], split_explains=np.zeros(tree.schema.points))
    kept = {node: known[node] for node in tree.nodes if node in known}
    return replace(before.profiles, nodes=kept)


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
