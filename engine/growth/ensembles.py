"""Fit bagged and boosted trees, and score them on the folds that a single tree is scored on."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import log

import numpy as np

from engine.backends.base import MergingPass, merged_by
from engine.dataset import Attribute, Schema, ShardSource, files
from engine.errors import InputError
from engine.growth.compute import Compute, Runner
from engine.growth.grower import grow
from engine.growth.histogram.binned import BinnedShard, BinnedSource, keep
from engine.growth.histogram.layout import FixedPoint
from engine.growth.histogram.node_rows import Resampled, RootRows, TrainingRows
from engine.growth.prepare import TrainingData, prepare
from engine.growth.scoring import PredictionPass, Score
from engine.jit import Array, frozen
from engine.progress import Progress, silent
from engine.settings import MAX_LEAVES, check_count
from engine.tree import TreeSettings
from engine.tree.ensemble import Ensemble, EnsembleKind, EnsembleMember
from engine.tree.model import ROOT, BareNode, HeldOut
from engine.tree.routing import Router

MAX_TREES = 1000
# The members' size where the settings give none.
BAGGED_LEAVES = 128
BOOSTED_DEPTH = 3
CURVE_LEARNING_RATE = 0.2


@dataclass(frozen=True)
class EnsembleSettings:
    kind: EnsembleKind
    n_trees: int = 50
    # For boosting. None is 0.2 for curves and 1 for classes.
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        check_count("The number of trees", self.n_trees, 1, MAX_TREES)
        if self.learning_rate is not None and not 0 < self.learning_rate <= 1:
            raise InputError("The learning rate must be over 0 and at most 1.")


@dataclass(frozen=True)
class HeldOutEnsemble:
    held_out: HeldOut
    score: Score
    # The mean over the folds' ensembles.
    importances: dict[str, float]


def fit_ensemble(
    schema: Schema,
    shards: Sequence[ShardSource],
    settings: TreeSettings,
    plan: EnsembleSettings,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Ensemble:
    with Runner(compute, progress) as runner:
        data = prepare(schema, shards, replace(settings.asked(), folds=0), runner)
        return _grow(data, [TrainingRows()], plan)[0]


def validate_ensemble(data: TrainingData, plan: EnsembleSettings) -> HeldOutEnsemble:
    if data.folds is None:
        raise InputError("Nothing can be held out, so an ensemble cannot be scored.")
    models = _grow(data, [TrainingRows(fold) for fold in range(data.folds.count)], plan)
    score = data.runner.run(PredictionPass(models, data.weighter, data.folds), data.shards, 0.5)
    shares = [model.importances() for model in models]
    importances = {name: float(np.mean([each[name] for each in shares])) for name in shares[0]}
    return HeldOutEnsemble(data.folds.held_out, score, importances)


def _grow(
    data: TrainingData, selectors: Sequence[RootRows], plan: EnsembleSettings
) -> list[Ensemble]:
    settings, n_trees = data.weighter.settings, plan.n_trees
    size = settings.leaves or MAX_LEAVES, settings.depth
    if settings.leaves is None and settings.depth is None:
        size = (BAGGED_LEAVES, None) if plan.kind == "bagging" else (MAX_LEAVES, BOOSTED_DEPTH)
    with data.runner.step(0.01):
        stumps = grow(data, selectors, 1, None)
    ensembles = []
    for index, (rows, stump) in enumerate(zip(selectors, stumps, strict=True)):
        baseline = stump.nodes[ROOT].mean
        with data.runner.step(0.95 / (len(stumps) - index)):
            if not stump.nodes[ROOT].weight:
                members = [EnsembleMember(stump.nodes)]
            elif plan.kind == "bagging":
                draws = [Resampled(rows, settings.seed, draw) for draw in range(n_trees)]
                trees = [tree for tree in grow(data, draws, *size) if tree.nodes[ROOT].weight]
                members = [EnsembleMember(tree.nodes) for tree in trees or [stump]]
            else:
                rate = plan.learning_rate or (
                    1 if settings.predicts_classes else CURVE_LEARNING_RATE
                )
                members = boost(data, rows, baseline, n_trees, rate, size)
        typical_kw = data.weighter.typical_kw
        ensembles.append(
            Ensemble(plan.kind, data.schema, settings, tuple(members), baseline, typical_kw)
        )
    return ensembles


Sources = tuple[int, ShardSource, BinnedSource]


@dataclass(frozen=True, eq=False)
class MissPass(MergingPass):
    """The weight of the training rows, and of those that the tree gets wrong."""

    attributes: dict[str, Attribute]
    member: EnsembleMember
    rows: RootRows
    stage = "Boosting"

    def start(self) -> Array:
        return np.zeros(2)

    def add(self, weights: Array, sources: Sources) -> None:
        binned = sources[2].load()
        rows = self.rows.rows(binned)
        wrong = _is_wrong(self.member.predict(Router(self.attributes, sources[1].load())), binned)
        row_weights = binned.explained(rows)[1]
        weights += row_weights.sum(), row_weights[wrong[rows]].sum()


@dataclass
class Updated:
    binned: dict[int, BinnedSource] = field(default_factory=dict)
    # The greatest weight for classes; the greatest residual, of either sign, for curves.
    greatest: float = field(default=0.0, metadata=merged_by(max))


@dataclass(frozen=True, eq=False)
class UpdatePass(MergingPass):
    """Make the binned shards that the next tree grows on."""

    attributes: dict[str, Attribute]
    member: EnsembleMember
    # For classes: what the weights of right and of wrong rows are multiplied by.
    multipliers: tuple[float, float] | None
    folder: str | None
    stage = "Boosting"

    def start(self) -> Updated:
        return Updated()

    def add(self, updated: Updated, sources: Sources) -> None:
        index, binned = sources[0], sources[2].load()
        predicted = self.member.predict(Router(self.attributes, sources[1].load()))
        vectors, weights = binned.explained(np.arange(len(predicted)))
        if self.multipliers:
            changed = weights * np.take(self.multipliers, _is_wrong(predicted, binned))
            binned = replace(binned, weights=frozen(changed))
        else:
            changed = (vectors - self.member.weight * predicted).astype(np.float32)
            binned = replace(binned, curves=frozen(changed), factors=binned.factors[:0])
        greatest = np.fmax.reduce(np.abs(changed[binned.in_training]), axis=None, initial=0)
        updated.greatest = max(updated.greatest, float(greatest))
        updated.binned[index] = keep(binned, self.folder)


def boost(
    data: TrainingData,
    rows: RootRows,
    baseline: Array,
    n_trees: int,
    learning_rate: float,
    size: tuple[int, int | None],
) -> list[EnsembleMember]:
    """`size` is each tree's most leaves and greatest depth."""
    booster = _Booster(data)
    n_classes = len(data.weighter.settings.classes)
    if not n_classes:
        booster.update(EnsembleMember({ROOT: BareNode(baseline)}), None)
    members: list[EnsembleMember] = []
    while len(members) < n_trees:
        with data.runner.step(1 / (n_trees - len(members))):
            (grown,) = grow(booster.data, [rows], *size)
        member, multipliers = EnsembleMember(grown.nodes, learning_rate), None
        if n_classes:
            error = booster.error(member, rows)
            if not 0 < error < 1 - 1 / n_classes:
                # A perfect tree needs no others, and one no better than chance helps none.
                return members if error and members else [EnsembleMember(grown.nodes)]
            odds = ((1 - error) / error * (n_classes - 1)) ** learning_rate
            # The total weight stays as it is, so that it neither overflows nor vanishes.
            right = 1 / (1 - error + error * odds)
            member, multipliers = EnsembleMember(grown.nodes, log(odds)), (right, right * odds)
        members.append(member)
        if len(members) < n_trees:
            booster.update(member, multipliers)
    return members


