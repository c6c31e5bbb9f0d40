"""Find the columns on which a table of attributes joins the curves."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from engine.dataset.schema import Attribute
from engine.errors import InputError
from engine.ingest.attributes.columns import DATE, METER
from engine.ingest.detection.head import Head
from engine.ingest.detection.time_columns import TimeColumns, find_time, under_titles
from engine.ingest.formats.table import SourceTable
from engine.ingest.mapping import RoleName
from engine.ingest.parsing import vocabulary

# These added columns hold each row's file and line, for messages.
FILE, LINE = "\0file", "\0line"


@dataclass(frozen=True)
class JoinTargets:
    """What the curves have that a table may be joined on."""

    # The ids of all meters or, in a very large dataset, enough to recognise a column of them.
    meters: Collection[str]
    meter_column: str | None
    has_dates: bool
    attributes: Sequence[Attribute]


@dataclass(frozen=True)
class JoinKeys:
    meter: str | None
    time: TimeColumns | None
    # The attributes that the table shares with the curves, by the table's header for each.
    shared: dict[str, Attribute]

    @property
    def targets(self) -> list[str]:
        """What the keys stand for among the curves: METER, names of attributes and DATE."""
        shared = [attribute.name for attribute in self.shared.values()]
        return [*[METER] * bool(self.meter), *shared, *[DATE] * bool(self.time)]

    @property
    def headers(self) -> list[str]:
        return [*filter(None, [self.meter]), *(self.time.names if self.time else ()), *self.shared]


def find_keys(
    table: SourceTable,
    head: Head,
    frame: pl.DataFrame,
    known: JoinTargets,
    roles: dict[str, RoleName],
) -> JoinKeys:
    """Propose the keys among the columns to which the user has given no role."""
    by_name = {
        vocabulary.plain(attribute.name) or attribute.name: attribute
        for attribute in known.attributes
        if attribute.uncertainty is None
    }
    free = [name for name in table.columns if name not in roles]
    meters, times = (
        [name for name in table.columns if roles.get(name) == role] for role in ("meter", "time")
    )
    meter = meters[-1] if meters else _find_meter(free, frame, known)
    others = [name for name in free if name != meter]
    time = find_time(head.cells, times or others, bool(times)) if known.has_dates else None
    time = under_titles(time, table)
    if times and not time:
        raise InputError(f"{table.name} cannot be joined on the dates in {times[0]!r}.")
    if meter and time and not times:
        # Where each meter has one row, a date is more likely that of its installation.
        once = frame.drop(LINE).unique()[meter].drop_nulls().is_unique().mean()
        plainly = vocabulary.DATE.is_all_of(time.date[0]) or len(time.date) == 3
        time = time if plainly or (isinstance(once, float) and once < 0.5) else None
    used = time.names + time.unused if time else ()
    named = {
        name: by_name.get(vocabulary.plain(name) or name) for name in others if name not in used
    }
    shared = {name: attribute for name, attribute in named.items() if attribute}
    keys = JoinKeys(meter, time, {})
    if meter or time:
        repeats = frame.select(keys.headers).drop_nulls().is_duplicated().any()
        # One site's weather must not be given to the others.
        shared = {
            name: to
            for name, to in shared.items()
            if repeats or (not meter and to.levels and to.varies_by != "date")
        }
    return replace(keys, shared=shared)


def _find_meter(columns: Sequence[str], frame: pl.DataFrame, known: JoinTargets) -> str | None:
    ids = pl.Series(list(known.meters), dtype=pl.String).implode()
    scores = {}
    for name in columns:
        distinct = frame[name].drop_nulls().unique()
        matches = int(distinct.is_in(ids).sum())
        same = vocabulary.plain(name) == vocabulary.plain(known.meter_column or "\0") != ""
        named = same or vocabulary.meter_rank(name) is not None
        # Small numbers may match by chance: occupants with meters 1, 2 and 3.
        numbers = distinct.str.contains(r"^\d{1,3}$").all()
        if matches and (
            named
            or not numbers
            or (
                name == frame.columns[0]
                and not vocabulary.CALENDAR(name)
                and not vocabulary.DATE(name)
            )
        ):
            scores[name] = (same, matches, named)
        elif same:
            scores[name] = (False, 0, True)
    return max(scores, key=scores.__getitem__, default=None)
