"""How well a tree or an ensemble predicts some rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.backends.base import MergingPass
from engine.dataset import ShardSource
from engine.dataset.columns import MISSING
from engine.growth.compute import Runner
from engine.growth.rows.folds import Folds, is_scored
from engine.growth.rows.weights import RowWeighter, class_codes, refuse_infinite
from engine.tree import RowFilter
from engine.tree.ensemble import Ensemble

ROWS_AT_ONCE = 16_384


@dataclass
class ModelScore:
    # The inertia about the predictions, and about the training mean.
    inertia_left: float = 0.0
    inertia: float = 0.0
    # The weight of all rows, and of those whose class was predicted.
    weight: float = 0.0
    weight_right: float = 0.0

    @property
    def explained(self) -> float:
        return float(1 - self.inertia_left / self.inertia) if self.inertia > 0 else 0.0

    @property
    def accuracy(self) -> float:
        return float(self.weight_right / self.weight) if self.weight > 0 else 0.0


@dataclass(frozen=True, eq=False)
class PredictionPass(MergingPass):
    # One model for all rows, or one for each fold's held-out rows.
    models: Sequence[Ensemble]
    weighter: RowWeighter
    folds: Folds | None = None
    stage = "Scoring the predictions"

    def start(self) -> ModelScore:
        return ModelScore()

    def add(self, score: ModelScore, source: ShardSource) -> None:
        shard = source.load()
        weighted = self.weighter.weigh(shard)
        folds = None if self.folds is None else self.folds.of_rows(shard)
        known = weighted.in_training
        if self.weighter.settings.predicts_classes:
            # A class that training never met is always predicted wrongly, and must count.
            known = weighted.kept & (class_codes(self.weighter.settings, shard) != MISSING)
        for fold, model in enumerate(self.models):
            wanted = known if folds is None else known & is_scored(folds, fold)
            all_rows = np.flatnonzero(wanted)
            for rows in np.array_split(all_rows, 1 + len(all_rows) // ROWS_AT_ONCE):
                truth = weighted.vectors[rows].astype(np.float64)
                refuse_infinite(truth)
                if weighted.factors is not None:
                    truth *= weighted.factors[rows, None]
                weights = weighted.all_fit_weights[rows]
                predicted = model.predict(replace(shard, curves=None).select(rows))
                score.inertia_left += weights @ np.nansum((truth - predicted) ** 2, axis=1)
                score.inertia += weights @ np.nansum((truth - model.baseline) ** 2, axis=1)
                score.weight += weights.sum()
                score.weight_right += weights @ (
                    truth[np.arange(len(rows)), predicted.argmax(axis=1)] == 1
                )


def score_rows(model: Ensemble, shards: Sequence[ShardSource], runner: Runner) -> ModelScore:
    """Score a model on all of these rows, ignoring the filter that it was fitted with."""
    weighter = RowWeighter(replace(model.settings, rows=RowFilter()), model.typical_kw)
    return runner.run(PredictionPass([model], weighter), runner.reachable(shards))