class _Booster:
    def __init__(self, data: TrainingData) -> None:
        self.data = data
        self._attributes = data.schema.by_name
        self._folder: str | None = None

    def error(self, member: EnsembleMember, rows: RootRows) -> float:
        job = MissPass(self._attributes, member, rows)
        total, wrong = self.data.runner.run(job, self._sources(), 0)
        # Rounded, so that the order of adding leaves no trace in the next tree's weights.
        return float(f"{wrong / total:.9g}")

    def update(self, member: EnsembleMember, multipliers: tuple[float, float] | None) -> None:
        data, previous = self.data, self._folder
        if not data.in_memory:
            self._folder = files.make_folder(f"{data.runner.scratch()}/{uuid.uuid4().hex}")
        job = UpdatePass(self._attributes, member, multipliers, self._folder)
        updated = data.runner.run(job, self._sources(), 0)
        if previous:
            files.remove_folder(previous)
        if multipliers:
            scan = replace(data.scan, max_weight=updated.greatest)
        else:
            reach = np.full(data.layout.points, updated.greatest)
            scan = replace(data.scan, lowest=-reach, highest=reach)
        weighted = bool(multipliers) or data.layout.weighted
        layout = replace(data.layout, fixed_point=FixedPoint.of(scan, weighted, bool(multipliers)))
        binned = [updated.binned[index] for index in range(len(data.shards))]
        self.data = replace(data, layout=layout, binned=binned)

    def _sources(self) -> list[Sources]:
        pairs = zip(self.data.shards, self.data.binned, strict=True)
        return [(index, *pair) for index, pair in enumerate(pairs)]


def _is_wrong(predicted: Array, binned: BinnedShard) -> Array:
    wrong: Array = predicted.argmax(axis=1) != binned.curves.argmax(axis=1)
    return wrong
