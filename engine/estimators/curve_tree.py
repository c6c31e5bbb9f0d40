"""The curve tree as an estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from engine.dataset import Shard
from engine.dataset.schema import CurveScale
from engine.estimators.rows import as_curves, as_rows
from engine.estimators.single import SingleTree
from engine.growth.compute import Schedule
from engine.jit import Array
from engine.tree import RowFilter, TreeSettings
from engine.tree.ensemble import Ensemble
from engine.tree.settings import Approach, TreeQuestion
from engine.tree.uncertain_routing import predict


class CurveTree(SingleTree):
    """A tree whose leaves are mean load curves. docs/python.md describes every parameter."""

    def __init__(
        self,
        max_leaves: int | None = None,
        max_depth: int | None = None,
        min_meters: int | None = None,
        cyclic: Mapping[Any, int] | None = None,
        scale: CurveScale = "none",
        backend: str = "local",
        memory: str | int | None = None,
        random_state: int | None = 0,
        *,
        near_empty_steer: bool = False,
        multiway: bool = False,
        bins: Mapping[Any, Any] | None = None,
        uncertain: Mapping[Any, Mapping[str, float | str]] | None = None,
        approach: Approach = "distribution",
        folds: int = 5,
        validate: bool = False,
        max_bins: int = 64,
        question: TreeQuestion = "days",
        use: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        rows: RowFilter | None = None,
        master: str | None = None,
        schedule: Schedule = "hybrid",
        scratch: str | Path | None = None,
    ) -> None:
        self.scale, self.near_empty_steer = scale, near_empty_steer
        self.keep_params(locals())

    def predict(self, X: Any) -> Array:
        """(rows, points): the mean curve of each row's segment, in kW."""
        tree = self._fitted()
        return np.vstack([predict(tree, shard.load(), in_kw=True) for shard in self.inputs(X)])

    def predict_shapes(self, X: Any) -> Array:
        """The same in the unit that the tree explains, which `scale` sets."""
        tree = self._fitted()
        return np.vstack([predict(tree, shard.load()) for shard in self.inputs(X)])

    def score(self, X: Any, Y: Any = None, sample_weight: Any = None, groups: Any = None) -> float:
        """1 - inertia about the segments' curves / inertia about the training mean."""
        model = Ensemble.of_one(self._fitted())
        return self.score_model(model, X, Y, sample_weight, groups).explained

    def _rows(
        self,
        table: pa.Table,
        Y: Any,
        weights: Any,
        groups: Any,
        dates: Any,
        fitted: TreeSettings | None = None,
    ) -> Shard:
        return as_rows(table, as_curves(Y), weights, groups, dates)

    def _own_settings(self, settings: TreeSettings, from_folder: bool) -> TreeSettings:
        return replace(settings, scale=self.scale, near_empty_steer=self.near_empty_steer)
