"""A tree's rules with the figures of a later version of its dataset."""

from collections.abc import Callable
from dataclasses import replace

from engine.dataset import Dataset, Schema
from engine.errors import InputError
from engine.formatting import count_of
from engine.growth.compute import Runner
from engine.growth.fixed_splits import validate_fixed_splits
from engine.growth.habits.columns import with_habits
from engine.growth.node_stats import describe
from engine.growth.prepare import prepare
from engine.growth.within_meters import inertia_within_meters
from engine.tree import Node, Tree
from engine.tree.model import ROOT
from engine.tree.rules import rule


def remeasure(tree: Tree, dataset: Dataset, runner: Runner) -> Tree:
    """The same splits, ids, names and notes. It is scored as an edited tree is.

    Every segment must still have enough meters. Larger sizes are kept as far as theirs do.
    """
    if dataset.schema.slot_labels() != tree.schema.slot_labels():
        raise InputError("The curves have another step or period than those that it grew on.")
    data = prepare(dataset.schema, dataset.shards, tree.settings, runner)
    rows, settings = data.rows, data.rows.weighter.settings
    whole = _still_applying(tree, lambda fork: _attribute_objection(tree, fork, data.schema))
    whole = replace(whole, schema=data.schema, settings=settings)
    shards = with_habits(whole, dataset.schema, rows.shards)
    found = describe(data.schema, shards, rows.weighter, whole.nodes, tree.root.mean, runner)
    floor = max(1, data.layout.min_meters)

    def too_few(fork: Node) -> str:
        smallest = min(fork.children, key=found.counted_meters.__getitem__)
        if (n_meters := int(found.counted_meters[smallest])) >= floor:
            return ""
        return (
            f"The segment “{rule(whole, smallest)}” would have {count_of(n_meters, 'meter')}, "
            f"and needs at least {floor}."
        )

    nodes = {
        at: replace(found.nodes[at], name=old.name, note=old.note)
        for at, old in whole.nodes.items()
    }
    measured = replace(
        whole,
        nodes=nodes,
        typical_kw=rows.weighter.typical_kw,
        dates=rows.scan.dates,
        within_meters=inertia_within_meters(data, nodes[ROOT].mean),
        profile_terms=None,
    )
    measured = _still_applying(measured.resized(len(tree.leaves)), too_few)
    measured = replace(measured, validation=validate_fixed_splits(data, measured))
    return measured.resized(len(tree.leaves))


def _attribute_objection(tree: Tree, fork: Node, schema: Schema) -> str:
    assert fork.split is not None
    name = fork.split.attribute
    if name not in schema.by_name:
        return f"The tree splits on {name!r}, which it can no longer use."
    before, now = tree.attributes[name].kind, schema.by_name[name].kind
    return "" if before == now else f"The tree splits on {name!r}, which is no longer {before}."


def _still_applying(tree: Tree, objection: Callable[[Node], str]) -> Tree:
    """The largest size without a fork that is objected to. It must be no less than the tree's."""
    whole, n_leaves = tree.unpruned, 1
    for position, fork in enumerate(map(whole.nodes.__getitem__, whole.order)):
        if cause := objection(fork):
            if position < len(tree.order):
                raise InputError(cause)
            break
        n_leaves += len(fork.children) - 1
    return replace(whole.resized(n_leaves), grown=None)
