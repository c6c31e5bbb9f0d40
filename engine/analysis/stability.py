"""How often each split comes back when meters are resampled, and what would do nearly as well.

Each fork is judged on its own rows, with the splits above it held fixed, so edited trees are
judged like fitted ones.

A resample counts about a fifth of the meters six times, and the others once. The weights vary as
much as a bootstrap's do, but no meter drops out: that would break `min_meters`, and starve
categories of many levels. It is also cheap, since only the chosen fifth must be summed again.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.segmented import TreeData, split_on
from engine.backends.base import MergingPass
from engine.backends.cores import available_cores
from engine.dataset import Shard, ShardSource
from engine.dataset.habits import WINDOWS, without_like_windows
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.histogram.binned import BinnedShard, BinnedSource
from engine.growth.histogram.build import Histogram, HistogramPass, HistogramRequest, Histograms
from engine.growth.histogram.layout import ROWS, HistogramLayout
from engine.growth.histogram.node_rows import times_drawn
from engine.growth.prepare import FEW_METERS, prepare
from engine.growth.rows.scan import week_numbers
from engine.growth.splitting.search import SplitCandidate, SplitSearch
from engine.jit import Array
from engine.tree import Node, Tree
from engine.tree.routing import Router

ResampledUnit = Literal["meters", "weeks", "curves", "rows"]

RESAMPLES = 40
# A cut is about the same if, on average, this share of each child stays on its own side.
SAME_CUT = 0.9
# A rival reaches this share of the gain of the split's attribute, or wins this share of resamples.
NEARLY = 0.8
OFTEN = 0.1
# The share of the meters that a bootstrap draws exactly twice.
CHOSEN_SHARE = 0.184
EXTRA_TIMES = 5


class Rival(TypedDict):
    attribute: str
    # Its best gain, over the best of the split's own attribute. None if that has no gain.
    relative_gain: float | None
    wins: float


class SplitStability(TypedDict):
    node: int
    attribute: str
    # Shares of the resamples: the attribute is the best; and is cut in about the same place too.
    same_attribute: float
    same_cut: float
    rivals: list[Rival]


class Stability(TypedDict):
    resampled: ResampledUnit
    resamples: int
    # The splits come in the order in which they were made.
    splits: list[SplitStability]


@dataclass(frozen=True, eq=False)
class RepeatedRows:
    """A `RowSelector` of a node's rows, or only those of them that a resample repeats."""

    positions: Array
    chosen: Array | None = None

    def rows(self, shard: BinnedShard) -> Array:
        if self.chosen is None:
            return self.positions
        return self.positions.compress(self.chosen.take(self.positions))


@dataclass(frozen=True, eq=False)
class ResamplePass(MergingPass):
    """For each fork in turn: its sums, its children's, and those that each resample repeats.

    Rows are routed by their raw values, since a threshold set by hand need not be a bin's edge.
    """

    layout: HistogramLayout
    tree: Tree
    forks: list[Node]
    unit: ResampledUnit
    resamples: int
    stage = "Resampling"

    @cached_property
    def wanted(self) -> list[tuple[int, int | None]]:
        return [
            request
            for fork in self.forks
            for request in [
                *((node, None) for node in (fork.id, *fork.children)),
                *((fork.id, resample) for resample in range(self.resamples)),
            ]
        ]

    def start(self) -> Histograms:
        return self._summing([RepeatedRows(np.empty(0, int))] * len(self.wanted)).start()

    def add(self, sums: Histograms, sources: tuple[ShardSource, BinnedSource]) -> None:
        shard, binned = sources[0].load(), sources[1].load()
        router = Router(self.tree.attributes, shard)
        rows = dict(router.rows_by_node(self.tree.nodes, np.flatnonzero(binned.in_training)))
        units, unit_of_row = np.unique(self._units(shard, binned), return_inverse=True)
        seed = self.tree.settings.seed
        chosen = {
            resample: (times_drawn(units, seed, resample) == 2).take(unit_of_row)
            for resample in range(self.resamples)
        }
        places = [
            RepeatedRows(rows[node], None if resample is None else chosen[resample])
            for node, resample in self.wanted
        ]
        self._summing(places).add(sums, binned)

    def _summing(self, places: list[RepeatedRows]) -> HistogramPass:
        everything = range(len(self.layout.binnings))
        requests = list(map(HistogramRequest, places))
        return HistogramPass(self.layout, requests, everything, self.stage)

    def _units(self, shard: Shard, binned: BinnedShard) -> Array:
        if self.unit == "weeks" and shard.dates is not None:
            return week_numbers(shard.dates)
        return binned.meter_keys


def _contenders(tree: Tree) -> tuple[str, ...]:
    """A window of the day that is nearly one of the tree's own is the same split, and no rival."""
    return tuple(without_like_windows(tree.attributes, len(WINDOWS), split_on(tree.walk())))


