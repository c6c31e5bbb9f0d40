"""Fit bagged and boosted trees, and score them on the folds that a single tree is scored on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import log

import numpy as np

from engine.dataset import Schema, ShardSource, files
from engine.errors import InputError
from engine.growth.compute import Compute, Runner
from engine.growth.grower import grow
from engine.growth.histogram.binned import BinnedSource, keep
from engine.growth.histogram.fixed_point import FixedPoint
from engine.growth.histogram.node_rows import Resampled, RootRows, TrainingRows
from engine.growth.prepare import Sources, TrainingData, prepare
from engine.growth.scoring import ModelScore, PredictionPass
from engine.intrinsics import zeros
from engine.jit import Array, check_shape, frozen, kernel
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
BOOSTING = "Boosting"

# A tree's most leaves and greatest depth.
Size = tuple[int, int | None]
# What boosting multiplies the weights of right and of wrong rows by. None for curves.
Multipliers = tuple[float, float] | None


@dataclass(frozen=True)
class EnsembleSettings:
    kind: EnsembleKind
    n_trees: int = 50
    # Only boosting uses it. By default it is 0.2 for curves and 1 for classes.
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        check_count("The number of trees", self.n_trees, 1, MAX_TREES)
        if self.learning_rate is not None and not 0 < self.learning_rate <= 1:
            raise InputError("The learning rate must be over 0 and at most 1.")


@dataclass(frozen=True)
class HeldOutEnsemble:
    held_out: HeldOut
    score: ModelScore
    # Each attribute's share of the gain, averaged over the folds.
    importances: dict[str, float]


def fit_ensemble(
    schema: Schema,
    shards: Sequence[ShardSource],
    settings: TreeSettings,
    plan: EnsembleSettings,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Ensemble:
    if settings.uses_habits:
        raise InputError("Only a single tree can be grown on habits.")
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
    settings, kw = data.weighter.settings, data.weighter.typical_kw
    size = settings.leaves or MAX_LEAVES, settings.depth
    if settings.leaves is None and settings.depth is None:
        size = (BAGGED_LEAVES, None) if plan.kind == "bagging" else (MAX_LEAVES, BOOSTED_DEPTH)
    if plan.kind == "bagging" and data.layout.min_meters > 1:
        # Counting rows is never enough here, since a row that is drawn twice is one meter.
        data = replace(data, layout=replace(data.layout, sketch_size=data.layout.min_meters))
    with data.runner.step(0.01):
        stumps = grow(data, selectors, 1, None)
    ensembles = []
    for index, (rows, stump) in enumerate(zip(selectors, stumps, strict=True)):
        baseline = stump.nodes[ROOT].mean
        with data.runner.step(0.95 / (len(stumps) - index)):
            if not stump.nodes[ROOT].weight:
                members = [EnsembleMember(stump.nodes)]
            elif plan.kind == "bagging":
                draws = [Resampled(rows, settings.seed, draw) for draw in range(plan.n_trees)]
                trees = [tree for tree in grow(data, draws, *size) if tree.nodes[ROOT].weight]
                members = [EnsembleMember(tree.nodes) for tree in trees or [stump]]
            else:
                members = _boost(data, rows, baseline, plan, size)
        ensembles.append(Ensemble(plan.kind, data.schema, settings, tuple(members), baseline, kw))
    return ensembles


def _boost(
    data: TrainingData, rows: RootRows, baseline: Array, plan: EnsembleSettings, size: Size
) -> list[EnsembleMember]:
    """Each tree grows on the residual curves of those before, or on reweighted classes (SAMME)."""
    n_classes, runner = len(data.weighter.settings.classes), data.runner
    rate = plan.learning_rate or (1 if n_classes else CURVE_LEARNING_RATE)
    members: list[EnsembleMember] = []
    latest, multipliers = EnsembleMember({ROOT: BareNode(baseline)}), None
    folder: str | None = None
    while len(members) < plan.n_trees:
        if members or not n_classes:
            previous, folder = folder, None if data.in_memory else runner.new_folder()
            data = _after(latest, data, multipliers, folder)
            if previous:
                files.remove_folder(previous)
        with runner.step(1 / (plan.n_trees - len(members))):
            (grown,) = grow(data, [rows], *size)
        latest = EnsembleMember(grown.nodes, rate)
        if n_classes:
            weigh = partial(_weigh_errors, data.schema, latest, rows)
            total, wrong = np.sum(runner.map(BOOSTING, weigh, data.sources, 0), axis=0)
            # The error is rounded, so that the sharding leaves no trace in the next tree's weights.
            error = float(f"{wrong / total:.9g}")
            if not 0 < error < 1 - 1 / n_classes:
                # A perfect tree needs no others, and one no better than chance helps none.
                return members if error and members else [EnsembleMember(grown.nodes)]
            odds = ((1 - error) / error * (n_classes - 1)) ** rate
            # The total weight stays as it is, so that it neither overflows nor vanishes.
            right = 1 / (1 - error + error * odds)
            latest, multipliers = EnsembleMember(grown.nodes, log(odds)), (right, right * odds)
        members.append(latest)
    return members


def _after(
    member: EnsembleMember, data: TrainingData, multipliers: Multipliers, folder: str | None
) -> TrainingData:
    """The data that the next tree grows on, with fixed-point steps that suit its new range."""
    update = partial(_update, data.schema, member, multipliers, folder)
    binned, peaks = zip(*data.runner.map(BOOSTING, update, data.sources, 0), strict=True)
    reach, by_class = np.full(data.layout.points, max(peaks)), multipliers is not None
    if by_class:
        scan = replace(data.scan, max_weight=max(peaks))
    else:
        scan = replace(data.scan, lowest=-reach, highest=reach)
    units = FixedPoint.of(scan, by_class or data.layout.weighted, by_class)
    return replace(data, layout=replace(data.layout, fixed_point=units), binned=binned)


def _update(
    schema: Schema,
    member: EnsembleMember,
    multipliers: Multipliers,
    folder: str | None,
    sources: Sources,
) -> tuple[BinnedSource, float]:
    """One shard with new weights or residuals, and the largest of those."""
    binned, predicted = sources[1].load(), member.predict(Router(schema.by_name, sources[0].load()))
    if multipliers:
        classes, weights = binned.explained(np.arange(len(predicted)))
        weights *= np.take(multipliers, predicted.argmax(axis=1) != classes.argmax(axis=1))
        heaviest = weights[binned.in_training].max(initial=0)
        return keep(replace(binned, weights=frozen(weights)), folder), float(heaviest)
    check_shape("curves", binned.curves, *predicted.shape)
    residuals = np.empty(predicted.shape, np.float32)
    rows = binned.curves, binned.factors, frozen(binned.in_training)
    largest = _subtract(*rows, predicted, float(member.weight), residuals)
    binned = replace(binned, curves=frozen(residuals), factors=binned.factors[:0])
    return keep(binned, folder), float(largest.max())


@kernel
def _subtract(
    curves: Array,
    factors: Array,
    in_training: Array,
    predicted: Array,
    rate: float,
    residuals: Array,
) -> Array:
    """Fill in the scaled curves' residuals. Returns each slot's largest among the training rows."""
    largest = zeros(curves.shape[1], np.float32)
    for row in range(len(curves)):
        factor = np.float64(factors[row]) if len(factors) else 1.0
        for slot in range(curves.shape[1]):
            residuals[row, slot] = curves[row, slot] * factor - rate * predicted[row, slot]
        for slot in range(curves.shape[1] if in_training[row] else 0):
            size = abs(residuals[row, slot])
            # A gap is NaN, which fails the comparison.
            largest[slot] = size if size > largest[slot] else largest[slot]
    return largest


def _weigh_errors(
    schema: Schema, member: EnsembleMember, training: RootRows, sources: Sources
) -> tuple[float, float]:
    """The weight of one shard's training rows, and of those whose class the tree gets wrong."""
    binned, predicted = sources[1].load(), member.predict(Router(schema.by_name, sources[0].load()))
    rows = training.rows(binned)
    truth, weights = binned.explained(rows)
    return weights.sum(), weights[predicted[rows].argmax(axis=1) != truth.argmax(axis=1)].sum()
