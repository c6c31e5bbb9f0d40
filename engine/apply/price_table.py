"""Read a dynamic tariff's table: a time and a price in each row."""

import re
from pathlib import Path

import numpy as np

from engine.apply.tables import TableReader, opened_tables
from engine.dataset.schema import MINUTES_A_DAY, Schema
from engine.errors import InputError, MissingOption
from engine.ingest import Mapping
from engine.ingest.detection.time_columns import COUNTED, NAIVE, read_times
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.stated_clocks import StatedClock
from engine.ingest.parsing.zones import zone_named
from engine.jit import Array
from engine.tree import Tree

PRICE = r"(?i)price|rate|tarif|preis|prix|prijs|precio|prezzo|pris|[km]wh"
MOST_ROWS = 2_000_000


def read_prices(path: str | Path, tree: Tree, dates: Array) -> Array:
    """(dates, points): each slot's mean price a kWh, or NaN. `dates` follow one another."""
    schema, mapping = tree.schema, Mapping(meter="")
    try:
        with opened_tables([path], mapping) as tables:
            readers = [TableReader(tree, table, head, mapping) for table, head in tables]
            timed = [reader for reader in readers if reader.time]
            if not timed:
                raise InputError(f"{Path(path).name} has no column of dates and times.")
            parts = [_minutes(reader, schema) for reader in timed]
    except MissingOption as error:
        raise InputError(f"{error} Write dates as 2024-03-01, and numbers as 0.25.") from error
    starts, lengths, prices = map(np.concatenate, zip(*parts, strict=True))
    step = round(schema.step_minutes or 0)
    span = (len(dates) - 1) * MINUTES_A_DAY + schema.points * step
    starts = starts - dates[0].astype(np.int64) * MINUTES_A_DAY
    begins, ends = starts.clip(0, span), (starts + lengths).clip(0, span)

    def by_minute(values: Array) -> Array:
        steps = np.bincount(begins, values, span + 1) - np.bincount(ends, values, span + 1)
        return steps.cumsum()[:-1]

    counts = by_minute(np.ones(len(prices)))
    # Only the hour that autumn repeats has two prices, and it gets their mean.
    twice = np.flatnonzero(counts > 1)
    if len(twice) > 60 * len(np.unique((dates[0] + twice // MINUTES_A_DAY).astype("M8[Y]"))):
        moment = dates[0] + np.timedelta64(twice[0], "m")
        raise InputError(f"{Path(path).name} has several prices for {moment}. Keep one.")
    means = np.where(counts > 0, by_minute(prices) / counts.clip(min=1), np.nan)
    slots = np.arange(len(dates))[:, None] * (MINUTES_A_DAY // step) + np.arange(schema.points)
    found: Array = means.reshape(-1, step).mean(axis=1)[slots]
    return found


def _minutes(reader: TableReader, schema: Schema) -> tuple[Array, Array, Array]:
    """Each price's start on the wall clock and its length, both in minutes, and the price."""
    time, name = reader.time, reader.table.name
    assert time is not None
    column, parts, n_rows = _price_column(reader), [], 0
    for rows in reader.blocks():
        if (n_rows := n_rows + len(rows.lines)) > MOST_ROWS:
            raise InputError(f"{name} has over {MOST_ROWS:,} rows.")
        times, prices = (
            read_times(rows.cells, time, reader.date_order),
            reader.numbers(rows, column),
        )
        if (times.offset == COUNTED).any():
            raise InputError(f"{name} numbers its periods. Give each one’s start, such as 16:30.")
        priced = ~np.isnan(prices)
        reader.refuse_any(priced & (times.seconds < 0), rows, time.date[0], "a date and a time")
        offsets, timed = np.broadcast_to(times.offset, priced.shape), times.seconds >= 0
        parts.append((times.seconds[timed], offsets[timed], prices[timed], times.has_2400))
    if sum(len(part[0]) for part in parts) < 2:
        raise InputError(f"{name} needs at least two prices.")
    seconds, offsets, prices = (np.concatenate([part[at] for part in parts]) for at in range(3))
    if schema.timezone and (offsets == NAIVE).all():
        offsets = _offsets_by_header(name, time.header, seconds, schema.timezone)
    is_naive = offsets == NAIVE
    instants = seconds - np.where(is_naive, 0, offsets)
    distinct, positions = np.unique(instants, return_inverse=True)
    if len(distinct) < 2:
        raise InputError(f"All prices of {name} are for the same time.")
    # A price lasts until the next one if that is the pace around it, so a gap stays a gap.
    gaps = np.pad(np.diff(distinct), 2, mode="reflect")
    earlier, before, after, later = gaps[:-3], gaps[1:-2], gaps[2:-1], gaps[3:]
    is_end = vocabulary.END(time.header) and not vocabulary.START(time.header)
    is_end = is_end or any(part[3] for part in parts)
    own, beyond = (before, earlier) if is_end else (after, later)
    lengths = np.where(own == beyond, own, np.minimum(before, after))[positions]
    seconds, instants = seconds - lengths * is_end, instants - lengths * is_end
    if schema.timezone:
        walls = instants + zone_named(schema.timezone).offset_at(instants)
        seconds = np.where(is_naive, seconds, walls)
    elif (offsets == 0).all():
        raise InputError(f"{name} is in UTC, but the dataset has no time zone. Give local times.")
    priced, kwh = ~np.isnan(prices), reader.kwh_in_a_unit(column)
    return seconds[priced] // 60, lengths[priced] // 60, prices[priced] / kwh


def _offsets_by_header(name: str, header: str, walls: Array, zone: str) -> Array:
    """Europe's markets publish in CET, whatever the meters' own zone."""
    clock = StatedClock.of(header)
    if not (clock and clock.differs_from(zone, walls)):
        return np.full(len(walls), NAIVE)
    if not clock.is_regional:
        raise InputError(
            f"The header of {name} says {clock.name}, which is not always the time in {zone}. "
            "Write each time with its offset or, if they are local, take that out of the header."
        )
    return zone_named(clock.name).offset_of_wall(walls)


def _price_column(reader: TableReader) -> str:
    assert reader.time is not None
    times = {*reader.time.names, *reader.time.unused}
    numeric = [
        name
        for name in reader.table.columns
        if name not in times and reader.head.labels(name) and reader.head.holds_numbers(name)
    ]
    named = [name for name in numeric if re.search(PRICE, name)] or numeric
    if len(named) != 1:
        found = f"has {', '.join(map(repr, named[:5]))}" if named else "has none of plain numbers"
        raise InputError(f"{reader.table.name} needs one column of prices, but {found}.")
    return named[0]
