"""The class tree as an estimator."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.dataset import Schema, Shard
from engine.dataset.columns import as_text
from engine.errors import InputError
from engine.estimators.rows import ByRow, as_rows
from engine.estimators.single import SingleTree
from engine.estimators.spark_predictions import spark_column
from engine.estimators.tables import as_column
from engine.jit import Array
from engine.settings import Approach, Criterion
from engine.tree import FittedSettings
from engine.tree.chains import Chain, chains
from engine.tree.uncertain_routing import predict

# What `y` is called in `bins` and in messages, unless `target` names it.
TARGET = "target"


@dataclass(eq=False, repr=False)
class ClassTree(SingleTree):
    """A tree whose leaves are mixes of classes. docs/classes.md describes every parameter."""

    is_classifier = True

    criterion: Criterion = "entropy"
    multiway: bool = False
    max_leaves: int | None = None
    max_depth: int | None = None
    min_meters: int | None = 1
    bins: Mapping[Any, Any] | None = None
    uncertain: Mapping[Any, Mapping[str, float | str]] | None = None
    approach: Approach = "distribution"
    _: KW_ONLY
    target: str | None = None
    cyclic: Mapping[Any, int] | None = None
    random_state: int | None = 0
    folds: int = 10
    max_bins: int = 255
    backend: str = "local"
    memory: str | int | None = None

    def __post_init__(self) -> None:
        # The labels as `y` gave them, by the name of their class.
        self._labels: dict[str, Any] = {}

    @property
    def accuracy_heldout_(self) -> float | None:
        return self._fitted().accuracy_heldout

    @spark_column("probability")
    def predict_proba(self, X: Any) -> Array:
        """(rows, classes), in the order of `classes_`."""
        tree = self._fitted()
        return np.vstack([predict(tree, shard.load()) for shard in self.inputs(X)])

    @spark_column("prediction")
    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[likeliest]
        return labels

    def chains(self) -> list[Chain]:
        """Every path from the root to another node, with the mix of classes at its end."""
        return chains(self._fitted())

    def remember(self, schema: Schema, settings: FittedSettings) -> None:
        super().remember(schema, settings)
        self.classes_ = np.array([self._labels.get(name, name) for name in settings.classes])

    def _rows(self, table: pa.Table, Y: Any, by_row: ByRow, target: str = "") -> Shard:
        fitted, name = bool(target), target or self.target or TARGET
        if Y is None and name not in table.schema.names:
            raise InputError("`y` is missing: give a class for each row of X, or name a `target`.")
        if Y is None:
            labels, table = table[name], table.drop_columns(name)
        elif name in table.schema.names:
            raise InputError(
                f"X has a column {name!r}. Leave it out, or give `y` another `target`."
            )
        else:
            labels = Y
        column = as_column(labels, "`y`")
        if len(column) != table.num_rows or pa.types.is_nested(column.type):
            raise InputError(f"`y` must hold one class for each of the {table.num_rows:,} rows.")
        if not fitted:
            self._labels = {}
        if name not in (self.bins or {}):
            column = self._as_classes(column, learn=not fitted)
        return as_rows(table.append_column(name, column), None, by_row)

    def _as_classes(self, column: pa.Array, learn: bool) -> pa.Array:
        """The labels as ordered levels. `learn` keeps the labels, for `predict` to give back."""
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        values = column.unique().drop_null().sort()
        names = as_text(values)
        if learn:
            self._labels = dict(zip(names.to_pylist(), values.to_pylist(), strict=True))
        levels = names.drop_null()
        indices = pc.index_in(column, values[: len(levels)])
        return pa.DictionaryArray.from_arrays(indices, levels, ordered=True)

    def _target(self, from_folder: bool) -> str:
        if from_folder and not self.target:
            raise InputError("Name the attribute of the dataset to predict as `target`.")
        return self.target or TARGET

    def _frame_targets(self, Y: Any) -> tuple[tuple[str, ...], dict[str, str]]:
        if not isinstance(column := self.target if Y is None else Y, str):
            raise InputError("With a Spark DataFrame, `y` is the name of a column.")
        return (), {column: self.target or TARGET}
