"""Add to a dataset of format 1, which kept neither its readings nor its tables of attributes.

Its curves and attributes are written out as files and imported, and the addition goes to that.
What the curves cannot stand for is refused.
"""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from engine.backends import Backend
from engine.backends.base import MapPass
from engine.dataset import Attribute, Dataset, Schema, Shard, ShardFile, files
from engine.dataset.slabs import StoredFile
from engine.ingest import ledger
from engine.ingest.additions.choices import NeedsFiles
from engine.ingest.building.whole import BuiltCurves, calendar_of
from engine.ingest.detection.contents import Contents
from engine.ingest.formats.containers import NamedFile
from engine.ingest.formats.table import SourceTable
from engine.ingest.kept.history import Carried, History
from engine.ingest.mapping import FILE_OPTIONS, FileScope, Mapping, open_question
from engine.ingest.parsing.timestamps import HOUR
from engine.ingest.parsing.typed_units import split_units
from engine.ingest.parsing.zones import zone_named
from engine.ingest.pipeline import import_dataset
from engine.ingest.readings.curves import METER_SHIFT, Intervals
from engine.ingest.results import REJECTED_FILE
from engine.ingest.summary import ENDING_STAMPS
from engine.progress import Progress, part

KEPT_NONE = "The dataset was made before LoadTree kept the readings"
CURVES = "earlier curves"
KEYS = {"meter": ["meter"], "date": ["date"], "row": ["meter", "date"]}


def from_curves(
    old: Dataset, contents: Contents, scratch: str, backend: Backend, progress: Progress
) -> tuple[Dataset, History, Contents]:
    """The same rows as a dataset that can be added to, and the `contents` that are still to be."""
    schema = old.schema
    stored = keeping_levels(schema, Mapping.from_dict(old.origin["mapping"]))
    plans = [each.plan for each in contents.holding("readings") if each.plan]
    described = _own_attributes(schema, stored)
    again = [table for table, _ in contents.attribute_tables if _is_given_again(table, described)]
    columns = [name for table in again for name in table.columns]
    described = [a for a in described if a.varies_by == "meter" or not _is_made_of(a, columns)]
    _check_convertible(schema, stored, described, any(plan.zone for plan in plans))
    extras = {name for plan in plans for name in plan.extras}
    is_ending = ENDING_STAMPS in old.origin["summary"]["notes"]
    zone = schema.timezone or contents.mapping.timezone
    job = _WriteOut(scratch, schema, zone, is_ending, described, extras)
    parts = backend.run(
        MapPass("Reading the curves", job), [*enumerate(old.shards)], part(progress, 0, 0.3)
    )

    readings = NamedFile(CURVES, _joined([parts[at]["load"] for at in sorted(parts)], scratch))
    tables = [
        NamedFile(f"earlier attributes by {' and '.join(keys)}", _joined(own, scratch, unique=True))
        for way, keys in KEYS.items()
        if (own := [found[way] for found in parts.values() if way in found])
    ]
    tables += [NamedFile(table.name, table.source.path) for table in again]
    options = Mapping(
        meter="meter",
        time=("time",),
        roles={"kW": stored.channel or "import"}
        | {each.name: "attribute" for each in described if each.name in extras},
        stamps="end" if is_ending else "start",
        cumulative=False,
        unit="1 kW" if old.energy_kwh < 0 else None,
    )
    general = {name: getattr(Mapping(), name) for name in (*FILE_OPTIONS, "default_unit")}
    step = int(schema.step_minutes or 0)
    mapping = replace(stored, **general, by_file=(), timezone=zone, step=step)
    mapping = mapping.with_choices(FileScope(files=(CURVES,)), options)
    rest = part(progress, 0.3, 1)
    new = import_dataset([readings], f"{scratch}/dataset", mapping, tables, rest, backend, scratch)
    _check_same(old, new)
    origin = new.origin | {"mapping": replace(mapping, step=stored.step).to_dict()}
    history = replace(History.of(new), carried=_carried(old, new, stored))
    others = replace(
        contents,
        tables=[each for each in contents.tables if each.table not in again],
        attribute_tables=[each for each in contents.attribute_tables if each[0] not in again],
    )
    return replace(new, origin=origin), history, others


def keeping_levels(schema: Schema, mapping: Mapping) -> Mapping:
    """Levels such as `6 kVA` must not become numbers, since trees may have been grown on them."""
    kinds = {
        each.name: each.kind
        for each in schema.attributes
        if split_units(pl.Series(each.levels))["unit"].count()
    }
    return replace(mapping, kinds=kinds | mapping.kinds)


def _is_given_again(table: SourceTable, attributes: Sequence[Attribute]) -> bool:
    """Whether it has attributes that no table made of their values could be continued by."""
    return any(
        _is_made_of(each, table.columns)
        and (each.varies_by == "row" or each.name not in table.columns)
        for each in attributes
    )


