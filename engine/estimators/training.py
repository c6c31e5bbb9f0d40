"""From an estimator's parameters and the arguments of `fit` to what the grower takes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from engine.backends import SparkBackend, open_backend
from engine.dataset import Dataset, Schema, Shard, ShardSource
from engine.dataset.bands import parse_bands
from engine.errors import InputError
from engine.estimators.base import Estimator
from engine.estimators.rows import ByRow, cut_for_threads, describe_rows
from engine.estimators.tables import (
    as_table,
    column_name,
    column_names,
    is_spark_frame,
    periods_by_name,
)
from engine.growth import Compute
from engine.growth.compute import Runner, Schedule, parse_memory
from engine.settings import SETTINGS, Uncertainty
from engine.tree import RowFilter, TreeSettings


@dataclass(frozen=True)
class Training:
    schema: Schema
    shards: Sequence[ShardSource]
    settings: TreeSettings
    compute: Compute
    # The names of X's columns, in their order.
    columns: list[str]


class Trainer(Estimator):
    """Reads the arguments of `fit`. Each kind of tree says how it reads what it explains."""

    cyclic: Mapping[Any, int] | None
    bins: Mapping[Any, Any] | None
    uncertain: Mapping[Any, Mapping[str, float | str]] | None
    backend: str
    master: str | None
    memory: str | int | None
    schedule: Schedule
    scratch: str | Path | None

    def parameter_names(self) -> dict[str, str]:
        """The name of the parameter for each of the fit settings that this estimator takes."""
        names = {name: setting.parameter or name for name, setting in SETTINGS.items()}
        own = self.get_params()
        return {name: parameter for name, parameter in names.items() if parameter in own}

    @contextmanager
    def prepared(self, X: Any, Y: Any, by_row: ByRow) -> Iterator[Training]:
        """As `training`, but X may be a Spark DataFrame, whose shards last until the block ends."""
        if not is_spark_frame(X):
            yield self.training(X, Y, *by_row)
            return
        from engine.estimators.spark_frames import ColumnRoles, write_frame

        for name, given in by_row._asdict().items():
            if not isinstance(given, str | None):
                raise InputError(f"With a Spark DataFrame, `{name}` is the name of a column.")
        compute = self.compute()
        if not self.master:
            compute = replace(compute, backend=SparkBackend(session=X.sparkSession))
        curves, target = self._frame_targets(Y)
        columns = [c for c in X.columns if c not in (*curves, *target, *by_row)]
        periods = periods_by_name(self.cyclic, columns)
        classes = set(target.values()) - set(self.bins or ())
        attributes = {name: name for name in columns} | target
        if len(set(attributes.values())) < len(attributes):
            raise InputError("X has another column of the target's name. Give another `target`.")
        roles = ColumnRoles(attributes, curves, *by_row, frozenset({*periods, *classes}))
        with Runner(compute) as runner:
            written = write_frame(X, roles, runner.scratch())
            for name in classes:
                written.values[name] = self._as_classes(written.values[name], learn=True)
            schema, shards = written.describe(periods)
            yield Training(schema, shards, self._settings(columns, False), compute, columns)

    def training(self, X: Any, Y: Any, *by_row: Any) -> Training:
        compute = self.compute()
        shards: Sequence[ShardSource]
        if is_folder(X, Y, *by_row):
            dataset = Dataset.open(X)
            schema, shards = dataset.schema, dataset.shards
            columns = [attribute.name for attribute in schema.attributes]
        else:
            table = as_table(X)
            columns = table.schema.names
            rows = self._rows(table, Y, ByRow(*by_row))
            schema, rows = describe_rows(rows, self.cyclic)
            shards = cut_for_threads(rows, compute.backend.workers)
        return Training(schema, shards, self._settings(columns, is_folder(X)), compute, columns)

    def _settings(self, columns: list[str], from_folder: bool) -> TreeSettings:
        params, target = self.get_params(), self._target(from_folder)
        given = {name: params[parameter] for name, parameter in self.parameter_names().items()}
        uncertain = {
            column_name(key, columns, "uncertain"): _uncertainty(key, way)
            for key, way in (self.uncertain or {}).items()
        }
        bands = {
            column_name(key, [*columns, target], "bins"): edges
            for key, edges in (self.bins or {}).items()
        }
        given |= {
            "use": column_names(given["use"], columns, "use"),
            "ignore": column_names(given["ignore"], columns, "ignore"),
            "uncertain": uncertain,
            "bands": {name: parse_bands(name, edges) for name, edges in bands.items()},
            "target": target,
        }
        if not params["validate"] and (given["leaves"], given["depth"]) != (None, None):
            given["folds"] = 0
        given = {name: value for name, value in given.items() if value is not None}
        return TreeSettings(rows=params["rows"] or RowFilter()).changed(given)

    def compute(self) -> Compute:
        backend = open_backend(self.backend, self.master)
        return Compute(backend, parse_memory(self.memory), self.schedule, self.scratch)

    def _rows(self, table: pa.Table, Y: Any, by_row: ByRow, target: str = "") -> Shard:
        """X and Y as one shard. `target` is that of a fitted tree, whose classes are known."""
        raise NotImplementedError

    def _target(self, from_folder: bool) -> str:
        return ""

    def _frame_targets(self, Y: Any) -> tuple[tuple[str, ...], dict[str, str]]:
        """Read `Y` for a Spark DataFrame: the curves' columns, or the class's and its name."""
        names = [Y] if isinstance(Y, str) else Y
        if not (
            isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)
        ):
            raise InputError("With a Spark DataFrame, `Y` names a column of arrays, or several.")
        return tuple(names), {}

    def _as_classes(self, column: pa.Array, learn: bool) -> pa.Array:
        raise NotImplementedError


def is_folder(X: Any, *arrays: Any) -> bool:
    if not isinstance(X, str | PathLike):
        return False
    if any(array is not None for array in arrays):
        raise InputError("A dataset folder brings its own curves, weights, meters and dates.")
    return True


def _uncertainty(key: Any, way: Any) -> Uncertainty:
    match list(way.items()) if isinstance(way, Mapping) else None:
        case [("gaussian" | "uniform" as kind, str() | int() | float() as spread)]:
            return Uncertainty(kind, spread)
    raise InputError(
        f"Write the uncertainty of {key!r} as {{'gaussian': deviation}} or "
        "{'uniform': half_width}, with a number or the name of a column."
    )
