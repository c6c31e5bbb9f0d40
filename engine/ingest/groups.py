"""Sort a block's readings into groups, which share a meter, a register, a unit and a clock."""

import re

import numpy as np
import polars as pl
import pyarrow as pa

from engine.ingest import ledger, words
from engine.ingest.cells import Coded
from engine.ingest.mapping import Mapping
from engine.ingest.plan import ONE_METER, Plan
from engine.ingest.time_columns import Times
from engine.jit import Array, kernel


def kinds_of_row(plan: Plan, cells: pa.Table, times: Times) -> tuple[Array, pl.DataFrame]:
    """Each row's kind, and the kinds: all that a row says besides its time and its values."""
    names = {"meter": plan.meter, "unit": plan.unit, "quality": plan.quality}
    names |= {f"register {at}": name for at, name in enumerate(plan.registers)}
    coded = {key: Coded.of(cells[name], key == "meter") for key, name in names.items() if name}
    numbers = {"offset": times.offset, "duration": times.duration}
    kind, count = np.zeros(cells.num_rows, np.int32), 1
    for codes in (*(column.codes for column in coded.values()), *numbers.values()):
        if codes.min() == codes.max():
            continue
        if count == 1 and any(codes is column.codes for column in coded.values()):
            kind, count = codes, int(codes.max()) + 1
        else:
            encoded = pa.array(codes.astype(np.int64) * count + kind).dictionary_encode()
            kind, count = encoded.indices.to_numpy(), len(encoded.dictionary)
    example = _last_rows(kind, count)
    kinds = {key: column.labels.gather(column.codes[example]) for key, column in coded.items()}
    for key, values in numbers.items():
        kinds[key] = pl.Series(np.broadcast_to(values, kind.shape)[example], dtype=pl.Int64)
    absent = {key: pl.lit(None, pl.String) for key, name in names.items() if not name}
    return kind, pl.DataFrame(kinds).with_columns(**absent)


@kernel
def _last_rows(kind: Array, count: int) -> Array:
    rows = np.zeros(count, np.int64)
    for row, own in enumerate(kind):
        rows[own] = row
    return rows


def make_groups(plan: Plan, kinds: pl.DataFrame, mapping: Mapping) -> pl.DataFrame:
    """A group for each kind of row and, where columns are meters or registers, each column."""
    names = plan.values[:1] if plan.slots else plan.values
    each_a_meter = plan.layout == "meters"
    columns = pl.DataFrame(
        {
            "column": [_without_unit(name) for name in names] if each_a_meter else names,
            "own_direction": [_column_direction(plan, name, mapping) for name in names],
            "own_unit": [measure and measure.name for measure in plan.measures[: len(names)]],
        },
        schema_overrides={"own_direction": pl.Int64, "own_unit": pl.String},
    )
    if not columns["column"].is_unique().all():
        columns = columns.with_columns(column=pl.Series(names))
    labels = [pl.col(f"register {at}").fill_null("") for at in range(len(plan.registers))]
    groups = kinds.join(columns, how="cross", maintain_order="left_right").with_columns(
        label=pl.concat_str(labels or [pl.lit("")], separator=" ").str.to_lowercase(),
        unit=pl.coalesce(pl.when(pl.col("unit") != "").then("unit"), "own_unit"),
    )
    units = groups["unit"].drop_nulls().unique()
    measures = {unit: found for unit in units if (found := words.measure_in(unit))}
    said = {label: words.direction_of(label) for label in groups["label"].unique()}
    for at in range(len(labels) if len(labels) > 1 else 0):
        for label, part in groups.select("label", labels[at]).unique().iter_rows():
            said[label] = max(said[label] or 0, words.direction_of(part) or 0)
    if mapping.imports and labels and not plan.is_standard:
        wanted = [label.lower() for label in mapping.imports]
        chosen = groups.filter(
            pl.any_horizontal(part.str.to_lowercase().is_in(wanted) for part in labels)
        )
        said = {
            label: words.EXPORT if said[label] == words.EXPORT else words.REACTIVE for label in said
        }
        said |= dict.fromkeys(chosen["label"], words.IMPORT)
    direction = pl.coalesce(_lookup("label", said, pl.Int64), "own_direction")
    factor = _lookup("unit", {unit: found.factor for unit, found in measures.items()}, pl.Float64)
    reactive = pl.col("unit").is_in([unit for unit in units if words.NOT_ACTIVE(unit)])
    flags = groups["quality"].drop_nulls().unique()
    meter = (
        pl.col("column")
        if each_a_meter
        else pl.col("meter")
        if plan.meter
        else pl.lit(_only_meter(plan, mapping))
    )
    several = len(names) > 1 and not each_a_meter
    return groups.select(
        "offset",
        "duration",
        meter=meter.fill_null(""),
        register=pl.col("label") + (pl.col("column") if several else ""),
        direction=direction,
        factor=factor,
        is_power=pl.col("unit")
        .is_in([unit for unit, found in measures.items() if found.is_power])
        .fill_null(False),
        estimated=pl.col("quality")
        .is_in([flag for flag in flags if _is_estimated(plan, flag)])
        .fill_null(False),
        status=pl.when(meter.is_null())
        .then(ledger.NO_METER)
        .when((direction == words.REACTIVE) | reactive)
        .then(ledger.NOT_ACTIVE)
        .when(factor.is_null())
        .then(ledger.BAD_UNIT)
        .otherwise(ledger.ACCEPTED)
        .cast(pl.Int8),
    )


def _lookup(
    column: str, values: dict[str, float] | dict[str, int | None], dtype: type[pl.DataType]
) -> pl.Expr:
    keys = pl.Series(list(values), dtype=pl.String)
    return pl.col(column).replace_strict(
        keys, pl.Series(list(values.values()), dtype=dtype), default=None
    )


def _column_direction(plan: Plan, name: str, mapping: Mapping) -> int:
    """A column that the user singles out is the load, whatever it is called."""
    singled_out = len(mapping.value) == 1 and mapping.channel is None
    if plan.layout != "readings" or singled_out:
        return words.IMPORT
    return words.direction_of(name) or words.IMPORT


def _without_unit(name: str) -> str:
    return re.sub(r"(?i)[\s_]*[(\[][km]?wh?[)\]]$|[\s_][km]wh?$", "", name) or name


def _only_meter(plan: Plan, mapping: Mapping) -> str:
    if mapping.meter_per_file and not plan.meter_id:
        return re.sub(r"(?i)(\.(csv|tsv|txt|xlsx?|parquet|gz|zip))+$", "", plan.name)
    return plan.meter_id or ONE_METER


def _is_estimated(plan: Plan, flag: str) -> bool:
    if plan.quality and words.ESTIMATED(plan.quality):
        return flag.casefold() in ("1", "y", "yes", "true", "x") or words.ESTIMATED(flag)
    return words.ESTIMATED(flag)