def _is_made_of(attribute: Attribute, columns: Sequence[str]) -> bool:
    return any(f"{attribute.name} (".startswith(f"{name} (") for name in columns)


def _own_attributes(schema: Schema, stored: Mapping) -> list[Attribute]:
    """All but the calendar's, and the weight."""
    displaced = [
        a for a in schema.attributes if f"{a.name.casefold()} (calendar)" in schema.by_name
    ]
    calendar = {each.name for each in calendar_of(stored, schema.southern, displaced).values()}
    weight = [Attribute(stored.weight)] if stored.weight else []
    return [each for each in schema.attributes if each.name not in calendar] + weight


def _check_convertible(
    schema: Schema, stored: Mapping, attributes: Sequence[Attribute], has_zones: bool
) -> None:
    if stored.cumulative:
        raise NeedsFiles(f"{KEPT_NONE}, so it does not know where its registers stood.")
    if not schema.has_dates or has_zones:
        raise NeedsFiles(f"{KEPT_NONE}, and its curves do not tell when each was taken.")
    for each in attributes:
        is_spread = each.uncertainty and each.uncertainty.kind in ("samples", "probabilities")
        if is_spread or each.name in ("meter", "date", "time", "kW"):
            raise NeedsFiles(
                f"{KEPT_NONE}, and its attribute {each.name!r} cannot be carried over."
            )


@dataclass(frozen=True)
class _WriteOut:
    """Writes a shard as a table of readings, and as tables of attributes by what they vary by."""

    folder: str
    schema: Schema
    zone: str | None
    is_ending: bool
    attributes: Sequence[Attribute]
    # The columns that the new files have beside their readings.
    extras: set[str]

    def __call__(self, source: ShardFile) -> dict[str, str]:
        shard = source.load()
        columns = {"meter": pl.Series(shard.meters), "date": pl.Series(shard.dates)}
        ways: dict[str, list[str]] = {}
        for each in self.attributes:
            is_weight = each.name not in self.schema.by_name
            columns[each.name] = pl.Series(
                shard.weights if is_weight else shard.attributes[each.name]
            )
            way: str = (
                "load" if each.name in self.extras else "meter" if is_weight else each.varies_by
            )
            ways.setdefault(way, []).append(each.name)
        rows = pl.DataFrame(columns).with_columns(pl.col(pl.Categorical).cast(pl.String))
        tables = {"load": self._readings(shard, rows.select("meter", *ways.pop("load", ())))}
        for way, names in ways.items():
            has_any = pl.any_horizontal(pl.col(names).is_not_null())
            tables[way] = (
                rows.filter(has_any).select(*KEYS[way], *names).unique(maintain_order=True)
            )
        written = {way: files.new_table(self.folder) for way in tables}
        for way, table in tables.items():
            files.write_table(written[way], table.to_arrow())
        return written

    def _readings(self, shard: Shard, rows: pl.DataFrame) -> pl.DataFrame:
        assert shard.curves is not None
        assert shard.dates is not None
        assert shard.energy_kwh is not None
        step = round(60 * (self.schema.step_minutes or 0))
        row, slot = np.nonzero(~np.isnan(shard.curves))
        # The shortest decimal of a float32 is mostly the number that the file had.
        kw = pl.Series(shard.curves[row, slot]).cast(pl.String).cast(pl.Float64).to_numpy()
        times = shard.dates.astype("datetime64[s]").astype(np.int64)[row] + slot * step
        if self.zone:
            zone, walls = zone_named(self.zone), times
            times = walls - zone.offset_of_wall(walls)
            # A slot of the hour that autumn repeats is a mean, and the curve's energy has it twice.
            surplus = shard.energy_kwh - np.bincount(row, kw * step / HOUR, shard.n_rows)
            for other in (times - HOUR, times + HOUR):
                repeats = other + zone.offset_at(other) == walls
                own = np.bincount(row, repeats * kw * step / HOUR, shard.n_rows)
                if len(at := np.flatnonzero(repeats & (2 * np.abs(surplus) >= np.abs(own))[row])):
                    order = np.lexsort((np.append(times, other[at]), np.append(row, row[at])))
                    pairs = ((row, row), (kw, kw), (times, other))
                    row, kw, times = (np.append(a, b[at])[order] for a, b in pairs)
                    break
        stamps = pl.Series((times + step * self.is_ending) * 1000).cast(pl.Datetime("ms"))
        stamps = stamps.dt.replace_time_zone("UTC") if self.zone else stamps
        return rows[row].with_columns(time=stamps, kW=kw)


def _joined(parts: Sequence[str], folder: str, unique: bool = False) -> str:
    """The parts as one Parquet file, which is written a part at a time."""
    tables: Iterator[pa.Table] = map(files.read_table, parts)
    if unique:
        tables = iter([pl.concat(map(pl.DataFrame, tables)).unique(maintain_order=True).to_arrow()])
    location, first = f"{files.new_table(folder)}.parquet", next(tables)
    with files.create_file(location) as file, pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    return location


