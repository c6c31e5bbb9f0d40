"""What may leave the application: no meter's id, no meter's own curve, no small group."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from engine.analysis.privacy_groups import Groups, NodeGroups
from engine.analysis.segmented import TreeData
from engine.dataset import Attribute, Schema
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.request import check_count
from engine.ingest import words
from engine.tree import Node, RowFilter, Tree, Validation
from engine.tree.model import ROOT
from engine.tree.settings import DEFAULT_MIN_METERS

# With fewer, the top or bottom tenth of a group's curves can be one meter's.
FEWEST_FOR_A_BAND = 20
FEWEST_LEVELS_OF_AN_ID = 20


@dataclass(frozen=True)
class Privacy:
    """The administrator's policy. It can raise a tree's own `min_meters`, never lower it."""

    floor: int = 1
    # The most that one meter may have of a group's energy: 0.15 for the 15/15 rule.
    max_share: float | None = None

    def __post_init__(self) -> None:
        check_count("The fewest meters in a group", self.floor, 1)
        if self.max_share is not None and not 0 < self.max_share <= 1:
            raise InputError(
                f"One meter's largest share must be above 0 and at most 1, not {self.max_share}."
            )

    def allows(self, groups: Groups, index: int) -> bool:
        return bool(
            groups.meters[index] >= self.floor
            and groups.largest_kwh[index]
            <= (self.max_share or 1) * groups.total_kwh[index] * 1.000001
        )


@dataclass(frozen=True, eq=False)
class Protected:
    tree: Tree
    # What every further group must meet. None where nothing needs hiding.
    policy: Privacy | None
    # The data is personal, and even all of its meters together do not meet the policy.
    customer_data: bool = False
    # How many splits the tree lost at its present size.
    folded: int = 0

    def allows_band(self, node: Node) -> bool:
        return self.policy is None or node.meters >= max(FEWEST_FOR_A_BAND, self.policy.floor)


def protect(
    tree: Tree,
    privacy: Privacy,
    data: TreeData | None = None,
    runner: Runner | None = None,
    with_curves: bool = True,
) -> Protected:
    """The tree without the splits that fail, in any of its nested sizes.

    Rules alone show no load, so without curves a tree keeps the segments of one meter that its
    own `min_meters` allowed.
    """
    known = data.schema if data else tree.schema
    if not (tree.schema.personal or known.personal):
        return Protected(_without_ids(tree, set(), tree.settings.rows), None)
    own_floor = tree.settings.min_meters or 1
    policy = replace(privacy, floor=max(privacy.floor, own_floor, 1 + with_curves))
    groups = None
    if data and (policy.max_share or policy.floor > own_floor):
        runner = runner or Runner()
        job = NodeGroups(tree.grown or tree, data.segmenter.weighing)
        groups = runner.run(job, runner.reachable(data.shards))
    elif policy.max_share:
        raise InputError("The cap on one meter's share can only be checked with the dataset.")

    def passes(node: Node) -> bool:
        return policy.allows(groups, node.id) if groups else node.meters >= policy.floor

    # Growth lowers `min_meters` to the size of a small dataset, so the tree's own says too little.
    customer_data = tree.root.meters < DEFAULT_MIN_METERS or not passes(tree.root)
    ids = {
        attribute.name
        for attribute in (
            *tree.schema.attributes,
            *known.attributes,
            tree.settings.target_attribute,
        )
        if _identifies(attribute, tree.root.meters)
    }
    if tree.settings.target in ids:
        raise InputError(f"The classes of {tree.settings.target!r} name single meters.")
    nodes = (tree.grown or tree).nodes

    def fails(fork: Node) -> bool:
        assert fork.split is not None
        children = map(nodes.__getitem__, fork.children)
        return fork.split.attribute in ids or not (customer_data or all(map(passes, children)))

    folded = _folded(tree, fails, not ids.isdisjoint(tree.attributes))
    safe = _without_ids(folded, ids, _safe_filter(tree.settings.rows, known, ids))
    lost = len(tree.order) - len(safe.order)
    return Protected(safe, None if customer_data else policy, customer_data, lost)


def _identifies(attribute: Attribute, n_meters: int) -> bool:
    if attribute.varies_by == "date":
        return False
    if attribute.left_out and (attribute.levels or not words.restates_load(attribute.name)):
        return True
    many = len(attribute.levels) >= max(FEWEST_LEVELS_OF_AN_ID, 0.8 * n_meters)
    is_named_so = words.meter_rank(attribute.name) == 0 and len(attribute.levels) >= n_meters
    return is_named_so or (many and attribute.varies_by == "meter")


def _folded(tree: Tree, fails: Callable[[Node], bool], has_ids: bool) -> Tree:
    """A split goes as a whole, since parent minus sibling would reveal a hidden child."""
    grown = tree.grown or tree
    nodes, order = {ROOT: grown.root.as_leaf()}, list[int]()
    whole = True
    for position, fork in enumerate(map(grown.nodes.__getitem__, grown.order)):
        whole = whole and not fails(fork)
        if not whole and position >= len(tree.order):
            break
        if fork.id in nodes and not fails(fork):
            nodes |= {child: grown.nodes[child].as_leaf() for child in fork.children}
            nodes[fork.id] = fork
            order.append(fork.id)
    scores, sizes = grown.validation, len(order) + 1
    if scores is None or tuple(order[: len(tree.order)]) != tree.order:
        # The held-out scores are those of other trees.
        scores = None
    else:
        scores = Validation(
            scores.held_out,
            scores.fold_inertia[:, :sizes],
            scores.slot_inertia[:sizes],
            scores.confusion[:sizes],
            # The folds' own trees may have made the very splits that fail.
            scores.chains if whole and not has_ids else (),
        )
    folded = replace(grown, nodes=nodes, order=tuple(order), validation=scores)
    return folded.resized(len(tree.leaves))


def _safe_filter(rows: RowFilter, schema: Schema, ids: set[str]) -> RowFilter:
    """Levels stay only where their attribute is known not to be an id."""
    harmless = {attribute.name for attribute in schema.attributes} - ids
    levels = {name: kept for name, kept in rows.levels.items() if name in harmless}
    return replace(
        rows, levels=levels, meters_withheld=rows.meters_withheld or levels != rows.levels
    )


def _without_ids(tree: Tree, ids: set[str], rows: RowFilter) -> Tree:
    if rows.meters or rows.excluded_meters:
        rows = replace(rows, meters=(), excluded_meters=(), meters_withheld=True)
    attributes = tuple(item for item in tree.schema.attributes if item.name not in ids)
    return replace(
        tree,
        schema=replace(tree.schema, attributes=attributes),
        settings=replace(tree.settings, rows=rows),
        grown=tree.grown and _without_ids(tree.grown, ids, rows),
    )
