"""Columns of text become attributes: their kind, their levels, and a value for each curve."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from engine.dataset.schema import MONTHS, WEEKDAYS, Attribute
from engine.dataset.weather import MISSING_CODES
from engine.errors import InputError
from engine.ingest import limits
from engine.ingest.mapping import DecimalMark, Mapping
from engine.ingest.parsing import distributions, vocabulary
from engine.ingest.parsing.cells import BAR, decimal_mark, parse_numbers
from engine.ingest.parsing.typed_units import figures_in, split_units
from engine.settings import Uncertainty

# The import adds these columns to frames of attributes. No header can start with a NUL.
METER, DATE, CURVE, HOURS = "\0meter", "\0date", "\0curve", "\0hours"
_TRUTHS = {"true": "yes", "false": "no"}
_BAND = re.compile(r"([<>]=? ?\d+|\d+ ?(\+|- ?\d+))( ?[^\d\s.,-].*)?")
_CYCLES = {
    r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?": WEEKDAYS,
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|(nov|dec)(ember)?": MONTHS,
}

NUMBERS_PER_TYPO = 9
MAX_TIMED_LEVELS = 12
TEXT_AMONG_NUMBERS = "In {name!r}, text among the numbers is taken as missing"


@dataclass
class ColumnStats:
    """What a column's cells are like. The stats of parts add up."""

    spellings: Counter[str] = field(default_factory=Counter)
    numbers: int = 0
    texts: int = 0
    marks: Counter[DecimalMark] = field(default_factory=Counter)
    has_codes: bool = False
    # Among the texts, those that are a figure with a unit, by their unit.
    units: Counter[str] = field(default_factory=Counter)
    # The cells below zero, and those among them that hold a usual code for a missing value.
    negatives: int = 0
    negative_codes: Counter[float] = field(default_factory=Counter)
    # Whether it changes within a curve's day or week.
    varies: bool = False
    # Cells with bars hold samples or probabilities. These count each form, and the levels named.
    forms: Counter[str] = field(default_factory=Counter)
    share_levels: Counter[str] = field(default_factory=Counter)

    def add(self, cells: pl.Series) -> None:
        found = cells.drop_nulls().rename("text").value_counts()
        text, counts = found["text"], found["count"].to_numpy()
        numbers, unreadable = parse_numbers(text, "point")
        plain, figures = text, numbers
        if unreadable.any():
            typed = split_units(text).with_columns(found["count"])
            self.units.update(
                dict(typed.drop_nulls().group_by("unit").agg(pl.sum("count")).iter_rows())
            )
            plain = typed["figure"]
            figures = parse_numbers(plain, "point")[0]
        for at in np.flatnonzero(np.isin(figures, MISSING_CODES) & (figures < 0)):
            self.negative_codes[float(figures[at])] += int(counts[at])
        self.negatives += int(counts[figures < 0].sum())
        if text.str.contains_any([BAR, ":"]).any():
            parts = distributions.parts_of(plain)
            plain = parts["text"]
            self.forms.update(distributions.forms_of(text))
            levels = parts["level"].value_counts().head(2 * limits.MAX_LEVELS + 1)
            self.merge(ColumnStats(share_levels=Counter(dict(levels.iter_rows()))))
        mark = decimal_mark(plain)
        self.merge(
            ColumnStats(
                Counter(dict(found.head(2 * limits.MAX_LEVELS + 1).iter_rows())),
                int(counts[np.isfinite(numbers)].sum()),
                int(counts[unreadable].sum()),
                Counter([mark] if mark else []),
                bool(text.str.contains(r"^0\d+$|^\d{16,}$").any()),
            )
        )

    @property
    def uncertainty(self) -> Uncertainty | None:
        """The kind of uncertainty that most cells are written in, if any."""
        for way in (Uncertainty("samples"), Uncertainty("probabilities")):
            if 2 * self.forms[way.kind] > self.forms.total():
                return way
        return None

    @property
    def looks_numeric(self) -> bool:
        """Numbers may have a few typos among them. Codes and bands (1, 2, `3+`) are levels."""
        few = len(self.spellings) <= MAX_TIMED_LEVELS
        bands = few and any(map(_BAND.fullmatch, self.spellings))
        typos = max(self.numbers > 1, self.numbers // NUMBERS_PER_TYPO)
        return self.texts <= typos and not bands and not self.has_codes

    @property
    def unit(self) -> str:
        """The unit that most cells have. Beside bare numbers, a few may well be in another one."""
        cells = self.numbers + self.texts
        return next((unit for unit, count in self.units.items() if 2 * count > cells), "")

    @property
    def stand_ins(self) -> tuple[float, ...]:
        """Codes such as -999 stand for no value where nothing else is below zero."""
        are_alone = self.negative_codes.total() == self.negatives < self.numbers
        return tuple(sorted(self.negative_codes)) if are_alone else ()

    def as_figures(self) -> "ColumnStats":
        """The stats that the cells would have without their `unit`."""
        if not self.unit:
            return self
        bare = figures_in(pl.Series(list(self.spellings)), self.unit)
        spellings, typed = Counter(bare.to_list()), self.units[self.unit]
        return replace(
            self, spellings=spellings, numbers=self.numbers + typed, texts=self.texts - typed
        )

    def merge(self, other: "ColumnStats") -> None:
        if len(self.spellings) <= 2 * limits.MAX_LEVELS:
            self.spellings.update(other.spellings)
        if len(self.share_levels) <= 2 * limits.MAX_LEVELS:
            self.share_levels.update(other.share_levels)
        self.forms += other.forms
        self.numbers += other.numbers
        self.texts += other.texts
        self.marks += other.marks
        self.units += other.units
        self.negatives += other.negatives
        self.negative_codes += other.negative_codes
        self.has_codes |= other.has_codes
        self.varies |= other.varies


def folded(text: str) -> str:
    """Give one key to spellings that differ only in case or spacing."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return _TRUTHS.get(key, key)


@dataclass(frozen=True)
class AttributeColumn:
    """How a column's cells become one attribute or, if they change within a curve, several."""

    attribute: Attribute
    decimal: DecimalMark = "point"
    # The level of each spelling.
    levels: dict[str, str] = field(default_factory=dict)
    varies: bool = False
    # "weight" or "spread" if the column is one, since neither may be negative.
    amount: str = ""

    @property
    def name(self) -> str:
        return self.attribute.name

    def clean(self, cells: pl.Series) -> pl.Series:
        """Parse the cells into the attribute's values, or raise `BadCell`."""
        cells, way = cells.rename(self.name), self.attribute.uncertainty
        if way and way.kind == "samples":
            return distributions.read_samples(cells, self.decimal)
        if way and way.kind == "probabilities":
            return distributions.read_probabilities(cells, self.levels)
        if self.attribute.kind == "numeric":
            numbers = parse_numbers(figures_in(cells, self.attribute.unit), self.decimal)[0]
            # Within a curve, one code would spoil the whole day's mean.
            codes = MISSING_CODES if self.varies else self.attribute.missing_codes
            numbers[np.isin(numbers, codes)] = np.nan
            if self.amount:
                cause = f"but a {self.amount} cannot be negative"
                distributions.refuse_first(cells, np.flatnonzero(numbers < 0), cause)
            return pl.Series(self.name, numbers).fill_nan(None)
        return cells.replace_strict(self.levels, default=None, return_dtype=pl.String).rename(
            self.name
        )

    def summaries(self) -> dict[Attribute, pl.Expr]:
        """Aggregations over a curve's cleaned cells, each of which lasts HOURS."""
        cell, hours = pl.col(self.name), pl.col(HOURS)
        if not self.varies:
            longest = cell.sort_by(hours, descending=True, maintain_order=True)
            return {self.attribute: longest.drop_nulls().first()}
        if self.attribute.kind == "numeric":
            mean = (cell * hours).sum() / hours.filter(cell.is_not_null()).sum()
            parts = {"mean": mean.fill_nan(None), "min": cell.min(), "max": cell.max()}
        else:
            parts = {
                f"hours {level}": pl.when(cell.count() > 0).then(hours.filter(cell == level).sum())
                for level in self.attribute.levels
            }
        left_out, unit = self.attribute.left_out, self.attribute.unit
        return {
            Attribute(f"{self.name} ({part})", left_out=left_out, unit=unit): summary
            for part, summary in parts.items()
        }

    def condense(self, frame: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
        summaries = (summary.alias(made.name) for made, summary in self.summaries().items())
        return frame.group_by(keys, maintain_order=True).agg(*summaries)


def make_column(
    name: str, stats: ColumnStats, mapping: Mapping, notes: list[str], mark: DecimalMark = "point"
) -> AttributeColumn | None:
    """Choose the column's kind and levels. One that cannot be an attribute gives None.

    `mark` is the decimal mark of its file, for numbers such as `3.500` that do not prove theirs.
    """
    cells = stats.numbers + stats.texts
    if not cells:
        return None
    if stats.marks["comma"] != stats.marks["point"]:
        mark = stats.marks.most_common(1)[0][0]
    spreads = {way.spread for way in mapping.uncertain.values()}
    amount = "weight" if name == mapping.weight else "spread" if name in spreads else ""
    kind = "numeric" if amount else mapping.kinds.get(name)
    way, figures = mapping.uncertain.get(name) or stats.uncertainty, stats.as_figures()
    if way and way.kind == "samples" and name not in mapping.uncertain:
        # Cells such as `1|3` may be the ticks of a survey, which the user has called levels.
        way = way if kind in (None, "numeric") and name not in mapping.orders else None
    if way and way.kind in ("samples", "probabilities"):
        if stats.varies or amount:
            problem = f"it is a {amount}" if amount else "it changes within a curve"
            raise InputError(f"{name!r} cannot hold {way.kind}: {problem}.")
        notes.append(f"{name!r} is uncertain: its cells hold {way.kind}.")
        if way.kind == "samples":
            return AttributeColumn(Attribute(name, uncertainty=way), mark)
        plain = {text: n for text, n in stats.spellings.items() if not re.search(r"[|:]", text)}
        stats = replace(stats, spellings=Counter(plain) + stats.share_levels)
        kind = kind or "category"
    elif kind == "numeric" or (
        kind is None and (way or figures.looks_numeric) and name not in mapping.orders
    ):
        return _numeric_column(name, figures, mapping, mark, amount, notes)
    spellings: dict[str, list[str]] = {}
    # The commonest spelling names the level. In a tie, `Gas` goes before `GAS` and `gas`.
    for text in sorted(stats.spellings, key=lambda t: (-stats.spellings[t], t.isupper(), t)):
        spellings.setdefault(folded(text), []).append(text)
    most = MAX_TIMED_LEVELS if stats.varies else limits.MAX_LEVELS
    if len(spellings) > most:
        problem = f"{name!r} has over {most:,} levels, the limit"
        problem += " for text that changes within a curve." if stats.varies else "."
        if kind:
            raise InputError(problem)
        notes.append(f"Not kept: {problem}")
        return None
    levels: dict[str, str] = {}
    for key, texts in spellings.items():
        level = key if texts[0].casefold() in _TRUTHS else " ".join(texts[0].split())
        levels |= dict.fromkeys(texts, level)
        if len(texts) > 1:
            notes.append(f"In {name!r}, {', '.join(map(repr, texts))} are one level: {level!r}.")
    attribute = _with_cycle(
        Attribute(name, "category", tuple(sorted(set(levels.values()), key=_naturally)))
    )
    left_out = "" if kind else _why_left_out(attribute, cells)
    attribute = replace(attribute, left_out=left_out, uncertainty=way)
    return AttributeColumn(as_chosen(attribute, mapping), levels=levels, varies=stats.varies)


def _numeric_column(
    name: str,
    stats: ColumnStats,
    mapping: Mapping,
    mark: DecimalMark,
    amount: str,
    notes: list[str],
) -> AttributeColumn:
    if not stats.numbers:
        example = min(stats.spellings)
        raise InputError(f"{name!r} cannot be numeric: it holds text, such as {example!r}.")
    if stats.texts:
        spelt = pl.Series(sorted(stats.spellings))
        examples = ", ".join(map(repr, spelt.filter(parse_numbers(spelt, mark)[1]).head(3)))
        notes.append(f"{TEXT_AMONG_NUMBERS.format(name=name)}: {examples}.")
    stand_ins = () if amount else stats.stand_ins
    if stand_ins:
        codes = " or ".join(f"{code:g}" for code in stand_ins)
        notes.append(f"In {name!r}, {codes} is taken as missing.")
    left_out = ""
    if mapping.layout != "table" and vocabulary.restates_load(name):
        left_out = "It restates the load."
    elif vocabulary.LABEL(name) or vocabulary.meter_rank(name) == 0:
        left_out = "It is an id."
    attribute = Attribute(name, left_out=left_out, unit=stats.unit, stand_ins=stand_ins)
    return AttributeColumn(attribute, mark, varies=stats.varies, amount=amount)


def _why_left_out(attribute: Attribute, cells: int) -> str:
    levels = attribute.levels
    if (vocabulary.LABEL(attribute.name) or vocabulary.meter_rank(attribute.name) == 0) and (
        len(levels) == cells or len(levels) > 50
    ):
        return "It is an id or a name."
    if vocabulary.COST(attribute.name) and re.search(r"\d", levels[0]):
        return "It restates the load."
    if len(levels) >= 20 and len(levels) > 0.8 * cells:
        return "Nearly every value is different."
    return "It is free text." if sum(map(len, levels)) > 60 * len(levels) else ""


def _with_cycle(attribute: Attribute) -> Attribute:
    for pattern, cycle in _CYCLES.items():
        levels = attribute.levels
        if len(levels) > 2 and all(re.fullmatch(pattern, level.lower()) for level in levels):
            ordered = sorted(levels, key=lambda level: cycle.index(level[:3].title()))
            return replace(attribute, kind="cyclic", levels=tuple(ordered))
    return attribute


def resolve_attributes(attributes: Sequence[Attribute], mapping: Mapping) -> list[Attribute]:
    """Apply the mapping's kinds, orders and uncertainty, and drop the column of weights."""
    made = {attribute.name: attribute for attribute in attributes}
    if mapping.weight and mapping.weight not in made:
        raise InputError(f"No column {mapping.weight!r} gives each curve one weight.")
    spreads = [way.spread for way in mapping.uncertain.values() if isinstance(way.spread, str)]
    # A kind applies to the column that `name (mean)` and the like are made of.
    unknown = [
        name
        for name in (*mapping.kinds, *mapping.orders)
        if not any(known == name or known.startswith(f"{name} (") for known in made)
    ]
    for name in unknown + [name for name in (*mapping.uncertain, *spreads) if name not in made]:
        raise InputError(f"There is no attribute {name!r}. There are: {', '.join(made)}.")
    for name, way in mapping.uncertain.items():
        if way.kind in ("gaussian", "uniform") and made[name].kind != "numeric":
            raise InputError(f"{name!r} is not a number, so it cannot be {way.kind}.")
        if way.spread in (name, mapping.weight):
            raise InputError(f"The spread of {name!r} needs a column of its own.")
        made[name] = replace(made[name], uncertainty=way)
    return [as_chosen(each, mapping) for name, each in made.items() if name != mapping.weight]


def as_chosen(attribute: Attribute, mapping: Mapping) -> Attribute:
    """Give the attribute the kind and the order of levels that the user has asked for."""
    order = [folded(level) for level in mapping.orders.get(attribute.name, ())]
    usual = "ordered" if order and attribute.kind == "category" else attribute.kind
    kind = mapping.kinds.get(attribute.name, usual)
    if (kind == "numeric") != (attribute.kind == "numeric"):
        raise InputError(f"{attribute.name!r} is made by the import and cannot be {kind}.")
    unplaced = [level for level in attribute.levels if folded(level) not in order]
    if order and unplaced:
        raise InputError(f"The order of {attribute.name!r} lacks the level {unplaced[0]!r}.")
    levels = sorted(attribute.levels, key=lambda level: order.index(folded(level)) if order else 0)
    return replace(attribute, kind=kind, levels=tuple(levels))


def _naturally(level: str) -> tuple[float, list[str]]:
    """Sort numbers by their value, and `B2` before `B10`."""
    number = float(level) if re.fullmatch(r"-?\d+(\.\d+)?", level) else np.inf
    parts = re.split(r"(\d+)", level.casefold())
    return number, [part.zfill(20) if part.isdigit() else part for part in parts] + [level]
