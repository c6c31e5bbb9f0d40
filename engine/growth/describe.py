"""Work out every node's figures from the rows, for a tree that was grown or edited."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.dataset import Attribute, Schema, Shard, ShardSource
from engine.growth.compute import Runner, curve_bytes
from engine.growth.moments import NO_NODE, WEIGHTS, add_moments, add_up, inertia_about, mean_of
from engine.growth.weighing import WeighedRows, Weighing
from engine.jit import Array
from engine.tree import Node
from engine.tree.fractions import is_fractional, portions
from engine.tree.model import ROOT
from engine.tree.routing import Fork, Router


@dataclass
class Tallies:
    """By node id. Counts of meters are made for every node, the rest for leaves."""

    explained: Array
    in_kw: Array
    curves: Array
    meters: Array
    steering_meters: Array
    energy_kwh: Array


@dataclass(frozen=True, eq=False)
class TallyPass:
    attributes: dict[str, Attribute]
    nodes: Mapping[int, Fork]
    weighing: Weighing
    centre: Array
    # Of the curves to show in kW beside what is explained; 0 for none.
    kw_points: int = 0
    stage = "Describing the segments"

    def start(self) -> Tallies:
        size = max(self.nodes) + 1
        explained, in_kw = (np.zeros((size, 3, n)) for n in (len(self.centre), self.kw_points))
        curves, meters, steering_meters = np.zeros((3, size), np.int64)
        return Tallies(explained, in_kw, curves, meters, steering_meters, np.zeros(size))

    def add(self, tallies: Tallies, source: ShardSource) -> None:
        shard = source.load()
        weighed = self.weighing.weigh(shard)
        all_steer = bool((weighed.steers == weighed.kept).all())
        meter_of_row = None if shard.meters is None else shard.meters.indices.to_numpy()
        leaf_of_row = np.full(shard.n_rows, NO_NODE, np.int32)
        router = Router(self.attributes, shard)
        for node, rows in router.rows_by_node(self.nodes, np.flatnonzero(weighed.kept)):
            n_meters = _count_meters(meter_of_row, rows)
            tallies.meters[node] += n_meters
            if not all_steer:
                n_meters = _count_meters(meter_of_row, rows[weighed.steers[rows]])
            tallies.steering_meters[node] += n_meters
            if not self.nodes[node].children:
                leaf_of_row[rows] = node
                tallies.curves[node] += len(rows)
                if shard.energy_kwh is not None:
                    tallies.energy_kwh[node] += np.nansum(shard.energy_kwh.take(rows))
        if not is_fractional(self.attributes):
            self._add_moments(tallies, shard, weighed, slice(None), leaf_of_row, weighed.weights)
            return
        weights = np.ones(shard.n_rows) if weighed.weights is None else weighed.weights
        for node, part in portions(router, self.nodes, np.flatnonzero(weighed.kept)):
            if not self.nodes[node].children:
                leaves = np.full(len(part.rows), node, np.int32)
                shares = part.fractions * weights.take(part.rows)
                self._add_moments(tallies, shard, weighed, part.rows, leaves, shares)

    def _add_moments(
        self,
        tallies: Tallies,
        shard: Shard,
        weighed: WeighedRows,
        rows: slice | Array,
        leaves: Array,
        weights: Array | None,
    ) -> None:
        if self.kw_points and shard.curves is not None:
            no_centre = np.zeros(self.kw_points)
            add_moments(tallies.in_kw, leaves, shard.curves[rows], weights, None, no_centre)
        leaves[~weighed.steers[rows]] = NO_NODE
        factors = None if weighed.factors is None else weighed.factors[rows]
        add_moments(tallies.explained, leaves, weighed.vectors[rows], weights, factors, self.centre)

    def merge(self, tallies: Tallies, other: Tallies) -> Tallies:
        for name, values in vars(tallies).items():
            values += getattr(other, name)
        return tallies


@dataclass(frozen=True, eq=False)
class Described:
    nodes: dict[int, Node]
    # By node id: the meters that count towards `min_meters`, which near-empty ones do not.
    steering_meters: Array


def describe(
    schema: Schema,
    shards: Sequence[ShardSource],
    weighing: Weighing,
    nodes: Mapping[int, Fork],
    order: Sequence[int],
    near: Array,
    runner: Runner,
) -> Described:
    """`order` lists the forks, parents first. Sums are taken about `near`, for precision."""
    attributes = {attribute.name: attribute for attribute in schema.attributes}
    # Shares of classes stay exactly 0 or 1 when taken about nothing.
    centre = np.nan_to_num(near) * (not weighing.settings.target)
    explains_kw = weighing.settings.scale == "none" and not weighing.settings.target
    job = TallyPass(attributes, nodes, weighing, centre, 0 if explains_kw else schema.points)
    tallies = runner.run(job, shards, 0.9, curve_bytes(schema, shards))
    for values in (tallies.explained, tallies.in_kw, tallies.curves, tallies.energy_kwh):
        add_up(values, nodes, order)

    def means(moments: Array) -> dict[int, Array]:
        found = {ROOT: mean_of(moments[ROOT])}
        for fork in order:
            for child in nodes[fork].children:
                mean = mean_of(moments[child])
                found[child] = np.where(np.isnan(mean), found[fork], mean)
        return found

    offsets = means(tallies.explained)
    in_kw = None if explains_kw else means(tallies.in_kw)
    described = {}
    for node_id, node in nodes.items():
        moments, offset = tallies.explained[node_id], offsets[node_id]
        gain = sum(
            np.nansum(tallies.explained[child, WEIGHTS] * (offsets[child] - offset) ** 2)
            for child in node.children
        )
        described[node_id] = Node(
            id=node_id,
            mean=centre + offset,
            weight=float(moments[WEIGHTS].max()),
            inertia=float(inertia_about(moments, offset).sum()),
            mean_kw=centre + offset if in_kw is None else in_kw[node_id],
            curves=int(tallies.curves[node_id]),
            meters=int(tallies.meters[node_id]),
            energy_kwh=float(tallies.energy_kwh[node_id]),
            split=node.split,
            children=node.children,
            gain=float(gain),
        )
    return Described(described, tallies.steering_meters)


def _count_meters(meter_of_row: Array | None, rows: Array) -> int:
    if meter_of_row is None or not len(rows):
        return len(rows)
    meters = meter_of_row.take(rows)
    return 1 + int(np.count_nonzero(meters[1:] != meters[:-1]))
