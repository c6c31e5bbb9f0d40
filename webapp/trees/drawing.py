"""A tree as the plain data that its page draws."""

from typing import Any

from engine.tree import Tree
from engine.tree.rules import branch_label, rule
from engine.tree.storage import curve_to_list

UNITS = {"meter": "× the meter’s mean", "day": "× the day’s mean", "none": "kW"}


def segments(tree: Tree) -> list[dict[str, Any]]:
    return [
        {"node": leaf, "rule": rule(tree, leaf.id), "share": leaf.curves / tree.root.curves}
        for leaf in tree.leaves
    ]


def drawing(tree: Tree, in_kw: bool) -> dict[str, Any]:
    nodes = [
        {
            "id": node.id,
            "children": node.children,
            "label": branch_label(tree, node.id),
            "share": node.curves / tree.root.curves,
            "curve": curve_to_list((node.mean_kw if in_kw else node.mean).round(6)),
        }
        for node in tree.walk()
    ]
    return {"slots": tree.schema.slot_labels(), "suffix": " kW" if in_kw else "×", "nodes": nodes}
