"""Dated load for customers without readings: their profiles, scaled to their annual energy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from engine.analysis.segmented import leaf_positions
from engine.apply.counts import UnmatchedCounts
from engine.apply.customers import Customers
from engine.apply.intervals import ClockIntervals
from engine.apply.matching import Matcher
from engine.dataset import Shard
from engine.errors import InputError, MissingOption
from engine.formatting import count_of
from engine.jit import Array
from engine.progress import Progress, silent
from engine.tree import Tree
from engine.tree.profile_curves import terms_of
from engine.tree.profile_terms import ProfileTerms
from engine.tree.uncertain_routing import likeliest
from engine.tree.weather import is_temperature

DAYS_A_BATCH = 100_000
ROWS_A_FRAME = 1_000_000
HOURS_A_YEAR = 8766
# A year whose import and export cancel to less than this cannot be scaled to a net figure.
LEAST_NET_SHARE = 0.05
MOST_DEGREES = 50


@dataclass(frozen=True, eq=False)
class CustomerDays:
    """Some customers on every date. All arrays are by customer and then by date."""

    # The position of their leaf, and of their day among the rows of `matrix`.
    leaves: Array
    days: Array
    matrix: Array
    temperatures: Array


@dataclass
class Portfolio:
    matcher: Matcher
    customers: Customers
    intervals: ClockIntervals
    # Degrees that are added to the weather once each customer's size has been set.
    warmer: float = 0.0
    progress: Progress = field(default=silent)
    # The dates on which some temperature lies outside the range that was fitted to.
    beyond_range: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.warmer and not self.terms.weather:
            raise MissingOption("The tree's profiles do not follow any temperature.", "warmer")
        if not abs(self.warmer) <= MOST_DEGREES:
            raise MissingOption(
                f"The weather can shift by {MOST_DEGREES} degrees at most.", "warmer"
            )

    @property
    def tree(self) -> Tree:
        return self.matcher.tree

    @cached_property
    def terms(self) -> ProfileTerms:
        return terms_of(self.tree)

    @cached_property
    def coefficients(self) -> Array:
        """(leaves, terms, points)"""
        return np.array([self.tree.profile_of(leaf.id).coefficients for leaf in self.tree.leaves])

    def total(self) -> Array:
        """(dates, points): the kW of all customers together."""
        curves = np.zeros((len(self.intervals.dates), self.intervals.points))
        # One customer stands for all who are like them, so few are sent through the year.
        alike = self.customers.first_alike(self.tree)
        together = np.bincount(alike, self.customers.annual_kwh)
        for some, found, per_kwh in self._batches(np.bincount(alike)):
            scales = per_kwh * together[some]
            for leaf in np.unique(found.leaves):
                who, dates = np.nonzero(found.leaves == leaf)
                sums = np.zeros((len(curves), found.matrix.shape[1]))
                np.add.at(sums, dates, scales[who, None] * found.matrix[found.days[who, dates]])
                curves += sums @ self.coefficients[leaf]
        return curves

    def by_customer(self) -> Iterator[pl.DataFrame]:
        """`customer`, `start`, `kw`, `kwh` and `segment`, some customers at a time."""
        line, ids = self.intervals, np.array([leaf.id for leaf in self.tree.leaves])
        size = max(1, ROWS_A_FRAME // len(line.hours))
        for batch, found, per_kwh in self._batches(np.ones(len(self.customers.names))):
            names, scales = self.customers.names[batch], per_kwh * self.customers.annual_kwh[batch]
            for first in range(0, len(names), size):
                some = slice(first, first + size)
                leaves, days = found.leaves[some], found.days[some]
                kw = np.empty((*leaves.shape, line.points))
                for leaf in np.unique(leaves):
                    kw[leaves == leaf] = (
                        found.matrix[days[leaves == leaf]] @ self.coefficients[leaf]
                    )
                who = names[some].gather(np.arange(len(kw)).repeat(len(line.hours)))
                frame = self.frame(kw * scales[some, None, None])
                frame.insert_column(0, who.rename("customer"))
                yield frame.with_columns(segment=ids[leaves[:, line.curves]].ravel())

    def frame(self, curves: Array) -> pl.DataFrame:
        """`start`, `kw` and `kwh`, from kW by customer, date and slot."""
        line = self.intervals
        kw, starts = curves[:, line.curves, line.slots], pl.concat([line.starts] * len(curves))
        return pl.DataFrame({"start": starts, "kw": kw.ravel(), "kwh": (kw * line.hours).ravel()})

    def notes(self) -> list[str]:
        """Sentences on what was assumed. They are known once the load has been worked out."""
        terms, notes = self.terms, self.matcher.counts.notes()
        given = {*self.customers.joined, *self.matcher.calendar(self.intervals.dates[:1])}
        wanted = [terms.weather.mean] if terms.weather else []
        wanted += [each.name for each in terms.categories]
        if lacking := [name for name in wanted if name not in given]:
            notes.append(
                f"No table gives {', '.join(map(repr, lacking))}, so the fitted period’s normal "
                "for the time of year is used."
                + " Name a country for its public holidays."
                * (terms.holiday in lacking)
            )
        if terms.weather and self.beyond_range:
            notes.append(
                f"On {count_of(len(self.beyond_range), 'date')} the temperature is outside the "
                f"{terms.weather.coldest:.3g} to {terms.weather.warmest:.3g} degrees that the "
                "profiles were fitted to. Their slopes are carried on there."
            )
        if not self.intervals.whole_years:
            notes.append(
                "These dates are not whole years, so each customer is sized by a year of normal "
                "weather, made of the seasons that the tree has seen."
            )
        return notes

    def _batches(self, stand_for: Array) -> Iterator[tuple[Array, CustomerDays, Array]]:
        """Customers, their days, and what scales their profiles to 1 kWh a year.

        `stand_for` is how many each customer counts as. Those with none are passed over.
        """
        dates, chosen = self.intervals.dates, np.flatnonzero(stand_for)
        counts = self.matcher.counts = UnmatchedCounts(unreadable=self.customers.unreadable)
        size = max(1, DAYS_A_BATCH // len(dates))
        for first in range(0, len(chosen), size):
            self.progress("Making the profiles", first / len(chosen))
            some = chosen[first : first + size]
            names, annual = self.customers.names[some], self.customers.annual_kwh[some]
            columns, on = self.customers.on_dates(some, dates), np.tile(dates, len(names))
            rows = self.matcher.matched(len(on), columns, on, stand_for[some].repeat(len(dates)))
            found = self._days(rows, 0)
            self._check_temperatures(found)
            net, gross = self._annual_energy(found)
            _check_scalable(names, annual, net, gross)
            found = self._days(rows, self.warmer) if self.warmer else found
            self.beyond_range.update(np.flatnonzero(self._is_beyond(found).any(axis=0)).tolist())
            yield some, found, np.divide(1, net, np.zeros(len(names)), where=annual != 0)
        for name in self.customers.attributes:
            counts.count_once(name, len(dates))
        counts.refuse_gaps(self.customers.source, self.customers.weather)

    def _days(self, rows: Shard, warmer: float) -> CustomerDays:
        terms, n_dates, table = self.terms, len(self.intervals.dates), rows.attributes
        if warmer and terms.weather:
            terms = replace(
                terms, weather=replace(terms.weather, normal=terms.weather.normal + warmer)
            )
            for each in {*self.tree.schema.attributes, *terms.attributes}:
                if is_temperature(each) and each.name in table.schema.names:
                    shifted = pa.array(rows.column(each) + warmer)
                    table = table.set_column(
                        table.schema.names.index(each.name), each.name, shifted
                    )
        rows = replace(rows, attributes=table)
        days, day_of_row = terms.read(rows, np.arange(rows.n_rows) // n_dates).distinct()
        leaves = leaf_positions(self.tree)[likeliest(self.tree, rows)]
        by_row = (leaves, day_of_row, terms.mean_temperatures(days)[day_of_row])
        leaves, day_of_row, degrees = (each.reshape(-1, n_dates) for each in by_row)
        return CustomerDays(leaves, day_of_row, terms.matrix(days), degrees)

    def _is_beyond(self, found: CustomerDays) -> Array:
        if not (weather := self.terms.weather):
            return np.zeros(found.leaves.shape, bool)
        return (found.temperatures < weather.coldest) | (found.temperatures > weather.warmest)

    def _check_temperatures(self, found: CustomerDays) -> None:
        if (weather := self.terms.weather) and self._is_beyond(found).mean() > 0.5:
            median = np.median(found.temperatures)
            # Weather in the other scale lies far outside, and not just in another season.
            if not weather.coldest - 10 <= median <= weather.warmest + 10:
                raise InputError(
                    f"The temperatures of {self.customers.source} are around {median:.3g}, and the "
                    f"tree's were {weather.coldest:.3g} to {weather.warmest:.3g}. Give them in the "
                    "same unit."
                )

    def _annual_energy(self, found: CustomerDays) -> tuple[Array, Array]:
        """For each customer's unscaled profile: a year's net kWh, and roughly its gross kWh."""
        normal = self._normal_years[found.leaves[:, 0]]
        net, gross = HOURS_A_YEAR * normal.T
        if years := self.intervals.whole_years:
            net = np.zeros(len(normal))
            for leaf in np.unique(found.leaves):
                who, dates = np.nonzero(found.leaves == leaf)
                by_term = (self.intervals.slot_hours @ self.coefficients[leaf].T)[dates]
                kwh = np.einsum("rt,rt->r", found.matrix[found.days[who, dates]], by_term)
                net += np.bincount(who, kwh, len(net)) / years
        return net, gross

    @cached_property
    def _normal_years(self) -> Array:
        """By leaf: the mean load in a normal year, and its mean size, of the customers in it.

        They stay all year in the node at which the tree first asks about the day.
        """
        matrix, found = self.terms.matrix(self.terms.normal_year()), []
        for leaf in self.tree.leaves:
            forks = (fork for fork, _ in self.tree.path(leaf.id))
            by_day = (
                fork
                for fork in forks
                if fork.split and self.tree.attributes[fork.split.attribute].varies_by != "meter"
            )
            curves = matrix @ self.tree.profile_of(next(by_day, leaf).id).coefficients
            found.append((curves.mean(), np.abs(curves).mean()))
        return np.array(found)


def _check_scalable(
    names: Sequence[str] | pl.Series, annual: Array, net: Array, gross: Array
) -> None:
    wrong = (annual != 0) & (net * np.sign(annual) <= LEAST_NET_SHARE * gross)
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(
            f"The profile of {names[at]!r} cannot be scaled to {annual[at]:g} kWh: over the year, "
            "its segments' load is close to zero or of the other sign."
        )
