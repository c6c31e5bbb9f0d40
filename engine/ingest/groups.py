"""Sort a block's readings into groups, which share a meter, a register, a unit and a clock."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from engine.ingest import ledger, words
from engine.ingest.cells import Coded
from engine.ingest.mapping import Mapping
from engine.ingest.plan import ONE_METER, Plan
from engine.ingest.spill import GROUP, Groups
from engine.ingest.time_columns import Times
from engine.jit import Array


class _Meaning(NamedTuple):
    """What a row's labels and a column's header say of a reading."""

    register: str
    direction: int
    factor: float
    is_power: bool
    estimated: bool
    status: int


def make_groups(
    plan: Plan, cells: pa.Table, times: Times, mapping: Mapping
) -> tuple[Array, Groups, Array]:
    """The group of each reading, row after row; the groups; and the status of each."""
    names = plan.values[:1] if plan.slots else plan.values
    labelling = filter(None, (plan.unit, plan.quality, *plan.registers))
    labels = {name: Coded.of(cells[name]) for name in labelling}
    ids = Coded.of(cells[plan.meter], keep_words=True) if plan.meter else None
    wording, worded_rows = _combine([coded.codes for coded in labels.values()], len(cells))
    own = [ids.codes] if ids else []
    kind, rows = _combine([*own, wording, times.offset, times.duration], len(cells))

    texts = {name: coded.at(worded_rows) for name, coded in labels.items()}
    meanings = [
        meaning
        for at in range(len(worded_rows))
        for meaning in _meanings(plan, {name: texts[name][at] for name in texts}, names, mapping)
    ]
    said = dict(zip(_Meaning._fields, zip(*meanings, strict=True), strict=True))
    meaning = _by_column(wording[rows], len(names))
    rows = np.repeat(rows, len(names))
    records = np.zeros(len(rows), GROUP)
    for name in ("direction", "factor", "is_power", "estimated"):
        records[name] = np.take(said[name], meaning)
    for name, values in (("offset", times.offset), ("duration", times.duration)):
        records[name] = np.broadcast_to(values, len(cells))[rows]
    if ids:
        meters = ids.labels.to_arrow().take(ids.codes[rows])
    else:
        every = pa.array(_meters_without_ids(plan, names, mapping), pa.large_string())
        meters = every.take(meaning % len(every))
    status = np.array(said["status"], np.int8)[meaning]
    status[meters.is_null().to_numpy(zero_copy_only=False)] = ledger.NO_METER
    registers = pa.array(said["register"], pa.large_string()).take(meaning)
    group = np.repeat(kind, len(plan.values)) if plan.slots else _by_column(kind, len(names))
    return group, Groups(records, meters.fill_null(""), registers), status


def _by_column(kinds: Array, columns: int) -> Array:
    """A number for each kind of row and each column."""
    if columns == 1:
        return kinds
    numbers: Array = kinds[:, None] * columns + np.arange(columns, dtype=np.int32)
    return numbers.ravel()


def _combine(columns: Sequence[Array], n_rows: int) -> tuple[Array, Array]:
    """A number for each row's combination of values, and a row that has each."""
    kind, count = np.zeros(n_rows, np.int32), 1
    for values in columns:
        low, high = int(values.min()), int(values.max())
        if low == high:
            continue
        if count == 1 and low == 0 and high < n_rows and values.dtype == np.int32:
            kind, count = values, high + 1
        else:
            encoded = pa.array(values.astype(np.int64) * count + kind).dictionary_encode()
            kind, count = encoded.indices.to_numpy(), len(encoded.dictionary)
    rows = np.zeros(count, np.int32)
    if count > 1:
        rows[kind] = np.arange(n_rows, dtype=np.int32)
    return kind, rows


def _meanings(
    plan: Plan, row: dict[str, str | None], names: Sequence[str], mapping: Mapping
) -> list[_Meaning]:
    """For each column of readings, in a row with these labels."""
    parts = [row[name] or "" for name in plan.registers]
    label, said = " ".join(parts).lower(), _stated_direction(plan, parts, mapping)
    unit, flag = row.get(plan.unit or ""), row.get(plan.quality or "")
    estimated = bool(flag and _is_estimated(plan, flag))
    several = len(names) > 1 and plan.layout != "meters"
    meanings = []
    for name, own in zip(names, plan.measures, strict=False):
        measure = words.measure_in(unit) if unit else own
        direction = _column_direction(plan, name, mapping) if said is None else said
        status = ledger.ACCEPTED if measure else ledger.BAD_UNIT
        if direction == words.REACTIVE or (unit and words.NOT_ACTIVE(unit)):
            status = ledger.NOT_ACTIVE
        scale = (measure.factor, measure.is_power) if measure else (np.nan, False)
        meanings.append(_Meaning(label + name * several, direction, *scale, estimated, status))
    return meanings


def _stated_direction(plan: Plan, labels: Sequence[str], mapping: Mapping) -> int | None:
    said = words.direction_of(" ".join(labels).lower())
    if len(labels) > 1:
        said = max(said or 0, *(words.direction_of(label) or 0 for label in labels))
    if not mapping.imports or not labels or plan.is_standard:
        return said
    if {label.lower() for label in labels} & {label.lower() for label in mapping.imports}:
        return words.IMPORT
    return words.EXPORT if said == words.EXPORT else words.REACTIVE


def _meters_without_ids(plan: Plan, names: Sequence[str], mapping: Mapping) -> Sequence[str]:
    """One for each column, or one for the file."""
    if plan.layout != "meters":
        return [_only_meter(plan, mapping)]
    bare = [_without_unit(name) for name in names]
    return bare if len(set(bare)) == len(bare) else names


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
