"""Choose a profile's terms from a sample of the meters: its thresholds, normals and seasons."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from engine.backends.base import MergingPass
from engine.backends.blas import one_blas_thread
from engine.dataset import Schema, ShardSource
from engine.growth.compute import Runner
from engine.growth.profiles.rows import ProfileReader
from engine.growth.rows.weights import passes_filter
from engine.jit import Array
from engine.tree import Tree
from engine.tree.profile_terms import (
    CONSTANT,
    DAYS_A_YEAR,
    HARMONICS,
    ON_WORKING_DAYS,
    WORKING,
    KnownDays,
    ProfileTerms,
    Weather,
    day_of_year,
    days_apart,
    distinct_rows,
)
from engine.tree.weather import find_weather

# The sample holds whole meters: about this many rows, and at least this many meters.
SAMPLE_ROWS, SAMPLE_METERS = 50_000, 100
# The most levels of the date's own attributes that get a term.
MOST_LEVELS = 8
# With fewer dates than this, the weather cannot be told from the day of the week.
FEWEST_DATES_FOR_WEATHER = 14
# A normal temperature is a mean over about this many days on either side.
NORMAL_DAYS = 10
# A threshold leaves at least this share of the days on either side.
LEAST_DAYS = 0.1


@dataclass(frozen=True, eq=False)
class SamplePass(MergingPass):
    reader: ProfileReader
    share: float
    stage = "Finding how the load follows the weather"

    def start(self) -> list[tuple[KnownDays, Array, Array]]:
        """For each shard: its distinct days, and each one's weight and weighted mean load."""
        return []

    def add(self, parts: list[tuple[KnownDays, Array, Array]], source: ShardSource) -> None:
        shard = source.load()
        chosen = passes_filter(self.reader.settings.rows, shard)
        chosen &= shard.meter_keys() & (2**20 - 1) < ceil(self.share * 2**20)
        if not chosen.any():
            return
        rows = self.reader.read(shard if chosen.all() else shard.select(np.flatnonzero(chosen)))
        known = np.isfinite(rows.curves)
        kw = rows.curves.sum(axis=1, where=known, dtype=float) / known.sum(axis=1).clip(min=1)
        weights = rows.weights * rows.used
        sums = (np.bincount(rows.day_of_row, weights * each) for each in (rows.sizes, kw))
        parts.append((rows.days, next(sums), next(sums)))


@one_blas_thread()
def choose_terms(
    tree: Tree, schema: Schema, shards: Sequence[ShardSource], runner: Runner
) -> ProfileTerms | None:
    """None unless the tree has dated curves. `schema` is the dataset's, with all attributes."""
    if not (schema.has_dates and schema.points):
        return None
    draft = _offered_terms(schema, tree.settings.ignore)
    share = max(SAMPLE_ROWS / tree.root.curves, SAMPLE_METERS / tree.root.meters)
    parts = runner.run(SamplePass(ProfileReader(draft, tree.settings, 0), share), shards)
    if not any(weights.any() for _, weights, _ in parts):
        return None
    days = KnownDays(
        *map(np.concatenate, zip(*(vars(part[0]).values() for part in parts), strict=True))
    )
    weights, totals = (np.concatenate([part[at] for part in parts]) for at in (1, 2))
    # Days are joined across shards, so that nothing depends on how the meters were divided.
    days, positions = days.select(np.flatnonzero(weights)).distinct()
    weights, totals = (np.bincount(positions, each[weights > 0]) for each in (weights, totals))

    in_year = day_of_year(days.dates)
    covered = np.unique(in_year[:, None] + np.arange(7 if schema.period == "week" else 1))
    normal_levels = tuple(
        _by_time_of_year(
            in_year, weights * (codes >= 0), np.eye(len(each.levels))[codes.clip(0)], 0.2
        )
        for each, codes in zip(draft.categories, days.levels.T, strict=True)
    )
    terms = replace(draft, weather=None, normal_levels=normal_levels)
    terms = replace(terms, covered=tuple((covered % DAYS_A_YEAR).tolist()))
    if draft.weather:
        calendar = _supported(terms, days, weights).matrix(days)
        weather = _fit_weather(draft.weather, days, calendar, weights, totals / weights)
        terms = replace(terms, weather=weather)
    return _supported(terms, days, weights)


def _offered_terms(schema: Schema, ignored: Sequence[str]) -> ProfileTerms:
    offered = [
        each
        for each in schema.attributes
        if each.varies_by != "meter" and not each.left_out and each.name not in ignored
    ]
    weather = find_weather(offered)
    holidays = [
        replace(each, levels=("no", "yes"))
        for each in offered
        if re.search("holiday|feiertag|f[eé]ri[eé]", each.name.lower())
        and set(each.levels) == {"no", "yes"}
    ]
    categories = holidays[:1]
    for each in offered:
        is_new = each.kind in ("category", "ordered") and each.name not in {
            c.name for c in categories
        }
        fits = sum(len(one.levels) - 1 for one in (*categories, each)) <= MOST_LEVELS
        if is_new and fits and len(each.levels) > 1 and not each.uncertainty:
            categories.append(each)
    holiday = holidays[0].name if holidays else ""
    return ProfileTerms(schema.period, schema.timezone, weather, tuple(categories), holiday)


