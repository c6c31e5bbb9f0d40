"""The curve tree as an estimator."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from engine.backends import open_backend
from engine.dataset import Dataset, Shard, ShardSource
from engine.dataset.schema import Scale
from engine.errors import InputError
from engine.estimators.base import Estimator, NotFittedError
from engine.estimators.notebook import tree_html
from engine.estimators.rows import as_rows, cut_for_threads, describe_rows
from engine.estimators.tables import as_table, has_names
from engine.growth import Compute, fit_tree
from engine.growth.compute import Runner, Schedule, parse_memory
from engine.growth.describe import explained_share
from engine.jit import Array
from engine.tree import RowFilter, Tree, TreeSettings
from engine.tree.routing import assign
from engine.tree.rules import rule
from engine.tree.settings import Question
from engine.tree.storage import load_tree, save_tree


class CurveTree(Estimator):
    """A tree whose leaves are mean load curves. docs/python.md describes every parameter."""

    def __init__(
        self,
        max_leaves: int | None = None,
        max_depth: int | None = None,
        min_meters: int | None = None,
        cyclic: Mapping[Any, int] | None = None,
        scale: Scale = "none",
        backend: str = "local",
        memory: str | int | None = None,
        random_state: int | None = 0,
        *,
        folds: int = 5,
        max_bins: int = 64,
        question: Question = "days",
        use: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        rows: RowFilter | None = None,
        near_empty_steer: bool = False,
        master: str | None = None,
        schedule: Schedule = "hybrid",
        scratch: str | Path | None = None,
    ) -> None:
        self.max_leaves = max_leaves
        self.max_depth = max_depth
        self.min_meters = min_meters
        self.cyclic = cyclic
        self.scale = scale
        self.backend = backend
        self.memory = memory
        self.random_state = random_state
        self.folds = folds
        self.max_bins = max_bins
        self.question = question
        self.use = use
        self.ignore = ignore
        self.rows = rows
        self.near_empty_steer = near_empty_steer
        self.master = master
        self.schedule = schedule
        self.scratch = scratch

    def fit(
        self,
        X: Any,
        Y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        dates: Any = None,
    ) -> Self:
        """Fit to attributes and curves, or to the dataset in the folder `X`."""
        compute = self._compute()
        shards: Sequence[ShardSource]
        use = tuple(self.use or ())
        if _is_folder(X, Y, sample_weight, groups, dates):
            dataset = Dataset.open(X)
            schema, shards = dataset.schema, dataset.shards
        else:
            rows = as_rows(as_table(X), Y, sample_weight, groups, dates)
            schema, rows = describe_rows(rows, self.cyclic)
            shards = cut_for_threads(rows, compute.backend.workers)
            # Naming them all makes a column with too many levels an error, not an omission.
            names = rows.attributes.schema.names
            use = use or tuple(name for name in names if name not in (self.ignore or ()))
        size_is_open = self.max_leaves is None and self.max_depth is None
        settings = TreeSettings(
            leaves=self.max_leaves,
            depth=self.max_depth,
            scale=self.scale,
            min_meters=self.min_meters,
            folds=self.folds if size_is_open else 0,
            question=self.question,
            use=use,
            ignore=tuple(self.ignore or ()),
            rows=self.rows or RowFilter(),
            near_empty_steer=self.near_empty_steer,
            bins=self.max_bins,
            seed=self.random_state or 0,
        )
        fit = fit_tree(schema, shards, settings, compute)
        self.near_empty_meters_ = fit.near_empty_meters
        return self._adopt(fit.tree, [attribute.name for attribute in schema.attributes])

    def apply(self, X: Any) -> Array:
        """Each row's segment id."""
        tree = self._fitted()
        if _is_folder(X):
            return np.concatenate([assign(tree, file.load()) for file in Dataset.open(X).shards])
        table = self._table(X)
        return assign(tree, Shard(table.num_rows, table))

    def predict(self, X: Any) -> Array:
        """(rows, points): the mean curve of each row's segment, in kW."""
        return self._curves("mean_kw")[self.apply(X)]

    def predict_shapes(self, X: Any) -> Array:
        """The same in the unit that the tree explains, which `scale` sets."""
        return self._curves("mean")[self.apply(X)]

    def score(self, X: Any, Y: Any = None, sample_weight: Any = None, groups: Any = None) -> float:
        """1 - inertia about the segments' curves / inertia about the training mean."""
        tree, compute = self._fitted(), self._compute()
        shards: Sequence[ShardSource]
        if _is_folder(X, Y, sample_weight, groups):
            dataset = Dataset.open(X)
            points, shards = dataset.schema.points, dataset.shards
        else:
            rows = as_rows(self._table(X), Y, sample_weight, groups, None)
            assert rows.curves is not None
            points, shards = rows.curves.shape[1], cut_for_threads(rows, compute.backend.workers)
        if points != tree.schema.points:
            raise InputError(f"The curves have {points} points, the tree's {tree.schema.points}.")
        with Runner(compute) as runner:
            return explained_share(tree, runner.reachable(shards), runner)

    def rules(self) -> list[str]:
        """One sentence a segment, in the order of `tree_.leaves`."""
        tree = self._fitted()
        return [f"Segment {leaf.id}: {rule(tree, leaf.id)}" for leaf in tree.leaves]

    def save(self, path: str | Path) -> None:
        save_tree(self._fitted(), path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        tree = load_tree(path)
        settings = tree.settings
        estimator = cls(
            max_leaves=settings.leaves,
            max_depth=settings.depth,
            min_meters=settings.min_meters,
            cyclic={a.name: len(a.levels) for a in tree.schema.attributes if a.kind == "cyclic"}
            or None,
            scale=settings.scale or "none",
            random_state=settings.seed,
            max_bins=settings.bins,
            question=settings.question,
            near_empty_steer=settings.near_empty_steer,
        )
        return estimator._adopt(tree, list(tree.attributes))

    def _repr_html_(self) -> str | None:
        return tree_html(self.tree_) if hasattr(self, "tree_") else None

    def _adopt(self, tree: Tree, columns: list[str]) -> Self:
        self.tree_ = tree
        self.feature_names_in_ = np.array(columns, object)
        self.n_features_in_ = len(columns)
        self.n_leaves_ = len(tree.leaves)
        self.explained_ = tree.explained
        self.explained_heldout_ = tree.explained_heldout
        return self

    def _fitted(self) -> Tree:
        if not hasattr(self, "tree_"):
            raise NotFittedError("This CurveTree is not fitted yet: call `fit` first.")
        return self.tree_

    def _compute(self) -> Compute:
        backend = open_backend(self.backend, self.master)
        return Compute(backend, parse_memory(self.memory), self.schedule, self.scratch)

    def _table(self, X: Any) -> Any:
        """A frame's columns are found by name, an array's by position."""
        table = as_table(X, None if has_names(X) else list(self.feature_names_in_))
        tree = self.tree_
        needed = {node.split.attribute for node in tree.nodes.values() if node.split}
        if missing := sorted(needed - set(table.schema.names)):
            raise InputError(f"X lacks columns that the tree splits on: {', '.join(missing)}.")
        return table

    def _curves(self, field: str) -> Array:
        tree = self._fitted()
        curves = np.empty((max(tree.nodes) + 1, tree.schema.points))
        for leaf in tree.leaves:
            curves[leaf.id] = getattr(leaf, field)
        return curves


def _is_folder(X: Any, *arrays: Any) -> bool:
    if not isinstance(X, str | PathLike):
        return False
    if any(array is not None for array in arrays):
        raise InputError("A dataset folder brings its own curves, weights, meters and dates.")
    return True
