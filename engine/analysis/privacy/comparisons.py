"""Comparisons under a policy. Groups are made of whole levels, so no two differ by one meter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.analysis.compare import Comparison, Groups, comparable_attributes, compare_groups
from engine.analysis.privacy.identifiers import id_attributes
from engine.analysis.privacy.policy import Census, Privacy
from engine.analysis.privacy.slots import METERS, REPORTED
from engine.analysis.segmented import TreeData
from engine.analysis.tariffs import TariffWindow
from engine.dataset import Attribute
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.tree import LevelSplit, Tree
from engine.tree.model import ROOT


def protected_comparison(
    data: TreeData,
    groups: Groups,
    runner: Runner,
    windows: Sequence[TariffWindow],
    policy: Privacy | None,
) -> Comparison:
    if policy is None:
        return compare_groups(data, groups, runner, windows)
    attribute = next((a for a in whole_groupings(data) if a.name == groups.attribute), None)
    if attribute is None or groups.node != ROOT:
        raise InputError("Groups by a threshold or a segment need access to the customer data.")
    chosen = {*groups.first, *(groups.second or attribute.levels)}
    if not chosen <= set(open_levels(data, runner, attribute, policy)):
        raise InputError(f"Some levels of “{attribute.name}” are withheld. Choose from the others.")
    found = compare_groups(data.with_floor(policy.floor), groups, runner, windows)
    if 0 < found["other_meters"] < policy.floor:
        raise InputError("These groups leave out so few meters that they would be revealed.")
    return found


def whole_groupings(data: TreeData) -> list[Attribute]:
    """The attributes that `protected_comparison` may take."""
    ids = id_attributes(data.schema, data.tree.root.meters)
    return [a for a in comparable_attributes(data.schema) if a.levels and a.name not in ids]


def open_levels(data: TreeData, runner: Runner, attribute: Attribute, policy: Privacy) -> list[str]:
    """Those that meet the policy, less the smallest if the rest needs them to meet it too.

    The rest, with the meters of unknown level, could be had as all meters less these.
    """
    tree = _split_by_level(data.tree, attribute)
    census = Census.take(replace(data, tree=tree), policy, runner, fitted=False)
    groups = census.groups
    assert groups is not None

    def passes(nodes: list[int]) -> bool:
        slots, total = census.slots[:, nodes].sum(axis=1), groups.total_kwh[nodes].sum()
        meters = np.min(slots[METERS][slots[REPORTED] > 0], initial=groups.meters[nodes].sum())
        is_empty = not slots[REPORTED].any()
        return is_empty or policy.permits(meters, groups.largest_kwh[nodes].max() / (total or 1))

    *levels, unknown = tree.root.children
    shown = [node for node in levels if groups.meters[node] and passes([node])]
    shown.sort(key=lambda node: -groups.meters[node])
    while shown and not passes([unknown, *set(levels).difference(shown)]):
        shown.pop()
    return [level for node, level in zip(levels, attribute.levels, strict=True) if node in shown]


def _split_by_level(tree: Tree, attribute: Attribute) -> Tree:
    """A child for each level, and one for the rest."""
    rest = len(attribute.levels)
    split = LevelSplit(attribute.name, tuple((level,) for level in attribute.levels), rest, rest)
    nodes = {child: replace(tree.root.as_leaf(), id=child) for child in range(1, rest + 2)}
    nodes[ROOT] = replace(tree.root, split=split, children=tuple(nodes))
    schema = replace(tree.schema, attributes=(attribute,))
    return Tree(schema, tree.settings, nodes, (ROOT,), typical_kw=tree.typical_kw)
