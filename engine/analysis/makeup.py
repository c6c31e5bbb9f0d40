"""Who is in each segment: the supplied attributes that are most over-represented in it."""

from dataclasses import dataclass

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.compare import comparable_attributes
from engine.analysis.privacy.identifiers import id_attributes
from engine.analysis.segmented import Segmenter, TreeData, ratio, split_on
from engine.backends.base import MergingPass
from engine.dataset import Attribute, ShardSource
from engine.dataset.bands import banded, parse_bands
from engine.growth.compute import Runner
from engine.growth.rows.sample import HashSample
from engine.growth.rows.thresholds import candidate_thresholds
from engine.jit import Array
from engine.tree.routing import NO_NODE

TRAITS_A_SEGMENT = 3
# A trait is listed if its count is this many standard errors above what chance would give, and
# its share is this many times that of all meters.
LEAST_ERRORS, LEAST_LIFT = 2.5, 1.1
SAMPLED_METERS = 16_384


class Trait(TypedDict):
    node: int
    attribute: str
    level: str
    # The segment's meters with this level, and those for which the attribute is known.
    meters: int
    known: int
    # The level's share among all of the tree's meters for which the attribute is known.
    overall: float


@dataclass(frozen=True, eq=False)
class NumberSamplePass(MergingPass):
    segmenter: Segmenter
    numbers: list[Attribute]
    stage = "Cutting numbers into thirds"

    def start(self) -> HashSample:
        return HashSample(SAMPLED_METERS)

    def add(self, sample: HashSample, source: ShardSource) -> None:
        shard, weighted, _ = self.segmenter.route(source)
        columns = [shard.column(each) for each in self.numbers]
        sample.add(shard.meter_keys(), np.ones(shard.n_rows), columns, weighted.kept)


@dataclass(frozen=True, eq=False)
class LevelCountPass(MergingPass):
    segmenter: Segmenter
    attributes: list[Attribute]
    stage = "Counting who is in each segment"

    def start(self) -> tuple[Array, ...]:
        """For each attribute, the meters by segment and level."""
        n_leaves = len(self.segmenter.tree.leaves)
        return tuple(np.zeros((n_leaves, len(each.levels)), np.int64) for each in self.attributes)

    def add(self, counts: tuple[Array, ...], source: ShardSource) -> None:
        shard, _, leaves = self.segmenter.read(source)
        starts = shard.meter_starts()[:-1]
        leaves = np.maximum.reduceat(leaves, starts)
        for own, attribute in zip(counts, self.attributes, strict=True):
            codes = shard.column(attribute)[starts]
            known = (codes >= 0) & (leaves != NO_NODE)
            np.add.at(own, (leaves[known], codes[known]), 1)


def describing_attributes(data: TreeData) -> list[Attribute]:
    """Those of meters, without ids and without the class that the tree predicts."""
    unfit = {data.tree.settings.target, *id_attributes(data.schema, data.tree.root.meters)}
    return [each for each in comparable_attributes(data.schema) if each.name not in unfit]


def find_makeup(data: TreeData, runner: Runner, floor: int = 1) -> list[Trait]:
    """By segment, the strongest first. No count is below `floor`, nor leaves a rest that is."""
    tree, shards = data.tree, runner.reachable(data.shards)
    attributes = describing_attributes(data)
    if numbers := [each for each in attributes if each.kind == "numeric"]:
        values = runner.run(NumberSamplePass(data.segmenter, numbers), shards, 0.5).rows()[2]
        attributes = [each for each in attributes if each not in numbers]
        attributes += map(_in_thirds, numbers, values)
    counts = runner.run(LevelCountPass(data.segmenter, attributes), shards, 1)
    strengths = [_strengths(own, floor) for own in counts]
    traits: list[Trait] = []
    for row, leaf in enumerate(tree.leaves):
        in_rule = split_on(fork for fork, _ in tree.path(leaf.id))
        found = [
            (own[row].max(), at, int(own[row].argmax()))
            for at, own in enumerate(strengths)
            if own[row].any() and attributes[at].name not in in_rule
        ]
        traits += [
            Trait(
                node=leaf.id,
                attribute=attributes[at].name,
                level=attributes[at].levels[level],
                meters=int(counts[at][row, level]),
                known=int(counts[at][row].sum()),
                overall=float(counts[at][:, level].sum() / counts[at].sum()),
            )
            for _, at, level in sorted(found, reverse=True)[:TRAITS_A_SEGMENT]
        ]
    return traits


def _in_thirds(attribute: Attribute, values: Array) -> Attribute:
    edges = candidate_thresholds(values, np.ones(len(values)), 3, centred=True)
    return banded(attribute, parse_bands(attribute.name, [-np.inf, *edges, np.inf]))


def _strengths(counts: Array, floor: int) -> Array:
    """By segment and level: the standard errors above chance, or 0 where it is not to be shown."""

    def is_few(meters: Array) -> Array:
        return np.asarray((meters > 0) & (meters < floor))

    known, totals, everyone = counts.sum(axis=1, keepdims=True), counts.sum(axis=0), counts.sum()
    share = totals / max(1, everyone)
    variance = known * share * (1 - share) * (everyone - known) / max(1, everyone - 1)
    errors = np.nan_to_num(ratio(counts - known * share, np.sqrt(variance)))
    shown = (errors >= LEAST_ERRORS) & (counts >= LEAST_LIFT * known * share)
    shown &= ~(is_few(counts) | is_few(known - counts) | is_few(everyone - totals))
    shown &= ~is_few(totals - counts)
    # The overall share, less the counts on show, would give the meters in the other segments.
    shown &= ~is_few(totals - (counts * shown).sum(axis=0))
    return np.where(shown, errors, 0)