def _check_same(old: Dataset, new: Dataset) -> None:
    if old.n_curves != new.n_curves or not math.isclose(
        old.energy_kwh, new.energy_kwh, rel_tol=1e-7
    ):
        zone = "" if new.schema.timezone else " If the clocks change in them, give the time zone."
        raise NeedsFiles(f"{KEPT_NONE}, and its curves alone do not add up to its energy.{zone}")
    for was in old.schema.attributes:
        now = new.schema.by_name.get(was.name)
        has_new_gaps = now and was.has_missing != now.has_missing and not now.missing_codes
        if not now or was.kind != now.kind or has_new_gaps:
            raise NeedsFiles(f"{KEPT_NONE}, and its attribute {was.name!r} cannot be carried over.")


def _carried(old: Dataset, new: Dataset, stored: Mapping) -> Carried:
    was, now = old.origin["summary"], new.origin["summary"]
    # The first release knew fewer outcomes.
    known = {each["outcome"]: each for each in was["outcomes"]}
    none = {"readings": 0, "energy_kwh": 0.0}
    pairs = [(known.get(each["outcome"], each | none), each) for each in now["outcomes"]]
    listed = StoredFile(f"{old.location}/{REJECTED_FILE}").content().to_pybytes()
    rows = list(csv.reader(io.StringIO(listed.decode("utf-8-sig"))))[1:]
    return Carried(
        files=was["files"],
        readings={a["outcome"]: a["readings"] - b["readings"] for a, b in pairs},
        energy_kwh={a["outcome"]: a["energy_kwh"] for a, _ in pairs} | {"accepted": 0.0},
        channels_kwh={
            name: was["channels_kwh"].get(name, 0.0) - now["channels_kwh"].get(name, 0.0)
            for name in was["channels_kwh"] | now["channels_kwh"]
        },
        estimated=was["estimated_readings"],
        rejected=[(file, int(line), reason, text) for file, line, reason, text in rows],
        left_out=list(stored.leave_out),
    )


def refuse_overlaps(found: Intervals) -> None:
    """A new reading may repeat or correct a slot of the earlier curves only if it is like it."""
    line, readings = found.line, found.line.readings
    is_old = readings.of("source") == 0
    if is_old.all() or not is_old.any():
        return
    old, step = np.flatnonzero(is_old), int(found.seconds[is_old.argmax()])
    starts = line.instant - np.abs(found.seconds) * readings.of("ending")
    keys = (readings.of("meter").astype(np.int64) << METER_SHIFT) + starts
    old = old[np.argsort(keys[old], kind="stable")]
    new = np.flatnonzero(~is_old & (line.status == ledger.ACCEPTED))
    # The first slot that ends after each new reading begins.
    slot = old[np.minimum(np.searchsorted(keys[old], keys[new] - step, "right"), len(old) - 1)]
    overlaps = (keys[slot] < keys[new] + found.seconds[new]) & (keys[new] < keys[slot] + step)
    is_like = (keys[slot] == keys[new]) & (found.seconds[new] == step)
    for name in ("series", "ending"):
        is_like &= readings.of(name, slot) == readings.of(name, new)
    if len(at := new[overlaps & ~is_like]):
        meter = readings.meters[int(readings.of("meter", at[:1])[0])]
        day = np.datetime64(int(starts[at[0]] + line.offset[at[0]]), "s").astype("datetime64[D]")
        raise NeedsFiles(
            f"{KEPT_NONE}, so it cannot tell whether it has counted those of meter {meter!r} "
            f"on {day} before."
        )


def check_additions(base: Dataset, carried: Carried, built: BuiltCurves) -> None:
    """Refuse what would have given other earlier curves, or would cut an attribute in two."""
    before, mapping = Mapping.from_dict(base.origin["mapping"]), built.surveyed.mapping
    options = ("period", "step", "drop_estimated", "keep_implausible")
    if any(getattr(before, name) != getattr(mapping, name) for name in options) or (
        {*carried.left_out} - {*mapping.leave_out}
    ):
        raise NeedsFiles(f"{KEPT_NONE}, so its first curves cannot be made in another way.")
    if not built.surveyed.recipe.clocks.zone and any(s.offsets for s in built.surveyed.seen):
        raise open_question("timezone", f"{KEPT_NONE}. Which time zone are the meters in?")
    for table in built.maker.tables:
        for each in table.attributes:
            if f" ({table.name})" in each.name and each.name not in base.schema.by_name:
                name = each.name.partition(f" ({table.name})")[0]
                raise NeedsFiles(f"{KEPT_NONE} and tables, so {name!r} cannot be continued.")
