"""What a dataset's rows consist of."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from engine.dataset.weather import MISSING_CODES, names_temperature
from engine.settings import Band, CurveScale, Uncertainty

AttributeKind = Literal["numeric", "category", "ordered", "cyclic"]
VariesBy = Literal["meter", "date", "row"]
Period = Literal["day", "week"]

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
MINUTES_A_DAY = 24 * 60
OTHER = "other"


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: AttributeKind = "numeric"
    # Every value of a non-numeric attribute; in their order if it is ordered or cyclic.
    levels: tuple[str, ...] = ()
    # "meter": one value for all of a meter's rows. "date": one value for all of a date's rows.
    varies_by: VariesBy = "row"
    has_missing: bool = False
    # Why trees leave it out unless asked (an id, a copy of the load); empty if they use it.
    left_out: str = ""
    # If there are any, the column holds numbers, and the levels are these bands and OTHER.
    bands: tuple[Band, ...] = ()
    uncertainty: Uncertainty | None = None
    # How its file wrote it, so that other files are read alike: the unit in cells such as `85 m2`,
    # and the numbers that stood for no value.
    unit: str = ""
    stand_ins: tuple[float, ...] = ()

    @property
    def missing_codes(self) -> tuple[float, ...]:
        return MISSING_CODES if names_temperature(self.name) else self.stand_ins


@dataclass(frozen=True)
class Schema:
    attributes: tuple[Attribute, ...] = ()
    # The number of points in a curve, or 0 for a plain table.
    points: int = 0
    # None where points are not times, as in arrays given from Python.
    step_minutes: float | None = None
    period: Period = "day"
    timezone: str | None = None
    # Without meters, each row counts as a meter of its own.
    has_meters: bool = False
    has_dates: bool = False
    has_weights: bool = False
    personal: bool = True
    simulated: bool = False
    default_scale: CurveScale = "meter"
    # Whether December is in summer; None if that is not known.
    southern: bool | None = False

    @cached_property
    def by_name(self) -> dict[str, Attribute]:
        return {attribute.name: attribute for attribute in self.attributes}

    def slot_labels(self) -> list[str]:
        """Each point's start on the wall clock: `08:30`, or `Tue 08:30` in a weekly curve."""
        if self.step_minutes is None:
            return [str(slot) for slot in range(self.points)]
        labels = []
        for slot in range(self.points):
            day, minute = divmod(round(slot * self.step_minutes), MINUTES_A_DAY)
            clock = f"{minute // 60:02}:{minute % 60:02}"
            labels.append(f"{WEEKDAYS[day]} {clock}" if self.period == "week" else clock)
        return labels
