"""What curve trees and class trees share as estimators: fitting, applying and saving."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from engine.analysis.privacy.model_files import Withheld
from engine.analysis.segmented import split_on
from engine.apply.habits import habit_reader
from engine.backends.cores import available_cores
from engine.dataset import Dataset, Schema, Shard, ShardSource
from engine.errors import InputError
from engine.estimators.notebook import tree_html
from engine.estimators.rows import ByRow, cut_for_threads
from engine.estimators.spark_predictions import spark_column
from engine.estimators.tables import as_table, has_names
from engine.estimators.training import Trainer, is_folder
from engine.growth import fit_tree
from engine.growth.compute import Runner, Schedule
from engine.growth.scoring import score_rows
from engine.jit import Array
from engine.settings import RowFilter, SizeRule, TreeQuestion
from engine.tree import FittedSettings, Tree
from engine.tree.ensemble import Ensemble
from engine.tree.rules import rule
from engine.tree.storage import load_tree, save_tree
from engine.tree.uncertain_routing import likeliest

# Routing fewer rows than this is not worth a thread of its own.
ROWS_TO_ROUTE = 200_000


@dataclass(eq=False, repr=False, kw_only=True)
class SingleTree(Trainer):
    """Holds the parameters that both kinds of tree take by keyword only."""

    size: SizeRule = "accurate"
    min_dates: int | None = 1
    folds: int = 5
    validate: bool = False
    max_bins: int = 64
    question: TreeQuestion = "days"
    use: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    rows: RowFilter | None = None
    master: str | None = None
    schedule: Schedule = "hybrid"
    scratch: str | Path | None = None

    def fit(
        self,
        X: Any,
        Y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        dates: Any = None,
    ) -> Self:
        """Fit to attributes and what they explain, or to the dataset in the folder `X`."""
        with self.prepared(X, Y, ByRow(sample_weight, groups, dates)) as training:
            fit = fit_tree(training.schema, training.shards, training.settings, training.compute)
            self._withheld = Withheld.find(fit, training.schema, training.shards, training.compute)
        self.near_empty_meters_ = fit.near_empty_meters
        for node in fit.tree.walk():
            if node.note:
                warnings.warn(node.note, stacklevel=2)
        settings = replace(fit.tree.settings, columns=tuple(training.columns))
        return self._adopt(
            replace(fit.tree.unpruned, settings=settings).resized(len(fit.tree.leaves))
        )

    @spark_column("segment")
    def apply(self, X: Any) -> Array:
        """Each row's segment id; with uncertain values, that of its likeliest segment."""
        tree = self._fitted()
        with ThreadPoolExecutor(available_cores()) as pool:
            parts = pool.map(lambda shard: likeliest(tree, shard.load()), self.inputs(X))
            return np.concatenate(list(parts))

    def score(self, X: Any, Y: Any = None, sample_weight: Any = None, groups: Any = None) -> float:
        """The share of the variation that is explained, or of the classes that are predicted."""
        return self.score_model(Ensemble.of_one(self._fitted()), X, Y, ByRow(sample_weight, groups))

    def rules(self) -> list[str]:
        """One sentence a segment, in the order of `tree_.leaves`."""
        tree = self._fitted()
        return [f"Segment {leaf.id}: {rule(tree, leaf.id)}" for leaf in tree.leaves]

    def save(self, path: str | Path, customer_data: bool = False) -> None:
        """Save as JSON. Unless `customer_data`, leave out ids and slots with too few meters."""
        tree = self._fitted()
        save_tree(tree if customer_data else self._withheld.from_tree(tree), path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        tree = load_tree(path)
        estimator = cls.with_settings(tree.schema, tree.settings, str(path))
        estimator._withheld = Withheld(tree.schema, tree.root.meters)
        return estimator._adopt(tree)

    # The rest is for subclasses and ensembles.

    @classmethod
    def with_settings(cls, schema: Schema, settings: FittedSettings, source: str) -> Self:
        """An estimator with a saved model's settings, which can read rows for that model."""
        estimator = cls()
        if settings.predicts_classes != estimator.is_classifier:
            raise InputError(f"{source} was not made by a {cls.__name__}.")
        for name, parameter in estimator.parameter_names().items():
            setattr(estimator, parameter, getattr(settings, name))
        cyclic = {
            each.name: len(each.levels) for each in schema.attributes if each.kind == "cyclic"
        }
        estimator.cyclic = cyclic or None
        estimator.bins = dict(settings.bands) or None
        estimator.uncertain = {
            name: {way.kind: way.spread} for name, way in settings.uncertain.items()
        } or None
        estimator.remember(schema, settings)
        return estimator

    def remember(self, schema: Schema, settings: FittedSettings) -> None:
        """Keep what is needed to read later rows."""
        columns = settings.columns or tuple(schema.by_name)
        self.feature_names_in_ = np.array(columns, object)
        self.n_features_in_ = len(columns)

    def inputs(self, X: Any) -> Sequence[ShardSource]:
        if is_folder(X):
            return self._shards_of(Dataset.open(X))
        table = self._table(X)
        size = max(ROWS_TO_ROUTE, -(-table.num_rows // available_cores()))
        pieces = (table.slice(first, size) for first in range(0, table.num_rows or 1, size))
        return [Shard(piece.num_rows, piece) for piece in pieces]

    def score_model(self, model: Ensemble, X: Any, Y: Any, by_row: ByRow) -> float:
        compute = self.compute()
        shards: Sequence[ShardSource]
        if is_folder(X, Y, *by_row):
            dataset = Dataset.open(X)
            points, shards = dataset.schema.points, self._shards_of(dataset, True)
        else:
            rows = self._rows(self._table(X), Y, by_row, model.settings.target)
            points = 0 if rows.curves is None else rows.curves.shape[1]
            shards = cut_for_threads(rows, compute.backend.workers)
        if not self.is_classifier and points != model.schema.points:
            raise InputError(f"The curves have {points} points, the tree's {model.schema.points}.")
        with Runner(compute) as runner:
            score = score_rows(model, shards, runner)
        return score.accuracy if self.is_classifier else score.explained

    def _shards_of(self, dataset: Dataset, for_scoring: bool = False) -> Sequence[ShardSource]:
        """With the habits that the tree asks about. A score passes over meters that have none."""
        reader = habit_reader(self.tree_, dataset) if hasattr(self, "tree_") else None
        if reader is None:
            return dataset.shards
        shards = reader.attach(dataset.shards)
        if not (for_scoring or all(np.asarray(each.load().has_habits).all() for each in shards)):
            raise InputError(
                "Some meters have no load, or too few days for habits, and so have no segment. "
                "`engine.reports.export_segments` leaves theirs empty."
            )
        return shards

    def _repr_html_(self) -> str | None:
        return tree_html(self.tree_) if hasattr(self, "tree_") else None

    def _adopt(self, tree: Tree) -> Self:
        self.remember(tree.schema, tree.settings)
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
        if missing := sorted(set(split_on(forks)) - set(table.schema.names)):
            raise InputError(f"X lacks columns that the tree splits on: {', '.join(missing)}.")
        return table
