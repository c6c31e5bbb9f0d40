"""Fit bagged and boosted trees, and score them on the folds that a single tree is scored on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.dataset import Schema, ShardSource
from engine.errors import InputError
from engine.growth.boosting import boost
from engine.growth.compute import Compute, Runner
from engine.growth.grower import grow
from engine.growth.prepare import Prepared, prepare
from engine.growth.request import MAX_LEAVES, check_count
from engine.growth.resampling import Resampled
from engine.growth.rows_of_nodes import RowChoice, TrainingRows
from engine.growth.scoring import PredictionPass, Score
from engine.progress import Progress, silent
from engine.tree import TreeSettings
from engine.tree.ensemble import Ensemble, Kind, Member
from engine.tree.model import ROOT, HeldOut

MAX_TREES = 1000
# The members' size where the settings give none.
BAGGED_LEAVES = 128
BOOSTED_DEPTH = 3
CURVE_LEARNING_RATE = 0.2


@dataclass(frozen=True)
class Recipe:
    kind: Kind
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
    recipe: Recipe,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Ensemble:
    with Runner(compute, progress) as runner:
        data = prepare(schema, shards, replace(settings, folds=0), runner)
        return _grow(data, [TrainingRows()], recipe)[0]


def validate_ensemble(data: Prepared, recipe: Recipe) -> HeldOutEnsemble:
    if data.folds is None:
        raise InputError("Nothing can be held out, so an ensemble cannot be scored.")
    models = _grow(data, [TrainingRows(fold) for fold in range(data.folds.count)], recipe)
    score = data.runner.run(PredictionPass(models, data.weighing, data.folds), data.shards, 0.5)
    shares = [model.importances() for model in models]
    importances = {name: float(np.mean([each[name] for each in shares])) for name in shares[0]}
    return HeldOutEnsemble(data.folds.held_out, score, importances)


def _grow(data: Prepared, row_choices: Sequence[RowChoice], recipe: Recipe) -> list[Ensemble]:
    settings, n_trees = data.weighing.settings, recipe.n_trees
    size = settings.leaves or MAX_LEAVES, settings.depth
    if settings.leaves is None and settings.depth is None:
        size = (BAGGED_LEAVES, None) if recipe.kind == "bagging" else (MAX_LEAVES, BOOSTED_DEPTH)
    with data.runner.step(0.01):
        stumps = grow(data, row_choices, 1, None)
    ensembles = []
    for index, (rows, stump) in enumerate(zip(row_choices, stumps, strict=True)):
        baseline = stump.nodes[ROOT].mean
        with data.runner.step(0.95 / (len(stumps) - index)):
            if not stump.nodes[ROOT].weight:
                members = [Member(stump.nodes)]
            elif recipe.kind == "bagging":
                draws = [Resampled(rows, settings.seed, draw) for draw in range(n_trees)]
                trees = [tree for tree in grow(data, draws, *size) if tree.nodes[ROOT].weight]
                members = [Member(tree.nodes) for tree in trees or [stump]]
            else:
                rate = recipe.learning_rate or (1 if settings.classes else CURVE_LEARNING_RATE)
                members = boost(data, rows, baseline, n_trees, rate, size)
        typical_kw = data.weighing.typical_kw
        ensembles.append(
            Ensemble(recipe.kind, data.schema, settings, tuple(members), baseline, typical_kw)
        )
    return ensembles
