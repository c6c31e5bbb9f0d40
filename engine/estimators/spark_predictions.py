"""Let a fitted model's methods take a Spark DataFrame, whose rows stay on the executors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from engine.backends.spark.tasks import engine_fingerprint, require_engine
from engine.errors import InputError
from engine.estimators.tables import is_spark_frame, require_pandas
from engine.jit import Array

Model = TypeVar("Model")
Method = Callable[[Model, Any], Any]


def spark_column(name: str) -> Callable[[Method[Model]], Method[Model]]:
    """Given a Spark DataFrame, the method returns that frame with its result in this column."""

    def decorate(method: Method[Model]) -> Method[Model]:
        @wraps(method)
        def either(self: Model, X: Any) -> Any:
            if is_spark_frame(X):
                return _with_column(X, name, getattr(self, method.__name__))
            return method(self, X)

        return either

    return decorate


def _with_column(frame: Any, name: str, predict: Callable[[pa.Table], Array]) -> Any:
    require_pandas()
    from pyspark.sql.pandas.types import from_arrow_type
    from pyspark.sql.types import StructField, StructType

    if name in (column.casefold() for column in frame.columns):
        raise InputError(f"X already has a column {name!r}. Rename it, or drop it.")
    # Spark takes dots in names for fields, so columns travel by their position.
    rows = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))
    # A row of missing values shows the result's type. It also finds a column that is lacking now,
    # and not in a task that Spark would retry.
    blank = [pa.nulls(1, field.type) for field in rows.limit(0).toArrow().schema]
    result_type = _as_column(predict(pa.table(blank, frame.columns))).type
    schema = StructType([*rows.schema, StructField(name, from_arrow_type(result_type))])
    appender = _ColumnAppender(predict, frame.columns, name, engine_fingerprint())
    return rows.mapInArrow(appender.run, schema).toDF(*frame.columns, name)


@dataclass(frozen=True)
class _ColumnAppender:
    predict: Callable[[pa.Table], Array]
    columns: list[str]
    name: str
    fingerprint: str

    def run(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        require_engine(self.fingerprint)
        for batch in filter(len, batches):
            result = self.predict(pa.table(batch.columns, self.columns))
            yield batch.append_column(self.name, _as_column(result))


def _as_column(result: Array) -> pa.Array:
    if result.ndim == 1:
        return pa.array(result)
    starts = np.arange(0, result.size + 1, result.shape[1])
    return pa.ListArray.from_arrays(starts, result.reshape(-1))