def _supported(terms: ProfileTerms, days: KnownDays, weights: Array) -> ProfileTerms:
    """Without the terms that never vary, and without annual waves unless a year is covered."""
    has_year = len(terms.normal_year().dates) == DAYS_A_YEAR - 1
    spreads = {CONSTANT: 0.0}
    for name, values in terms.columns(days).items():
        plain = name.removesuffix(ON_WORKING_DAYS)
        # A second term for working days needs its first term, and both kinds of day.
        has_parts = plain == name or {plain, WORKING} <= spreads.keys()
        if np.ptp(values) > 1e-9 and has_parts and (has_year or plain not in HARMONICS):
            spreads[name] = float(np.sqrt(np.cov(values, aweights=weights, ddof=0)))
    return replace(terms, names=tuple(spreads), spreads=np.array([*spreads.values()]))


def _by_time_of_year(in_year: Array, weights: Array, values: Array, width: float) -> Array:
    """(days of the year, columns): means over the nearest days that have a value."""
    totals = np.zeros((DAYS_A_YEAR, values.shape[1] + 1))
    np.add.at(totals, in_year, weights[:, None] * np.column_stack([values, np.ones(len(values))]))
    known = np.flatnonzero(totals[:, -1])
    if not len(known):
        return totals[:, :-1]
    apart = days_apart(known)
    nearness = np.exp(-0.5 * ((apart - apart.min(axis=1, keepdims=True)) / width) ** 2)
    sums = nearness @ totals[known]
    return np.asarray(sums[:, :-1] / sums[:, -1:]).round(3)


def _fit_weather(
    draft: Weather, days: KnownDays, calendar: Array, weights: Array, load: Array
) -> Weather | None:
    known = ~np.isnan(days.temperature)
    if len(distinct_rows(days.dates[known].view(np.int64))[0]) < FEWEST_DATES_FOR_WEATHER:
        return None
    days, weights = days.select(np.flatnonzero(known)), weights[known]
    degrees, has_maximum = days.temperature, ~np.isnan(days.maximum)
    heating, cooling = _thresholds(degrees, calendar[known], weights, load[known])
    weather = replace(
        draft,
        maximum="",
        heating_below=heating,
        cooling_above=cooling,
        coldest=float(degrees.min()),
        warmest=float(degrees.max()),
        normal=_by_time_of_year(day_of_year(days.dates), weights, degrees[:, None], NORMAL_DAYS)[
            :, 0
        ],
    )
    if not has_maximum.any():
        return weather
    rise = float(np.mean(days.maximum - degrees, where=has_maximum).round(2))
    hot = np.quantile(days.maximum[has_maximum], 1 - 2 * LEAST_DAYS)
    return replace(weather, maximum=draft.maximum, hot_above=float(hot.round()), usual_rise=rise)


def _thresholds(
    degrees: Array, calendar: Array, weights: Array, load: Array
) -> tuple[float, float]:
    """The whole degrees from which rising lines explain most of what the calendar leaves."""
    low, high = np.quantile(degrees, [LEAST_DAYS, 1 - LEAST_DAYS]).round()
    cuts = np.arange(low, high + 1)
    above = degrees[:, None] - cuts
    root = np.sqrt(weights)[:, None]
    columns = root * np.column_stack([(-above).clip(min=0), above.clip(min=0), load])
    columns -= root * calendar @ np.linalg.lstsq(root * calendar, columns, rcond=1e-9)[0]
    gram, size = columns.T @ columns, len(cuts)
    squares, products = np.diag(gram)[:-1] + 1e-9 * weights.sum(), gram[-1, :-1]
    alone = products.clip(min=0) ** 2 / squares
    # Rows are the heating threshold, and columns the cooling one, which is no lower.
    heat, cool, cross = products[:size, None], products[size:], gram[:size, size:-1]
    heat_square, cool_square = squares[:size, None], squares[size:]
    slopes = heat * cool_square - cool * cross, cool * heat_square - heat * cross
    both = (slopes[0] * heat + slopes[1] * cool) / (heat_square * cool_square - cross**2)
    either = np.maximum(alone[:size, None], alone[size:])
    gains = np.triu(np.where((slopes[0] > 0) & (slopes[1] > 0), both, either))
    # A side that explains nothing could lie anywhere. It goes nearest to the other one.
    ties = np.argwhere(np.triu(gains >= gains.max() * (1 - 1e-9)))
    heating, cooling = cuts[ties[np.diff(ties).argmin()]]
    return float(heating), float(cooling)
