"""Weigh what dates such as 03/04/24 show of the order of their day, month and year."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date

from engine.ingest.mapping import DateOrder
from engine.ingest.parsing.timestamps import DAY_AND_MONTH, EPOCH, NONE, SHORT_DATE, parse_date


@dataclass
class DateEvidence:
    """What dates such as 03/04/2024 have shown of their order."""

    # The order that was chosen, or that earlier files of the kind had.
    expected: DateOrder | None = None
    day_first: str | None = None
    month_first: str | None = None
    doubtful: str | None = None
    # The first and second numbers of doubtful dates, and the dates themselves.
    numbers: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))
    texts: set[str] = field(default_factory=set)
    # The dates whose year may stand at either end.
    short: set[str] = field(default_factory=set)
    names_months: bool = False

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            if short := SHORT_DATE.fullmatch(text):
                self.short.add(text)
                self.names_months |= short[3].isalpha()
            found = DAY_AND_MONTH.search(text)
            if not found:
                continue
            dmy, mdy = parse_date(found[0], "dmy"), parse_date(found[0], "mdy")
            if dmy == mdy:
                continue
            # Hardly anybody writes the month first with full stops.
            if mdy == NONE or (found[2] == "." and dmy != NONE and self.expected != "mdy"):
                self.day_first = self.day_first or found[0]
            elif dmy == NONE:
                self.month_first = self.month_first or found[0]
            else:
                self.doubtful = self.doubtful or found[0]
                self.numbers[0].add(int(found[1]))
                self.numbers[1].add(int(found[3]))
                self.texts.add(found[0])

    @property
    def year_leads(self) -> bool | None:
        """Whether more dates follow one another with the year first. None if as many do."""
        days = ({parse_date(text, order) for text in self.short} for order in ("ymd", "dmy", "mdy"))
        first, *last = (sum(day + 1 in each for day in each) for each in days)
        return None if first == max(last) else first > max(last)

    @property
    def is_settled(self) -> bool:
        """Whether further dates have nothing to add."""
        if self.short and self.year_leads is not False:
            return bool(self.year_leads)
        return bool(self.day_first or self.month_first or self.names_months)

    @property
    def choices(self) -> tuple[DateOrder, ...]:
        """The likelier order first: days change more often than months."""
        return ("mdy", "dmy") if len(self.numbers[1]) > len(self.numbers[0]) else ("dmy", "mdy")

    def scatters(self, order: DateOrder) -> bool:
        """Whether this order would make of the doubtful dates one day in each of several months."""
        days, months = self.numbers if order == "dmy" else self.numbers[::-1]
        return len(days) == 1 < len(months)

    def continues_otherwise(self, order: DateOrder, last_date: date) -> bool:
        """Whether the doubtful dates follow on from `last_date` more closely in the other order."""
        last, other = last_date.toordinal() - EPOCH, "mdy" if order == "dmy" else "dmy"
        own, others = ([parse_date(text, o) - last for text in self.texts] for o in (order, other))
        return any(0 <= days < min(map(abs, own)) for days in others)

    @property
    def order(self) -> DateOrder | None:
        if self.expected == "ymd" and self.short and self.year_leads is not False:
            return "ymd"
        if bool(self.day_first) == bool(self.month_first):
            return None
        return "dmy" if self.day_first else "mdy"
