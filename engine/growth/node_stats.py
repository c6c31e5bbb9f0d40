"""Work out every node's figures from the rows, for a tree that was grown or edited."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.backends.base import MergingPass
from engine.dataset import Attribute, Schema, ShardSource
from engine.growth.compute import Runner, curve_bytes
from engine.growth.held_values import asked_about, count_values, empty_counts, held_values
from engine.growth.rows.weights import RowWeighter
from engine.intrinsics import ROWS_AHEAD, prefetch_row, zeros
from engine.jit import Array, check_indices, check_shape, frozen, kernel, or_empty
from engine.tree import Node
from engine.tree.model import ROOT
from engine.tree.routing import NO_NODE, RoutableNode, Router, Routes, below
from engine.tree.uncertain_routing import fractions_by_node, is_fractional

# The rows of a node's (3, points) moments.
WEIGHTS, SUMS, SQUARES = range(3)


def add_moments(
    moments: Array,
    node_of_row: Array,
    curves: Array,
    weights: Array | None,
    factors: Array | None,
    centre: Array,
) -> None:
    """Add each row, times its factor and less the centre, to its node's moments."""
    check_shape("curves", curves, len(node_of_row), len(centre))
    check_shape("moments", moments, len(moments), 3, len(centre))
    check_indices("nodes", node_of_row, len(moments), NO_NODE)
    weights, factors = or_empty(weights, np.float64), or_empty(factors, np.float32)
    check_shape("weights", weights, len(weights) and len(curves))
    check_shape("scale factors", factors, len(factors) and len(curves))
    _add_moments(moments, node_of_row, frozen(curves), weights, factors, centre)


def add_up(values: Array, nodes: Mapping[int, RoutableNode], order: Iterable[int]) -> None:
    """Give each fork the total of its children. `values` is indexed by node id."""
    for fork in reversed(list(order)):
        values[fork] = values[list(nodes[fork].children)].sum(axis=0)


def mean_of(moments: Array) -> Array:
    """The mean less the centre, with NaN in slots that have no weight."""
    empty = np.full(moments.shape[1], np.nan)
    mean: Array = np.divide(moments[SUMS], moments[WEIGHTS], out=empty, where=moments[WEIGHTS] > 0)
    return mean


def inertia_about(moments: Array, mean: Array) -> Array:
    """The inertia of each slot about a mean (less the centre). It is 0 where the mean is NaN."""
    inertia = moments[SQUARES] - 2 * mean * moments[SUMS] + mean * mean * moments[WEIGHTS]
    return np.fmax(inertia, 0.0)  # type: ignore[no-any-return]


@kernel
def _add_moments(
    moments: Array, node_of_row: Array, curves: Array, weights: Array, factors: Array, centre: Array
) -> None:
    # Complete curves weigh the same in every slot, so one number a node will do for them.
    complete = zeros(len(moments), np.float64)
    for row in range(len(curves)):
        if node_of_row[row] == NO_NODE:
            continue
        node = np.uint64(node_of_row[row])
        prefetch_row(curves, min(row + ROWS_AHEAD, len(curves) - 1))
        weight = weights[row] if len(weights) else 1.0
        factor = np.float64(factors[row]) if len(factors) else 1.0
        has_gap = False
        for slot in range(curves.shape[1]):
            value = curves[row, slot] * factor - centre[slot]
            has_gap |= value != value
            value = value if value == value else 0.0
            moments[node, SUMS, slot] += weight * value
            moments[node, SQUARES, slot] += weight * value * value
        if not has_gap:
            complete[node] += weight
            continue
        for slot in range(curves.shape[1]):
            moments[node, WEIGHTS, slot] += 0.0 if np.isnan(curves[row, slot]) else weight
    for index in range(len(moments)):
        for slot in range(curves.shape[1]):
            moments[index, WEIGHTS, slot] += complete[index]


@dataclass
class NodeTotals:
    """Arrays by node id. A pass counts meters for every node, and the rest only for leaves."""

    explained: Array
    in_kw: Array
    curves: Array
    meters: Array
    counted_meters: Array
    # These two are counted only in a class tree.
    classed_rows: Array
    classed_meters: Array
    energy_kwh: Array
    # How often each value occurs, by attribute.
    values: dict[str, Array]


