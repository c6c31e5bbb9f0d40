"""Changes to a tree that need no look at its rows, and checks of splits that are set by hand."""

import heapq
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from math import isfinite

from engine.errors import InputError
from engine.tree import LevelSplit, Node, Split, Tree
from engine.tree.conditions import Condition, conditions
from engine.tree.model import ROOT

LONGEST_NAME = 80
LONGEST_NOTE = 2000


def annotate(tree: Tree, node_id: int, name: str, note: str) -> Tree:
    """No split changes, so the tree keeps its larger sizes and its held-out scores."""
    find_node(tree, node_id)
    name, note = " ".join(name.split()), note.strip()
    for what, text, most in (("name", name, LONGEST_NAME), ("note", note, LONGEST_NOTE)):
        if len(text) > most or "\0" in text:
            raise InputError(f"A {what} must be text of up to {most:,} characters.")
    whole = tree.unpruned
    others = (node for node in whole.nodes.values() if node.id != node_id)
    if name and any(node.name.casefold() == name.casefold() for node in others):
        raise InputError(f"Another segment is already called “{name}”. Choose another name.")
    node = replace(whole.nodes[node_id], name=name, note=note)
    return replace(whole, nodes=whole.nodes | {node_id: node}).resized(len(tree.leaves))


def collapse(tree: Tree, node_id: int) -> Tree:
    """Make one segment of everything below a fork."""
    node = find_node(tree, node_id)
    if not node.children:
        raise InputError("This is a segment already: there is nothing below it to collapse.")
    return edited(tree, tree.nodes | {node_id: node.as_leaf()})


def edited(tree: Tree, nodes: Mapping[int, Node]) -> Tree:
    """A tree of the nodes that the root reaches. It has no held-out score and no larger sizes.

    Nodes that `tree` lacks take the lowest free ids, which keeps the segments' colours apart.
    """
    order = _best_first(nodes)
    reached = [ROOT, *(child for fork in order for child in nodes[fork].children)]
    staying = tree.nodes.keys() & reached
    free = (number for number in count() if number not in staying)
    ids = {node: node if node in staying else next(free) for node in reached}
    renumbered = {
        ids[node.id]: replace(node, id=ids[node.id], children=tuple(ids[c] for c in node.children))
        for node in map(nodes.__getitem__, reached)
    }
    order = [ids[fork] for fork in order]
    return replace(tree, nodes=renumbered, order=tuple(order), validation=None, grown=None)


def _best_first(nodes: Mapping[int, Node]) -> list[int]:
    """The forks that the root reaches, largest gain first but parents before their children."""
    order, waiting = [], [(0.0, ROOT)]
    while waiting:
        node = nodes[heapq.heappop(waiting)[1]]
        if node.children:
            order.append(node.id)
        for child in node.children:
            heapq.heappush(waiting, (-nodes[child].gain, child))
    return order


def topmost_change(before: Tree, after: Tree, node_id: int) -> int:
    """The lowest node, at or below this one, that holds all of an edit's changes."""
    changed = [
        node.id
        for node in after.walk(node_id)
        if node.id in before.nodes and node.split != before.nodes[node.id].split
    ]
    return changed[0] if len(changed) == 1 else node_id


def find_node(tree: Tree, node_id: int) -> Node:
    if node_id not in tree.nodes:
        raise InputError(f"The tree has no node {node_id} at this size.")
    return tree.nodes[node_id]


def condition_at(tree: Tree, node_id: int, attribute: str) -> Condition:
    """What the path to a node already says about an attribute."""
    if attribute not in tree.attributes:
        raise InputError(f"The tree cannot split on {attribute!r}.")
    anything = Condition.anything(tree.attributes[attribute])
    return conditions(tree, node_id).get(attribute, anything)


def count_children(split: Split) -> int:
    return len(split.groups) if isinstance(split, LevelSplit) else 2


def check_split(tree: Tree, node_id: int, split: Split) -> None:
    attribute = condition_at(tree, node_id, split.attribute).attribute
    if isinstance(split, LevelSplit) == (attribute.kind == "numeric"):
        needed = "a threshold" if attribute.kind == "numeric" else "groups of levels"
        raise InputError(f"A split on {attribute.name!r} needs {needed}.")
    positions = [split.missing_child]
    if isinstance(split, LevelSplit):
        positions.append(split.default_child)
        listed = [level for group in split.groups for level in group]
        if len(set(listed) & set(attribute.levels)) < len(listed):
            raise InputError(f"List only levels of {attribute.name!r}, and each only once.")
    elif split.threshold is not None and not isfinite(split.threshold):
        raise InputError("The threshold must be a finite number.")
    branches = range(count_children(split))
    if not 2 <= len(branches) <= len(attribute.levels) + 2 or not all(
        type(position) is int and position in branches for position in positions
    ):
        raise InputError("A split needs two branches or more, and one of them for missing values.")
