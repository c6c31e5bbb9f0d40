"""Where a node's rows are read from: the dataset's shards, or scratch shards of just those rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.backends.base import MergingPass
from engine.growth.histogram.binned import BinnedFile, BinnedSource
from engine.growth.histogram.build import HistogramPass, Histograms
from engine.growth.histogram.node_rows import RowSelector, by_tree, fraction_finder


@dataclass(frozen=True, eq=False)
class Store:
    sources: Sequence[BinnedSource]
    n_rows: int
    # The dataset itself has no scratch folder.
    folder: str = ""


@dataclass(frozen=True)
class StoreShard:
    """One shard of a store, with the positions of the requests and partitions that it serves."""

    source: BinnedSource
    requests: tuple[int, ...]
    partitions: list[int]


@dataclass
class StoreResults:
    nodes: Histograms
    # For each partition, the shards written for it.
    written: tuple[list[BinnedFile], ...]


@dataclass(frozen=True, eq=False)
class StorePass(MergingPass):
    """Adds up histograms from each node's own store, and writes new stores in the same reading."""

    sums: HistogramPass
    # Each new store's folder, and the nodes whose rows go into it.
    partitions: list[tuple[str, list[RowSelector]]]

    @property
    def stage(self) -> str:
        return self.sums.stage

    def start(self) -> StoreResults:
        return StoreResults(self.sums.start(), tuple([] for _ in self.partitions))

    def add(self, gathered: StoreResults, reading: StoreShard) -> None:
        shard = reading.source.load()
        self.sums.add_requests(gathered.nodes, shard, reading.requests)
        layout = self.sums.layout
        fractions_of = fraction_finder(layout, shard)
        for index in reading.partitions:
            folder, selectors = self.partitions[index]
            wanted = np.zeros(len(shard.curves), bool)
            for tree in by_tree(layout, dict(enumerate(selectors))):
                nodes, rows = tree(shard)
                for start, end, _ in nodes.tolist():
                    wanted[rows[start:end]] = True
            for selector in selectors if layout.uncertain else ():
                wanted[fractions_of(selector).rows] = True
            if wanted.any():
                part = shard.select(np.flatnonzero(wanted))
                gathered.written[index].append(BinnedFile.write(folder, part, None))