@dataclass(frozen=True, eq=False)
class NodeTotalsPass(MergingPass):
    attributes: dict[str, Attribute]
    nodes: Mapping[int, RoutableNode]
    weighter: RowWeighter
    centre: Array
    # The points of the curves to show in kW beside what is explained, or 0 for none.
    kw_points: int = 0
    # Only the rows that reach this node count.
    top: int = ROOT
    # The attributes whose values are to be counted.
    tallied: tuple[str, ...] = ()
    stage = "Describing the segments"

    @cached_property
    def _routes(self) -> Routes:
        return Routes(self.attributes, self.nodes, self.top)

    def start(self) -> NodeTotals:
        size = max(self.nodes) + 1
        explained, in_kw = (np.zeros((size, 3, n)) for n in (len(self.centre), self.kw_points))
        curves, meters, counted, rows, classed = np.zeros((5, size), np.int64)
        values = {name: empty_counts(self.attributes[name], size) for name in self.tallied}
        return NodeTotals(
            explained, in_kw, curves, meters, counted, rows, classed, np.zeros(size), values
        )

    def add(self, totals: NodeTotals, source: ShardSource) -> None:
        shard = source.load()
        weighted = self.weighter.weigh(shard)
        router, size = Router(self.attributes, shard), len(totals.curves)
        leaf_of_row = router.leaf_of_rows(self._routes, np.flatnonzero(weighted.kept))
        # Ids are shifted by 1, so that the rows of no node have a place too.
        places = np.add(leaf_of_row, 1, dtype=np.intp)
        totals.curves += np.bincount(places, minlength=size + 1)[1:]
        if shard.energy_kwh is not None:
            totals.energy_kwh += np.bincount(places, np.nan_to_num(shard.energy_kwh), size + 1)[1:]
        for name, counts in totals.values.items():
            count_values(counts, router, name, leaf_of_row)
        starts, parents = shard.meter_starts(), self._routes.parents
        meters = _count_meters(starts, leaf_of_row, parents)
        totals.meters += meters
        if self.weighter.settings.predicts_classes:
            classed = np.where(weighted.in_training, leaf_of_row, NO_NODE)
            totals.classed_rows += np.bincount(classed + 1, minlength=size + 1)[1:]
            totals.classed_meters += _count_meters(starts, classed, parents)
        has_floor = (self.weighter.settings.min_meters or 1) > 1
        counted = self.weighter.counted(shard, weighted) if has_floor else weighted.in_training
        if (counted != weighted.kept).any():
            meters = _count_meters(starts, np.where(counted, leaf_of_row, NO_NODE), parents)
        totals.counted_meters += meters

        def add(rows: slice | Array, leaves: Array, weights: Array | None) -> None:
            if self.kw_points and shard.curves is not None:
                no_centre = np.zeros(self.kw_points)
                add_moments(totals.in_kw, leaves, shard.curves[rows], weights, None, no_centre)
            leaves[~weighted.in_training[rows]] = NO_NODE
            factors = None if weighted.factors is None else weighted.factors[rows]
            vectors = weighted.vectors[rows]
            if weighted.sizes is not None:
                weights = weighted.sizes[rows] * (1 if weights is None else weights)
            add_moments(totals.explained, leaves, vectors, weights, factors, self.centre)

        if not is_fractional(self.attributes):
            add(slice(None), leaf_of_row, weighted.weights)
            return
        weights = weighted.all_weights
        for node, part in fractions_by_node(router, self.nodes, np.flatnonzero(weighted.kept)):
            if node in self._routes.leaves:
                leaves = np.full(len(part.rows), node, np.int32)
                add(part.rows, leaves, part.fractions * weights.take(part.rows))


@dataclass(frozen=True, eq=False)
class DescribedNodes:
    nodes: dict[int, Node]
    # By node id: the meters that count towards `min_meters`, which near-empty ones do not.
    counted_meters: Array


def describe(
    schema: Schema,
    shards: Sequence[ShardSource],
    weighter: RowWeighter,
    nodes: Mapping[int, RoutableNode],
    near: Array,
    runner: Runner,
    top: int = ROOT,
) -> DescribedNodes:
    """Measure the nodes from `top` down. Sums are taken about the curve `near`, for precision."""
    # Without a centre, the shares of a pure node's classes stay exactly 0 and 1.
    centre = np.nan_to_num(near) * (not weighter.settings.predicts_classes)
    explains_kw = weighter.settings.scale == "none" and not weighter.settings.predicts_classes
    wanted = below(nodes, top)
    order = [node for node in wanted if nodes[node].children]
    kw_points = 0 if explains_kw else schema.points
    routes = Routes(schema.by_name, nodes, top)
    tallied = tuple(routes.columns)
    job = NodeTotalsPass(schema.by_name, nodes, weighter, centre, kw_points, top, tallied)
    totals = runner.run(job, shards, 0.9, curve_bytes(schema, shards))
    by_leaf = totals.explained, totals.in_kw, totals.curves, totals.classed_rows, totals.energy_kwh
    for values in (*by_leaf, *totals.values.values()):
        add_up(values, nodes, order)

    def means(moments: Array) -> dict[int, Array]:
        found = {top: mean_of(moments[top])}
        for fork in order:
            for child in nodes[fork].children:
                mean = mean_of(moments[child])
                found[child] = np.where(np.isnan(mean), found[fork], mean)
        return found

    offsets = means(totals.explained)
    in_kw = None if explains_kw else means(totals.in_kw)
    described, has_classes = {}, weighter.settings.predicts_classes
    for node_id in sorted(wanted):
        node, moments, offset = nodes[node_id], totals.explained[node_id], offsets[node_id]
        gain = sum(
            np.nansum(totals.explained[child, WEIGHTS] * (offsets[child] - offset) ** 2)
            for child in node.children
        )
        n_rows = int(totals.curves[node_id])
        described[node_id] = Node(
            id=node_id,
            mean=centre + offset,
            weight=float(moments[WEIGHTS].max()),
            inertia=float(inertia_about(moments, offset).sum()),
            mean_kw=centre + offset if in_kw is None else in_kw[node_id],
            curves=n_rows,
            meters=int(totals.meters[node_id]),
            energy_kwh=float(totals.energy_kwh[node_id]),
            split=node.split,
            children=node.children,
            gain=float(gain),
            classed_rows=int(totals.classed_rows[node_id]) if has_classes else None,
            classed_meters=int(totals.classed_meters[node_id]) if has_classes else None,
            held={
                name: held_values(schema.by_name[name], totals.values[name][node_id], n_rows)
                for name in sorted(asked_about(nodes, routes, node_id))
            },
        )
    return DescribedNodes(described, totals.counted_meters)


@kernel
def _count_meters(meter_starts: Array, leaf_of_row: Array, parents: Array) -> Array:
    """Count each node's meters. A row climbs from its leaf to a node that has seen its meter."""
    counts, latest = zeros(len(parents), np.int64), zeros(len(parents), np.int64)
    for meter in range(1, len(meter_starts)):
        for row in range(meter_starts[meter - 1], meter_starts[meter]):
            node = np.int64(leaf_of_row[row])
            while node != NO_NODE and latest[node] != meter:
                counts[node] += 1
                latest[node] = meter
                node = parents[node]
    return counts
