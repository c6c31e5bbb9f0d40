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
from engine.estimators.rows import cut_for_threads, describe_rows
from engine.estimators.tables import as_table, column_name, is_spark_frame, periods_by_name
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
    # Those of X, in its order.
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
    def prepared(
        self, X: Any, Y: Any, sample_weight: Any, groups: Any, dates: Any
    ) -> Iterator[Training]:
        """Also takes a Spark DataFrame, whose shards last as long as the block."""
        if not is_spark_frame(X):
            yield self.training(X, Y, sample_weight, groups, dates)
            return
        from engine.estimators.spark_frames import ColumnRoles, write_frame

        by_row = {"sample_weight": sample_weight, "groups": groups, "dates": dates}
        for name, given in by_row.items():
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
        roles = ColumnRoles(
            attributes, curves, sample_weight, groups, dates, frozenset({*periods, *classes})
        )
        with Runner(compute) as runner:
            written = write_frame(X, roles, runner.scratch())
            for name in classes:
                written.values[name] = self._as_classes(written.values[name], learn=True)
            yield self._with_settings(
                *written.describe(periods), compute, columns, from_folder=False
            )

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
        return self._with_settings(schema, shards, compute, columns, is_folder(X))

    def _with_settings(
        self,
        schema: Schema,
        shards: Sequence[ShardSource],
        compute: Compute,
        columns: list[str],
        from_folder: bool,
    ) -> Training:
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
        use, ignore = tuple(given["use"] or ()), tuple(given["ignore"] or ())
        if not use and not from_folder:
            # Naming them all makes a column with too many levels an error, not an omission.
            spreads = {uncertainty.spread for uncertainty in uncertain.values()}
            use = tuple(name for name in columns if name not in {*ignore, *spreads})
        given |= {
            "use": use,
            "ignore": ignore,
            "uncertain": uncertain,
            "bands": {name: parse_bands(name, edges) for name, edges in bands.items()},
            "target": target,
        }
        if not params["validate"] and (given["leaves"], given["depth"]) != (None, None):
            given["folds"] = 0
        settings = TreeSettings(rows=params["rows"] or RowFilter()).changed(
            {name: value for name, value in given.items() if value is not None}
        )
        return Training(schema, shards, settings, compute, columns)

    def compute(self) -> Compute:
        backend = open_backend(self.backend, self.master)
        return Compute(backend, parse_memory(self.memory), self.schedule, self.scratch)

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

    def _target(self, from_folder: bool) -> str:
        return ""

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
