"""Find the columns that hold the readings, and whether each is a meter or a register of one.

A header's words only propose. A column is set aside, added to another or made a meter of its own
when the numbers or the form of the names agree. Otherwise the user is asked.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from engine.errors import InputError
from engine.ingest.detection.flows import (
    are_siblings,
    proposed_flow,
    used_flows,
)
from engine.ingest.detection.head import Head
from engine.ingest.detection.ids import (
    LEAST_UNNUMBERED,
    is_nameless,
    namesakes,
    numbered_alike,
    shape,
    without_unit_suffix,
)
from engine.ingest.detection.series import (
    MAX_COMPARED,
    SeriesEvidence,
    agree,
    follows_sun,
    overlap,
    take_turns,
)
from engine.ingest.formats.header import is_unnamed
from engine.ingest.mapping import Flow, Mapping, OpenQuestion, open_question
from engine.ingest.parsing import vocabulary
from engine.ingest.parsing.vocabulary import Measure
from engine.jit import Array

# Fewer series than this, in one unit, may well be the directions or the tariffs of one meter.
LEAST_SERIES = 5
# Series in MW or MWh are those of plants and grids, and not the circuits behind one meter.
GRID_FACTOR = 1000


@dataclass(frozen=True)
class ValueColumns:
    flows: dict[str, Flow]
    each_a_meter: bool = False


@dataclass
class ValueFinder:
    head: Head
    mapping: Mapping
    meter: str | None
    times: Sequence[str]
    # Each row's second of the day, where rows have a time of day.
    clock: Array | None
    # By column of numbers, the column that holds its unit.
    units: dict[str, str] = field(default_factory=dict)
    _families: dict[tuple[str, ...], list[str]] = field(default_factory=dict)

    @property
    def evidence(self) -> SeriesEvidence:
        return SeriesEvidence(self.head, self.meter)

    def find(self, columns: Sequence[str], given: dict[str, Flow]) -> ValueColumns:
        """`columns` have no role yet, except those that are `given` one as readings."""
        pool = self._candidates(columns)
        found = self._propose(pool) if pool else None
        if found and found.each_a_meter and self.mapping.layout is None:
            self._check_total(pool, given)
        if found and given.keys() <= found.flows.keys():
            changed = {flow for name, flow in given.items() if flow != found.flows[name]}
            flows = found.flows | given
            doubtful = [c for c in flows if c not in given and flows[c] in changed]
            if found.each_a_meter or not doubtful:
                return ValueColumns(flows, found.each_a_meter)
            raise self._which_role(doubtful[0])
        if not given:
            raise self._which_columns(pool, columns)
        if doubtful := [column for column in pool if column not in given]:
            if self.mapping.layout != "meters":
                raise self._which_role(doubtful[0])
            given = _imported(doubtful) | given
        return self._arranged(given, must_ask=True)

    def chosen(self, values: Sequence[str], given: dict[str, Flow]) -> ValueColumns:
        """For the columns that the mapping lists. One alone is the load, whatever it is called."""
        singled_out = len(values) == 1 and self.mapping.channel is None
        flows = {c: "import" if singled_out else self.flow(c) or "import" for c in values}
        found = self._arranged(flows | given, must_ask=False)
        if found.each_a_meter:
            return ValueColumns(_imported(values) | given, True)
        return found

    def _arranged(self, flows: dict[str, Flow], must_ask: bool) -> ValueColumns:
        """Settle whether columns that are known to be readings are a meter each."""
        if self.mapping.layout or self.meter or len(flows) == 1:
            return ValueColumns(flows, self.mapping.layout == "meters")
        names = list(flows)
        sides = [[c for c in names if flows[c] == flow] for flow in set(flows.values())]
        mixes_codes = len(set(map(vocabulary.is_code, names))) > 1
        if not mixes_codes and all(map(self._add_up, sides)):
            return ValueColumns(flows)
        if must_ask and self._family(names) != names:
            text = (
                f"{self.head.name}: is each of {_listed(names)} a meter of its own, or are they "
                "registers of one meter, which add up?"
            )
            raise open_question("layout", text, ("meters", "readings"))
        return ValueColumns(flows, True)

    def _candidates(self, columns: Sequence[str]) -> list[str]:
        """The columns of numbers that may be readings, by their unit and their cells."""
        head, first = self.head, self.head.cells.column_names[0]
        numeric = [
            column
            for column in columns
            if head.holds_numbers(column)
            and not (
                column == first and self.evidence.counts_rows(column) and not self._measure(column)
            )
            and not head.holds_long_ids(column)
        ]
        if foreign := set(filter(self._has_other_unit, numeric)):
            # After `M1` and `M2`, the column `M3` is not in cubic metres.
            family = set(self._family(numeric))
            foreign -= family if 2 * len(foreign & family) <= len(family) else set()
            numeric = [column for column in numeric if column not in foreign]
        numeric = [column for column in numeric if not is_unnamed(column)] or numeric
        stated = [column for column in numeric if self._measure(column)]
        bare = [column for column in numeric if not self._measure(column)]
        pool = self._beside_units(stated, bare) if stated else self._without_others(bare)
        if self.mapping.layout != "meters" or self._are_meters(pool):
            return pool
        return stated + namesakes(bare, [column for column in bare if not _names_other(column)])

    def _beside_units(self, stated: list[str], bare: list[str]) -> list[str]:
        """Columns that state a unit go before the others, unless they cannot be the load."""
        kept = self._without_restatements(stated)
        rivals = [
            c for c in bare if not vocabulary.is_other_quantity(c) and self.evidence.varies(c)
        ]
        lacks_load = all(
            self.flow(c) == "export" or self.evidence.is_constant(c) or self._is_unlike_load(c)
            for c in kept
        )
        if lacks_load or (
            len(rivals) > 1 and any(self.evidence.is_sum(c, rivals) for c in kept[:3])
        ):
            return [*kept, *rivals]
        return [*kept, *(c for c in rivals if vocabulary.LOAD(c) and not self._is_register(c))]

    def _without_others(self, columns: list[str]) -> list[str]:
        """Among columns without a unit, drop those that the readings can be told from."""
        plain = [column for column in columns if not _names_other(column)]
        if family := self._family(plain) or self._many_alike(plain):
            meters = set(namesakes(columns, family))
            others = (c for c in plain if c not in meters and not self._is_fixed(c))
            kept = meters | {
                column for column in others if not self.evidence.is_sum(column, family)
            }
            return [column for column in columns if column in kept]
        live = [c for c in columns if not self._is_fixed(c) or self.flow(c)] or columns
        named = [column for column in live if column in plain and _names_readings(column)]
        if not named or all(self.flow(column) == "export" for column in named):
            return live
        rivals = [c for c in live if c in plain and c not in named and self.evidence.varies(c)]
        rivals = [column for column in rivals if not self._is_balance(column, named)]
        # A column of units stands beside the readings that it is about.
        is_settled = len(named) == 1 and named[0] in self.units
        return self._without_restatements(named) + ([] if is_settled else rivals)

    def _without_restatements(self, columns: list[str]) -> list[str]:
        """Drop a column where its name says that it is not metered, and its numbers agree."""
        if len(columns) == 1:
            return columns
        family = self._family(columns)
        known, exports = set(family), any(map(vocabulary.EXPORTED, columns))

        numbers = self.head.numbers

        def restates(column: str) -> bool:
            others = [other for other in columns[:MAX_COMPARED] if other != column]
            if vocabulary.FORECAST(column):
                actual = (other for other in others if not vocabulary.FORECAST(other))
                return any(
                    agree(numbers(other), numbers(column), tolerance=0.3) for other in actual
                )
            if vocabulary.GENERATED(column) and not vocabulary.EXPORTED(column):
                # What panels make is not what the meter sends out.
                return exports
            if self._is_balance(column, others) or any(self._is_rate(column, c) for c in others):
                return True
            if self._is_register(column):
                return not all(map(self._is_register, others))
            if self.evidence.is_constant(column) and not self.flow(column):
                alike = all(self._measure(other) == self._measure(column) for other in others)
                is_sure = not alike or vocabulary.CAPACITY(column)
                return is_sure and not all(map(self.evidence.is_constant, others))
            return bool(family) and self.evidence.is_sum(column, family)

        tested = columns if len(columns) <= MAX_COMPARED or family else []
        dropped = {column for column in tested if column not in known and restates(column)}
        return [column for column in columns if column not in dropped] or columns

    def _propose(self, pool: list[str]) -> ValueColumns | None:
        as_meters = ValueColumns(_imported(pool), True)
        if self.mapping.layout == "meters":
            return as_meters
        if len(pool) == 1:
            (only,) = pool
            # `kWh/kvarh` heads readings of both kinds, which a label then tells apart.
            if proposed_flow(re.sub(r"(?i)/ ?k?varh?", "", only)) == "ignored":
                return None
            is_named = (_names_readings(only) and not _names_other(only)) or self._measure(only)
            if not is_named and (self.evidence.is_constant(only) or _names_other(only)):
                return None
            return ValueColumns({only: self.flow(only) or "import"})
        if self.mapping.layout is None and self._are_meters(pool):
            return as_meters
        flows = {column: self.flow(column) for column in pool}
        unnamed = [column for column in pool if flows[column] is None]
        if len(unnamed) == 1 and "import" not in flows.values() and _is_plain_load(unnamed[0]):
            flows[unnamed[0]] = "import"
        known = {column: flow for column, flow in flows.items() if flow}
        sides = ([c for c in known if known[c] == flow] for flow in used_flows(self.mapping))
        mixes_codes = len(set(map(vocabulary.is_code, pool))) > 1
        if len(known) == len(pool) and not mixes_codes and all(map(self._add_up, sides)):
            return ValueColumns(known)
        return None

    def _are_meters(self, pool: list[str]) -> bool:
        """They must be alike in unit and look like ids, and their numbers must be unrelated."""
        if self.meter or len(pool) < 2 or len(set(map(self._measure, pool))) > 1:
            return False
        is_family = self._family(pool) == pool
        if not is_family and len(self._many_alike(pool)) < len(pool) - len(pool) // 10:
            return False
        if len(pool) > MAX_COMPARED:
            return True
        if not self._measure(pool[0]) and len(set(map(self.evidence.is_level, pool))) > 1:
            return False
        measure = self._measure(pool[0])
        is_grid = measure is not None and measure.factor >= GRID_FACTOR
        if not is_grid and 0 < sum(map(self._follows_sun, pool)) < len(pool):
            return False
        if is_family:
            active = [self.evidence.counting(column) for column in pool]
            return len(pool) >= LEAST_SERIES or not take_turns(active)
        # A few in which the flow turns round may be the connection and the storage of one plant.
        one_way = not any((self.head.numbers(column) < 0).any() for column in pool)
        are_many = len(pool) >= LEAST_UNNUMBERED
        return (are_many or (is_grid and one_way)) and not self.evidence.are_related(pool)

    def _family(self, columns: Sequence[str]) -> list[str]:
        if self.meter:
            return []
        if (key := tuple(columns)) not in self._families:
            family = numbered_alike(columns, self.times)
            kinds = {(self._measure(name), *_kind_of(name)) for name in family}
            codes = all(map(vocabulary.is_code, family))
            self._families[key] = family if len(kinds) == 1 and not codes else []
        return self._families[key]

    def _many_alike(self, columns: Sequence[str]) -> list[str]:
        """Columns that are too many for one meter, with one stated unit or one form of name."""
        if self.meter or len(columns) < LEAST_SERIES or any(map(is_nameless, columns)):
            return []
        kinds = set(map(_kind_of, columns))
        # Among very many, a meter may happen to be called `Export Street` or `Peak Farm`.
        if len(kinds) > 1 and (len(columns) <= MAX_COMPARED or _has_many_kinds(columns)):
            return []
        if all(map(self._measure, columns)):
            return [] if are_siblings(columns) else list(columns)
        usual = Counter(map(shape, columns)).most_common(1)[0][0]
        alike = [column for column in columns if shape(column) == usual]
        return alike if usual[0] and len(alike) >= LEAST_UNNUMBERED else []

    def _add_up(self, columns: Sequence[str]) -> bool:
        """Whether columns of one direction are the registers of a meter."""
        if len(columns) < 2:
            return True
        if are_siblings(columns):
            # Phases and the registers of a named direction may count at once. Bare tariffs do not.
            named = (vocabulary.direction_of(c) is not None or vocabulary.PHASE(c) for c in columns)
            is_known = all(named) or bool(self.mapping.value)
            return is_known or not overlap([self.evidence.counting(column) for column in columns])
        if len(columns) > MAX_COMPARED or len(set(map(self._measure, columns))) > 1:
            return False
        active = [self.evidence.counting(column) for column in columns]
        if self.mapping.value and all(map(self.flow, columns)) and not self._family(columns):
            return not overlap(active)
        # A meter that starts when another stops takes a turn too, but only once.
        changes = all(np.count_nonzero(np.diff(each)) > 1 for each in active)
        return changes and take_turns(active) and not self._family(columns)

    def flow(self, column: str) -> Flow | None:
        flow = proposed_flow(column)
        return None if flow == "ignored" else flow

    def _measure(self, column: str) -> Measure | None:
        """The unit that is stated for this column alone."""
        if len(set(self.units.values())) > 1 and column in self.units:
            labels = self.head.labels(self.units[column])
            return next(filter(None, map(vocabulary.measure_in, labels)), None)
        is_price = vocabulary.COST(column) or vocabulary.MONEY(column)
        return None if is_price else vocabulary.measure_in(column)

    def _has_other_unit(self, column: str) -> bool:
        if len(set(self.units.values())) > 1 and column in self.units:
            return not self._measure(column)
        return vocabulary.names_other_unit(column)

    def _is_fixed(self, column: str) -> bool:
        """An empty column may be a meter that starts later, unless the rows have their own."""
        is_explained = bool(self.meter) or vocabulary.LABEL(column) or is_unnamed(column)
        return self.evidence.is_constant(column) or (is_explained and not self.head.labels(column))

    def _follows_sun(self, column: str) -> bool:
        return self.clock is not None and follows_sun(self.head.numbers(column), self.clock)

    def _is_unlike_load(self, column: str) -> bool:
        """Whether its name does not say that it is the load, and its numbers speak against it."""
        is_named = _is_plain_load(column) or self.flow(column) == "import"
        return not is_named and (self.evidence.is_setting(column) or self._follows_sun(column))

    def _is_register(self, column: str) -> bool:
        return vocabulary.CUMULATIVE(column) and self.evidence.is_running_total(column)

    def _is_balance(self, column: str, others: Sequence[str]) -> bool:
        """Whether it is the difference of an import and an export among the others."""
        sides = [[c for c in others if self.flow(c) == flow] for flow in ("import", "export")]
        net, numbers = self.head.numbers(column), self.head.numbers
        differences = (numbers(a) - numbers(b) for a, b in product(*sides))
        is_balance = any(agree(net, each) or agree(net, -each) for each in differences)
        return is_balance and not self.flow(column)

    def _is_rate(self, column: str, other: str) -> bool:
        """Whether it is the power of which the other is the energy."""
        mine, theirs = self._measure(column), self._measure(other)
        if not (mine and theirs and mine.is_power) or theirs.is_power:
            return False
        kw, kwh = self.head.numbers(column) * mine.factor, self.head.numbers(other) * theirs.factor
        steps = (1, 5, 10, 15, 30, 60)
        return self.flow(column) in (None, self.flow(other)) and any(
            agree(kwh, kw * minutes / 60) for minutes in steps
        )

    def _check_total(self, meters: Sequence[str], given: dict[str, Flow]) -> None:
        if (total := self.evidence.total_among(meters)) and total not in given:
            text = (
                f"{self.head.name}: {total!r} is the sum of the other meters, so as an import it "
                "would count their energy twice. What does it hold?"
            )
            raise open_question("roles", text, ("ignored", "import"), total)

    def _which_columns(self, pool: Sequence[str], columns: Sequence[str]) -> InputError:
        numeric = [c for c in columns if self.head.holds_numbers(c) and self.head.labels(c)]
        choices = list(dict.fromkeys([*pool, *numeric])) or list(columns)
        if not choices:
            return InputError(f"{self.head.name} has times, but no column of readings.")
        if len(pool) > 1 and self.mapping.channel in ("export", "net"):
            return self._which_role(pool[0])
        return open_question(
            "value", f"{self.head.name}: which column holds the readings?", choices
        )

    def _which_role(self, column: str) -> OpenQuestion:
        choices = ("import", "export", "net", "attribute", "ignored")
        return open_question(
            "roles", f"{self.head.name}: what does {column!r} hold?", choices, column
        )


def _imported(columns: Sequence[str]) -> dict[str, Flow]:
    return dict.fromkeys(columns, "import")


def _names_readings(column: str) -> bool:
    return vocabulary.is_load(column) or vocabulary.VALUE(column)


def _names_other(column: str) -> bool:
    """`Wind speed` does. `Current usage` may be either, and `Energy cost` is a cost."""
    is_derived = vocabulary.COST(column) or vocabulary.MONEY(column) or vocabulary.FORECAST(column)
    is_other = vocabulary.is_other_quantity(column) or vocabulary.QUALITY(column)
    return is_derived or (is_other and not vocabulary.LOAD(column))


def _is_plain_load(column: str) -> bool:
    """Whether it says only that it is energy, and is not the name of a meter or a circuit."""
    rest = vocabulary.VALUE.removed_from(vocabulary.LOAD.removed_from(column))
    return not rest or vocabulary.is_unit(rest)


def _kind_of(column: str) -> tuple[bool, ...]:
    kinds = (vocabulary.IMPORTED, vocabulary.EXPORTED, vocabulary.TOTAL, vocabulary.FORECAST)
    return tuple(kind(column) for kind in kinds)


def _has_many_kinds(columns: Sequence[str]) -> bool:
    usual = Counter(map(_kind_of, columns)).most_common(1)[0][1]
    return usual < 0.9 * len(columns) or any(map(_is_total, columns))


def _is_total(column: str) -> bool:
    return vocabulary.TOTAL.is_all_of(without_unit_suffix(column))


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(map(repr, columns[:4])) + ", …" * (len(columns) > 4)
