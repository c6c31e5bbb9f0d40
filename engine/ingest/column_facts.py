"""What a column of text is like, gathered a part at a time before it becomes an attribute."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from engine.dataset.schema import Uncertainty
from engine.ingest import distributions, limits
from engine.ingest.cells import BAR, decimal_mark, parse_numbers
from engine.ingest.mapping import DecimalMark

NUMBERS_A_SLIP = 9
MAX_TIMED_LEVELS = 12


@dataclass
class Facts:
    """What a column's cells are like. The facts of parts add up."""

    spellings: Counter[str] = field(default_factory=Counter)
    numbers: int = 0
    texts: int = 0
    marks: Counter[DecimalMark] = field(default_factory=Counter)
    has_codes: bool = False
    # Whether it changes within a curve's day or week.
    varies: bool = False
    # Of cells with bars: what stands between them, and the levels that it names.
    forms: Counter[str] = field(default_factory=Counter)
    share_levels: Counter[str] = field(default_factory=Counter)

    def add(self, cells: pl.Series) -> None:
        found = cells.drop_nulls().rename("text").value_counts()
        text, counts = found["text"], found["count"].to_numpy()
        numbers, unreadable = parse_numbers(text, "point")
        plain = text
        if text.str.contains_any([BAR, ":"]).any():
            parts = distributions.parts_of(text)
            plain = parts["text"]
            self.forms.update(distributions.forms_of(text))
            levels = parts["level"].value_counts().head(2 * limits.MAX_LEVELS + 1)
            self.merge(Facts(share_levels=Counter(dict(levels.iter_rows()))))
        mark = decimal_mark(plain)
        self.merge(
            Facts(
                Counter(dict(found.head(2 * limits.MAX_LEVELS + 1).iter_rows())),
                int(counts[np.isfinite(numbers)].sum()),
                int(counts[unreadable].sum()),
                Counter([mark] if mark else []),
                bool(text.str.contains(r"^0\d+$|^\d{16,}$").any()),
            )
        )

    @property
    def uncertainty(self) -> Uncertainty | None:
        """That which the cells show by themselves."""
        for way in (Uncertainty("samples"), Uncertainty("probabilities")):
            if 2 * self.forms[way.kind] > self.forms.total():
                return way
        return None

    @property
    def looks_numeric(self) -> bool:
        """Numbers with the odd slip among them; not codes, nor bands such as 1, 2, `3+`."""
        few = len(self.spellings) <= MAX_TIMED_LEVELS
        bands = few and any(
            re.fullmatch(r"[<>]=? ?\d+|\d+ ?(\+|- ?\d+)", text) for text in self.spellings
        )
        slips = max(self.numbers > 1, self.numbers // NUMBERS_A_SLIP)
        return self.texts <= slips and not bands and not self.has_codes

    def merge(self, other: "Facts") -> None:
        if len(self.spellings) <= 2 * limits.MAX_LEVELS:
            self.spellings.update(other.spellings)
        if len(self.share_levels) <= 2 * limits.MAX_LEVELS:
            self.share_levels.update(other.share_levels)
        self.forms += other.forms
        self.numbers += other.numbers
        self.texts += other.texts
        self.marks += other.marks
        self.has_codes |= other.has_codes
        self.varies |= other.varies
