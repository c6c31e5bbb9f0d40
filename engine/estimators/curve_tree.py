"""The curve tree as an estimator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from engine.dataset import Shard, ShardSource
from engine.errors import InputError
from engine.estimators.rows import ByRow, as_curves, as_rows, in_given_order
from engine.estimators.single import SingleTree
from engine.estimators.spark_predictions import spark_column
from engine.estimators.training import is_folder
from engine.jit import Array
from engine.settings import Approach, CurveScale
from engine.tree.profile_curves import check_seasons, profile_curves, terms_of
from engine.tree.uncertain_routing import predict


@dataclass(eq=False, repr=False)
class CurveTree(SingleTree):
    """A tree whose leaves are mean load curves. docs/python.md describes every parameter."""

    max_leaves: int | None = None
    max_depth: int | None = None
    min_meters: int | None = None
    cyclic: Mapping[Any, int] | None = None
    scale: CurveScale = "none"
    backend: str = "local"
    memory: str | int | None = None
    random_state: int | None = 0
    _: KW_ONLY
    near_empty_steer: bool = False
    multiway: bool = False
    bins: Mapping[Any, Any] | None = None
    uncertain: Mapping[Any, Mapping[str, float | str]] | None = None
    approach: Approach = "distribution"

    @spark_column("prediction")
    def predict(self, X: Any) -> Array:
        """(rows, points): the mean curve of each row's segment, in kW."""
        tree = self._fitted()
        return _stacked(lambda shard: predict(tree, shard, in_kw=True), self.inputs(X))

    @spark_column("prediction")
    def predict_shapes(self, X: Any) -> Array:
        """As `predict`, but in the unit that the tree explains, which `scale` sets."""
        tree = self._fitted()
        return _stacked(lambda shard: predict(tree, shard), self.inputs(X))

    def predict_profile(self, X: Any, dates: Any = None, groups: Any = None) -> Array:
        """(rows, points): the kW of the mean meter of each row's segment, on that row's day.

        `X` is a dataset's folder, or attributes with `dates`. `groups` tell whose days follow each
        other. Weather that `X` lacks is the normal for the time of year.
        """
        tree = self._fitted()
        terms = terms_of(tree)
        if is_folder(X, dates, groups):
            shards: Sequence[ShardSource] = self.inputs(X)
        else:
            shards = [in_given_order(self._table(X), None, ByRow(None, groups, dates))]

        def curves(shard: Shard) -> Array:
            if shard.dates is None:
                raise InputError("Profiles need the date of each row. Give `dates`.")
            check_seasons(terms, shard.dates)
            return profile_curves(tree, shard)

        return _stacked(curves, shards)

    def _rows(self, table: pa.Table, Y: Any, by_row: ByRow, target: str = "") -> Shard:
        return as_rows(table, as_curves(Y), by_row)


def _stacked(curves_of: Callable[[Shard], Array], shards: Sequence[ShardSource]) -> Array:
    """The result can take gigabytes, so it is filled shard by shard and never held twice."""
    first = curves_of(shards[0].load())
    if len(shards) == 1:
        return first
    ends = np.cumsum([shard.n_rows for shard in shards])
    curves = np.empty((ends[-1], first.shape[1]), first.dtype)
    curves[: ends[0]] = first
    for shard, end in zip(shards[1:], ends[1:], strict=True):
        curves[end - shard.n_rows : end] = curves_of(shard.load())
    return curves
