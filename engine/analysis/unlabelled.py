"""The likeliest class of each meter whose class is not known."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from typing_extensions import TypedDict

from engine.analysis.meters import LISTED_METERS
from engine.analysis.segmented import Segmenter, TreeData
from engine.backends.base import MergingPass, merged_by
from engine.dataset import ShardSource
from engine.dataset.columns import MISSING
from engine.growth.compute import Runner
from engine.growth.rows.weights import class_codes
from engine.jit import Array
from engine.tree.uncertain_routing import likeliest, predict


class Candidate(TypedDict):
    meter: str
    node: int
    # The probability of the class that was asked about.
    probability: float


class Unlabelled(TypedDict):
    # By class: the meters for which it is the likeliest.
    likeliest: list[int]
    meters: list[Candidate]


def _first(rows: list[Candidate], more: list[Candidate]) -> list[Candidate]:
    return sorted(rows + more, key=lambda row: (-row["probability"], row["meter"]))[:LISTED_METERS]


@dataclass
class UnlabelledFound:
    likeliest: Array
    rows: list[Candidate] = field(default_factory=list, metadata=merged_by(_first))


@dataclass(frozen=True, eq=False)
class CandidatePass(MergingPass):
    segmenter: Segmenter
    wanted: int
    stage = "Listing the meters without a class"

    def start(self) -> UnlabelledFound:
        return UnlabelledFound(np.zeros(len(self.segmenter.tree.settings.classes), np.int64))

    def add(self, found: UnlabelledFound, source: ShardSource) -> None:
        tree, (shard, weighted, _) = self.segmenter.tree, self.segmenter.route(source)
        rows = np.flatnonzero(weighted.kept & (class_codes(tree.settings, shard) == MISSING))
        if not len(rows):
            return
        meters = shard.select(rows[np.unique(shard.meter_numbers()[rows], return_index=True)[1]])
        assert meters.meters is not None
        mixes, ids = predict(tree, meters), meters.meters.cast(pa.string()).to_pylist()
        found.likeliest += np.bincount(mixes.argmax(axis=1), minlength=mixes.shape[1])
        cells = ids, likeliest(tree, meters).tolist(), mixes[:, self.wanted].round(6).tolist()
        listed = [Candidate(meter=m, node=n, probability=p) for m, n, p in zip(*cells, strict=True)]
        found.rows = _first(found.rows, listed)


def find_unlabelled(data: TreeData, wanted: str, runner: Runner) -> Unlabelled:
    """Those likeliest to be of the class `wanted` come first. The tree must keep meters whole."""
    settings = data.segmenter.tree.settings
    # A filter on the class chooses what is learnt, and would leave out every meter that has none.
    levels = {name: kept for name, kept in settings.rows.levels.items() if name != settings.target}
    tree = replace(data.tree, grown=None, settings=settings.changed({"levels": levels}))
    data = replace(data, tree=tree)
    job = CandidatePass(data.segmenter, settings.classes.index(wanted))
    found = runner.run(job, runner.reachable(data.shards), 1)
    return {"likeliest": found.likeliest.tolist(), "meters": found.rows}
