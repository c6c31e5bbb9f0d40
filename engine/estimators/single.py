"""What curve trees and class trees share as estimators."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from engine.backends import SparkBackend, open_backend
from engine.backends.threads import available_cores
from engine.dataset import Dataset, Schema, Shard, ShardSource
from engine.dataset.bands import parse_bands
from engine.dataset.schema import Uncertainty
from engine.errors import InputError
from engine.estimators.base import Estimator
from engine.estimators.notebook import tree_html
from engine.estimators.rows import cut_for_threads, describe_rows
from engine.estimators.tables import (
    as_table,
    column_name,
    has_names,
    is_spark_frame,
    periods_by_name,
)
from engine.growth import Compute, fit_tree
from engine.growth.compute import Runner, Schedule, parse_memory
from engine.growth.scoring import Score, score_rows
from engine.jit import Array
from engine.tree import RowFilter, Tree, TreeSettings
from engine.tree.ensemble import Ensemble
from engine.tree.fractions import likeliest
from engine.tree.rules import rule
from engine.tree.settings import Approach, Question
from engine.tree.storage import load_tree, save_tree

# Fewer are not worth a thread of their own.
ROWS_TO_ROUTE = 200_000


@dataclass(frozen=True)
class Training:
    schema: Schema
    shards: Sequence[ShardSource]
    settings: TreeSettings
    compute: Compute
    # Those of X, in its order.
    columns: list[str]


class SingleTree(Estimator):
    max_leaves: int | None
    max_depth: int | None
    min_meters: int | None
    cyclic: Mapping[Any, int] | None
    multiway: bool
    bins: Mapping[Any, Any] | None
    uncertain: Mapping[Any, Mapping[str, float | str]] | None
    approach: Approach
    random_state: int | None
    folds: int
    validate: bool
    max_bins: int
    question: Question
    use: Sequence[str] | None
    ignore: Sequence[str] | None
    rows: RowFilter | None
    backend: str
    master: str | None
    memory: str | int | None
    schedule: Schedule
    scratch: str | Path | None

    def fit(
        self,
        X: Any,
        Y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        dates: Any = None,
    ) -> Self:
        """Fit to attributes and what they explain, or to the dataset in the folder `X`."""
        with self.prepared(X, Y, sample_weight, groups, dates) as training:
            fit = fit_tree(training.schema, training.shards, training.settings, training.compute)
        self.near_empty_meters_ = fit.near_empty_meters
        return self._adopt(fit.tree, training.columns)

    def apply(self, X: Any) -> Array:
        """Each row's segment id; with uncertain values, that of its likeliest segment."""
        tree = self._fitted()
        with ThreadPoolExecutor(available_cores()) as pool:
            parts = pool.map(lambda shard: likeliest(tree, shard.load()), self.inputs(X))
            return np.concatenate(list(parts))

    def rules(self) -> list[str]:
        """One sentence a segment, in the order of `tree_.leaves`."""
        tree = self._fitted()
        return [f"Segment {leaf.id}: {rule(tree, leaf.id)}" for leaf in tree.leaves]

    def save(self, path: str | Path) -> None:
        save_tree(self._fitted(), path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        tree = load_tree(path)
        estimator = cls.with_settings(tree.schema, tree.settings, str(path))
        return estimator._adopt(tree, estimator.feature_names_in_.tolist())

    # The rest is for subclasses and ensembles.

    @classmethod
    def with_settings(cls, schema: Schema, settings: TreeSettings, source: str) -> Self:
        """Unfitted, but able to take rows for a model that was saved."""
        estimator = cls()
        if bool(settings.target) != estimator.is_classifier:
            raise InputError(f"{source} was not made by a {cls.__name__}.")
        names = {"max_leaves": "leaves", "max_depth": "depth", "random_state": "seed"}
        names["max_bins"] = "bins"
        for parameter in estimator.get_params().keys() - {"bins", "uncertain", "use", "rows"}:
            if hasattr(settings, name := names.get(parameter, parameter)):
                setattr(estimator, parameter, getattr(settings, name))
        cyclic = {
            each.name: len(each.levels) for each in schema.attributes if each.kind == "cyclic"
        }
        estimator.cyclic = cyclic or None
        estimator.bins = dict(settings.bands) or None
        estimator.uncertain = {
            name: {way.kind: way.spread} for name, way in settings.uncertain.items()
        } or None
        estimator.remember(
            settings, list(settings.use or (each.name for each in schema.attributes))
        )
        return estimator

    @contextmanager
    def prepared(
        self, X: Any, Y: Any, sample_weight: Any, groups: Any, dates: Any
    ) -> Iterator[Training]:
        """Also takes a Spark DataFrame, whose shards last as long as the block."""
        if not is_spark_frame(X):
            yield self.training(X, Y, sample_weight, groups, dates)
            return
        from engine.estimators.spark_frames import Roles, write_frame

        for name, given in {
            "sample_weight": sample_weight,
            "groups": groups,
            "dates": dates,
        }.items():
            if not isinstance(given, str | None):
                raise InputError(f"With a Spark DataFrame, `{name}` is the name of a column.")
        compute = self.compute()
        if not self.master:
            compute = replace(compute, backend=SparkBackend(session=X.sparkSession))
        curves, target = self._frame_targets(Y)
        columns = [
            c for c in X.columns if c not in (*curves, *target, sample_weight, groups, dates)
        ]
        periods = periods_by_name(self.cyclic, columns)
        classes = set(target.values()) - set(self.bins or ())
        attributes = {name: name for name in columns} | target
        if len(set(attributes.values())) < len(attributes):
            raise InputError("X has another column of the target's name. Give another `target`.")
        roles = Roles(
            attributes, curves, sample_weight, groups, dates, frozenset({*periods, *classes})
        )
        with Runner(compute) as runner:
            written = write_frame(X, roles, runner.scratch())
            for name in classes:
                written.values[name] = self._as_classes(written.values[name], learn=True)
            yield self._settled(*written.describe(periods), compute, columns, from_folder=False)

    def training(self, X: Any, Y: Any, sample_weight: Any, groups: Any, dates: Any) -> Training:
        compute = self.compute()
        shards: Sequence[ShardSource]
        if is_folder(X, Y, sample_weight, groups, dates):
            dataset = Dataset.open(X)
            schema, shards = dataset.schema, dataset.shards
            columns = [attribute.name for attribute in schema.attributes]
        else:
            table = as_table(X)
            columns = table.schema.names
            rows = self._rows(table, Y, sample_weight, groups, dates)
            schema, rows = describe_rows(rows, self.cyclic)
            shards = cut_for_threads(rows, compute.backend.workers)
        return self._settled(schema, shards, compute, columns, is_folder(X))

    def _settled(
        self,
        schema: Schema,
        shards: Sequence[ShardSource],
        compute: Compute,
        columns: list[str],
        from_folder: bool,
    ) -> Training:
        use = tuple(self.use or ())
        uncertain = {
            column_name(key, columns, "uncertain"): _uncertainty(key, way)
            for key, way in (self.uncertain or {}).items()
        }
        if not use and not from_folder:
            # Naming them all makes a column with too many levels an error, not an omission.
            spreads = {uncertainty.spread for uncertainty in uncertain.values()}
            use = tuple(name for name in columns if name not in {*(self.ignore or ()), *spreads})
        size_is_open = self.max_leaves is None and self.max_depth is None
        known = [*columns, *self._other_numbers()]
        settings = TreeSettings(
            leaves=self.max_leaves,
            depth=self.max_depth,
            min_meters=self.min_meters,
            folds=self.folds if size_is_open or self.validate else 0,
            question=self.question,
            use=use,
            ignore=tuple(self.ignore or ()),
            rows=self.rows or RowFilter(),
            bins=self.max_bins,
            seed=self.random_state or 0,
            bands={
                name: parse_bands(name, bands)
                for key, bands in (self.bins or {}).items()
                for name in [column_name(key, known, "bins")]
            },
            multiway=self.multiway,
            uncertain=uncertain,
            approach=self.approach,
        )
        return Training(schema, shards, self._own_settings(settings, from_folder), compute, columns)

    def compute(self) -> Compute:
        backend = open_backend(self.backend, self.master)
        return Compute(backend, parse_memory(self.memory), self.schedule, self.scratch)

    def remember(self, settings: TreeSettings, columns: list[str]) -> None:
        """Keep what is needed to read later rows."""
        self.feature_names_in_ = np.array(columns, object)
        self.n_features_in_ = len(columns)

    def inputs(self, X: Any) -> Sequence[ShardSource]:
        if is_folder(X):
            return Dataset.open(X).shards
        table = self._table(X)
        size = max(ROWS_TO_ROUTE, -(-table.num_rows // available_cores()))
        pieces = (table.slice(first, size) for first in range(0, table.num_rows or 1, size))
        return [Shard(piece.num_rows, piece) for piece in pieces]

    def score_model(
        self, model: Ensemble, X: Any, Y: Any, sample_weight: Any, groups: Any
    ) -> Score:
        compute = self.compute()
        shards: Sequence[ShardSource]
        if is_folder(X, Y, sample_weight, groups):
            dataset = Dataset.open(X)
            points, shards = dataset.schema.points, dataset.shards
        else:
            rows = self._rows(self._table(X), Y, sample_weight, groups, None, model.settings)
            points = 0 if rows.curves is None else rows.curves.shape[1]
            shards = cut_for_threads(rows, compute.backend.workers)
        if not self.is_classifier and points != model.schema.points:
            raise InputError(f"The curves have {points} points, the tree's {model.schema.points}.")
        with Runner(compute) as runner:
            return score_rows(model, shards, runner)

    def _rows(
        self,
        table: pa.Table,
        Y: Any,
        weights: Any,
        groups: Any,
        dates: Any,
        fitted: TreeSettings | None = None,
    ) -> Shard:
        raise NotImplementedError

    def _own_settings(self, settings: TreeSettings, from_folder: bool) -> TreeSettings:
        raise NotImplementedError

    def _frame_targets(self, Y: Any) -> tuple[tuple[str, ...], dict[str, str]]:
        """Of a Spark DataFrame: the columns of the curves, and that of the class with its name."""
        names = [Y] if isinstance(Y, str) else Y
        if not (
            isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)
        ):
            raise InputError("With a Spark DataFrame, `Y` names a column of arrays, or several.")
        return tuple(names), {}

    def _as_classes(self, column: pa.Array, learn: bool) -> pa.Array:
        raise NotImplementedError

    def _other_numbers(self) -> list[str]:
        """What `bins` may name beside the columns of X."""
        return []

    def _repr_html_(self) -> str | None:
        return tree_html(self.tree_) if hasattr(self, "tree_") else None

    def _adopt(self, tree: Tree, columns: list[str]) -> Self:
        self.remember(tree.settings, columns)
        self.tree_ = tree
        self.n_leaves_ = len(tree.leaves)
        self.explained_ = tree.explained
        self.explained_heldout_ = tree.explained_heldout
        return self

    def _fitted(self) -> Tree:
        self.check_fitted("tree_")
        return self.tree_

    def _table(self, X: Any) -> pa.Table:
        """A frame's columns are found by name, an array's by position."""
        table = as_table(X, None if has_names(X) else list(self.feature_names_in_))
        forks = self.tree_.nodes.values() if hasattr(self, "tree_") else ()
        needed = {node.split.attribute for node in forks if node.split}
        if missing := sorted(needed - set(table.schema.names)):
            raise InputError(f"X lacks columns that the tree splits on: {', '.join(missing)}.")
        return table


def is_folder(X: Any, *arrays: Any) -> bool:
    if not isinstance(X, str | PathLike):
        return False
    if any(array is not None for array in arrays):
        raise InputError("A dataset folder brings its own curves, weights, meters and dates.")
    return True


def _uncertainty(key: Any, way: Any) -> Uncertainty:
    match way:
        case {"gaussian": str() | int() | float() as spread} if len(way) == 1:
            return Uncertainty("gaussian", spread)
        case {"uniform": str() | int() | float() as spread} if len(way) == 1:
            return Uncertainty("uniform", spread)
    raise InputError(
        f"Write the uncertainty of {key!r} as {{'gaussian': deviation}} or "
        "{'uniform': half_width}, with a number or the name of a column."
    )