def resampling_work(tree: Tree, resamples: int = RESAMPLES) -> int:
    """About how many values are added up, to judge whether someone can wait for it."""
    levels = sum(len(attribute.levels) for attribute in tree.attributes.values())
    rows_a_search = 2000 + 20 * levels
    rows = sum(int(CHOSEN_SHARE * tree.nodes[fork].curves) + rows_a_search for fork in tree.order)
    return rows * resamples * len(tree.root.mean) * len(_contenders(tree))


def find_stability(data: TreeData, runner: Runner, resamples: int = RESAMPLES) -> Stability:
    tree, schema = data.segmenter.tree, data.schema
    unit: ResampledUnit = "meters" if schema.has_meters else "curves" if schema.points else "rows"
    if schema.has_dates and (tree.root.meters < FEW_METERS or not schema.has_meters):
        unit = "weeks" if tree.settings.question == "days" else unit
    found = Stability(resampled=unit, resamples=resamples, splits=[])
    if not tree.order:
        return found
    settings = replace(tree.settings, folds=0, use=_contenders(tree), ignore=())
    prepared = prepare(schema, data.shards, settings, runner)
    layout, sources = prepared.layout, list(zip(prepared.shards, prepared.binned, strict=True))
    forks = [tree.nodes[fork] for fork in tree.order]
    fork_bytes = layout.node_bytes(range(len(layout.binnings))) * runner.compute.backend.workers
    fork_bytes *= 1 + max(len(fork.children) for fork in forks) + resamples
    if fork_bytes > runner.compute.memory:
        raise InputError(f"Resampling needs a memory budget of {-(-fork_bytes // 2**20)}MB.")
    # Small batches of forks take no longer than large ones, and they report progress more often.
    size = max(1, min(runner.compute.memory, 2**27) // fork_bytes)
    for first in range(0, len(forks), size):
        batch = forks[first : first + size]
        share = sum(fork.curves for fork in batch) / sum(fork.curves for fork in forks[first:])
        summed = runner.run(ResamplePass(layout, tree, batch, unit, resamples), sources, share)
        sums = iter(summed)
        own = [[next(sums) for _ in range(1 + len(fork.children) + resamples)] for fork in batch]
        with ThreadPoolExecutor(available_cores()) as pool:
            found["splits"] += pool.map(partial(_judge, layout), batch, own)
    return found


def _judge(layout: HistogramLayout, fork: Node, sums: list[Histogram]) -> SplitStability:
    assert fork.split is not None
    whole, children = sums[0], sums[1 : 1 + len(fork.children)]
    names = [binning.attribute.name for binning in layout.binnings]
    own = names.index(fork.split.attribute)
    rows_by_bin = [_rows_by_bin(layout, child, own) for child in children]
    resamples = (_resampled(layout, whole, repeated) for repeated in sums[1 + len(children) :])
    best = [SplitSearch(layout, resample, layout.min_meters).best() for resample in resamples]
    wins = Counter(choice.attribute for choice in best if choice)
    same_cuts = sum(
        _cuts_alike(choice, rows_by_bin) for choice in best if choice and choice.attribute == own
    )
    search = SplitSearch(layout, whole, layout.min_meters)
    merits = [choice.score if choice else 0.0 for choice in map(search.on, whole.attributes)]
    return {
        "node": fork.id,
        "attribute": names[own],
        "same_attribute": wins[own] / len(best),
        "same_cut": same_cuts / len(best),
        "rivals": [
            {
                "attribute": names[rival],
                "relative_gain": merits[rival] / merits[own] if merits[own] else None,
                "wins": wins[rival] / len(best),
            }
            for rival in sorted(whole.attributes, key=lambda rival: -merits[rival])
            if rival != own
            and (merits[rival] > NEARLY * merits[own] or wins[rival] >= OFTEN * len(best))
        ],
    }


def _resampled(layout: HistogramLayout, whole: Histogram, repeated: Histogram) -> Histogram:
    sums = whole.sums + EXTRA_TIMES * repeated.sums
    # A meter that is drawn several times must still count once towards `min_meters`.
    sums[:, layout.points + ROWS] = whole.sums[:, layout.points + ROWS]
    return replace(whole, sums=sums)


def _rows_by_bin(layout: HistogramLayout, node: Histogram, attribute: int) -> Array:
    first, end = layout.first_entries[attribute : attribute + 2]
    by_code = node.sums[first:end, layout.points + ROWS]
    rows: Array = by_code.reshape(layout.binnings[attribute].n_bins, -1).sum(axis=1)
    return rows


def _cuts_alike(choice: SplitCandidate, rows_by_bin: list[Array]) -> bool:
    sides = range(len(choice.rows))
    table = np.array([[rows[choice.sides == side].sum() for side in sides] for rows in rows_by_bin])
    table = table[table.any(axis=1)]
    kept_together = (table.max(axis=1) / table.sum(axis=1)).mean()
    return bool(kept_together >= SAME_CUT) and len(set(table.argmax(axis=1))) > 1
