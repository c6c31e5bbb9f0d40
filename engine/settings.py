"""What a tree is asked to explain: the one declaration of the fit settings.

The command's options, the New tree form, the API's schema, the checks and the stored JSON all
follow from these fields. `loadtree --help` imports this file, so it must not import NumPy.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import date
from math import inf
from numbers import Integral
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from engine.errors import InputError

CurveScale = Literal["meter", "day", "none"]
TreeQuestion = Literal["days", "customers", "habits", "profiles"]
Criterion = Literal["entropy", "gain_ratio", "gini"]
SizeRule = Literal["readable", "accurate"]
Approach = Literal["distribution", "average"]

DEFAULT_MIN_METERS = 5
DEFAULT_MIN_DATES = 7
READABLE_LEAVES = 12
MAX_LEAVES = 4096


@dataclass(frozen=True, eq=False)
class Setting:
    """How a field is shown to users, and which values it allows."""

    title: str
    description: str = ""
    # The limits of a whole number.
    least: int | None = None
    most: int | None = None
    # A title and an explanation for each value of a Literal.
    choices: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # The command's option and the estimators' parameter, where they differ from the field's name.
    flag: str = ""
    parameter: str = ""
    # The form offers the setting only where it can have an effect.
    needs: Literal["", "dates", "meters", "weights", "curves", "classes", "uncertainty"] = ""
    # These two are copied from the field. The type leaves out `| None`.
    type: Any = None
    default: Any = None

    def check(self, name: str, value: Any) -> None:
        if value is None and self.default is None:
            return
        if self.type is int:
            check_count(f"The setting {name} ({self.title.lower()})", value, self.least, self.most)
        if self.choices:
            check_choice(name, value, tuple(self.choices))

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> dict[str, Any]:
        """Pydantic calls this to describe the field in the REST API's schema."""
        facts = {"title": self.title, "description": self.description or None}
        facts_and_limits = {**facts, "minimum": self.least, "maximum": self.most}
        known = {key: value for key, value in facts_and_limits.items() if value is not None}
        return {**handler(core_schema), **known}


@dataclass(frozen=True)
class Band:
    """The numbers from `low` up to but excluding `high`, or one number if the two are equal."""

    name: str
    # An end of None is open.
    low: float | None
    high: float | None

    @property
    def ends(self) -> tuple[float, float]:
        return -inf if self.low is None else self.low, inf if self.high is None else self.high


@dataclass(frozen=True)
class Uncertainty:
    """Samples come as a column of lists, and probabilities as a column of structs."""

    kind: Literal["gaussian", "uniform", "samples", "probabilities"]
    # The standard deviation or the half-width: a number, or the name of a column.
    spread: float | str = 0.0


@dataclass(frozen=True)
class RowFilter:
    """The rows that a tree is about. The empty filter keeps all of them."""

    first_date: Annotated[
        date | None, Setting("From", "The first date to use.", flag="--from", needs="dates")
    ] = None
    last_date: Annotated[
        date | None, Setting("Until", "The last date to use.", flag="--to", needs="dates")
    ] = None
    levels: Annotated[dict[str, tuple[str, ...]], Setting("Levels to keep, by attribute")] = field(
        default_factory=dict
    )
    meters: Annotated[
        tuple[str, ...], Setting("Only these meters", flag="--only-meter", needs="meters")
    ] = ()
    excluded_meters: Annotated[
        tuple[str, ...], Setting("Leave out meters", flag="--skip-meter", needs="meters")
    ] = ()
    # True once the two lists of ids have been taken out, as they are from every tree file.
    meters_withheld: bool = False


QUESTIONS = {
    "days": ("Kinds of day", "Split by calendar and weather as well as by customer."),
    "customers": ("Kinds of customer", "Each meter stays in one segment all year."),
    "habits": (
        "Kinds of customer by habits",
        "By when they use energy, from the readings alone.",
    ),
    "profiles": ("Standard profiles", "Kinds of customer whose load adds up best. Needs dates."),
}
SCALES = {
    "meter": ("Shape", "Load against the meter’s own mean, so that size does not count."),
    "day": ("Shape of each day", "Load against that day’s mean: timing alone."),
    "none": ("kW", "Load as measured. Large consumers count for more."),
}
CRITERIA = {
    "entropy": ("Entropy", "The most information about the class."),
    "gain_ratio": ("Gain ratio", "The same, but wary of many branches."),
    "gini": ("Gini", "The least mixed branches."),
}
SIZE_RULES = {
    "readable": ("Easy to read", f"At most {READABLE_LEAVES}. The larger sizes are kept too."),
    "accurate": ("Most accurate", "The size with the best held-out score."),
}
APPROACHES = {
    "distribution": ("Distribution-based", "A share of each row goes down each branch."),
    "average": ("Averaging", "Only the mean or the likeliest level counts. Quicker."),
}


@dataclass(frozen=True)
class TreeSettings:
    """What is asked of a fit. Where and how it is computed never changes the result."""

    leaves: Annotated[
        int | None,
        Setting(
            "Segments", "By default, validation chooses.", 1, MAX_LEAVES, parameter="max_leaves"
        ),
    ] = None
    depth: Annotated[
        int | None,
        Setting("Most conditions in a rule", "The depth of the tree.", 0, parameter="max_depth"),
    ] = None
    # None takes the dataset's default.
    scale: Annotated[
        CurveScale | None, Setting("What should the tree explain?", choices=SCALES, needs="curves")
    ] = None
    # None is DEFAULT_MIN_METERS, or 1 where the data is not personal.
    min_meters: Annotated[
        int | None, Setting("Fewest meters in a segment", "Keeps single customers from showing.", 1)
    ] = None
    folds: Annotated[int, Setting("Validation folds", "0 turns validation off.", 0, 50)] = 5
    question: Annotated[
        TreeQuestion, Setting("What are you looking for?", choices=QUESTIONS, needs="curves")
    ] = "days"
    use: Annotated[
        tuple[str, ...],
        Setting("Attributes to split on", "By default, all that the dataset does not leave out."),
    ] = ()
    ignore: Annotated[tuple[str, ...], Setting("Attributes never to split on")] = ()
    rows: RowFilter = field(default_factory=RowFilter)
    use_weights: Annotated[
        bool, Setting("Use the dataset’s weights", flag="--weights/--no-weights", needs="weights")
    ] = True
    near_empty_steer: Annotated[
        bool, Setting("Give near-empty meters a say in the splits", needs="curves")
    ] = False
    bins: Annotated[
        int,
        Setting(
            "Bins for each number", "Thresholds lie between them.", 2, 255, parameter="max_bins"
        ),
    ] = 64
    seed: Annotated[
        int, Setting("Seed", "Deals the meters into folds.", parameter="random_state")
    ] = 0
    bands: Annotated[
        dict[str, tuple[Band, ...]],
        Setting("Your own bands", "By attribute; the target may be among them.", parameter="bins"),
    ] = field(default_factory=dict)
    multiway: Annotated[bool, Setting("A branch for each level or band, instead of two")] = False
    uncertain: Annotated[
        dict[str, Uncertainty], Setting("Uncertainty by attribute", "Adds to the dataset’s own.")
    ] = field(default_factory=dict)
    approach: Annotated[
        Approach, Setting("Uncertain attributes", choices=APPROACHES, needs="uncertainty")
    ] = "distribution"
    target: Annotated[
        str, Setting("Class to predict", "An attribute, or energy, peak or peak time.")
    ] = ""
    criterion: Annotated[
        Criterion, Setting("How to choose splits", choices=CRITERIA, needs="classes")
    ] = "entropy"
    min_dates: Annotated[
        int | None,
        Setting(
            "Fewest dates in a segment",
            "By default 7, given four weeks of data.",
            1,
            366,
            needs="dates",
        ),
    ] = None
    size: Annotated[SizeRule, Setting("When validation chooses the size", choices=SIZE_RULES)] = (
        "readable"
    )

    @property
    def predicts_classes(self) -> bool:
        """True for a class tree, False for a curve tree."""
        return bool(self.target)

    @property
    def by_customer(self) -> bool:
        """Whether each meter stays in one segment on all dates."""
        return self.question != "days"

    @property
    def uses_habits(self) -> bool:
        """Whether it splits on attributes that are worked out from each meter's readings."""
        return self.question == "habits"

    def values(self) -> dict[str, Any]:
        """The value of each of SETTINGS, those of the filter included."""
        return {name: getattr(self.rows if name in FILTERS else self, name) for name in SETTINGS}

    def changed(self, values: Mapping[str, Any]) -> Self:
        """A copy with other values for some of SETTINGS."""
        filters = {name: value for name, value in values.items() if name in FILTERS}
        others = {name: value for name, value in values.items() if name not in FILTERS}
        return replace(self, rows=replace(self.rows, **filters), **others)

    def asked(self) -> "TreeSettings":
        """Only what a user can ask for, without anything that a fit has added."""
        return TreeSettings().changed(self.values())

    def check(self) -> None:
        """Refuse values that no dataset could be fitted with."""
        for name, value in self.values().items():
            SETTINGS[name].check(name, value)
        if self.folds == 1:
            raise InputError("Validation needs at least 2 folds, or 0 for none.")
        first, last = self.rows.first_date, self.rows.last_date
        if first and last and first > last:
            raise InputError(f"The first date, {first}, is after the last, {last}.")


def check_count(what: str, value: Any, least: int | None, most: int | None = None) -> None:
    """Refuse anything but a whole number within the limits."""
    low, high = -inf if least is None else least, inf if most is None else most
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        limits = f" of at least {least}" if most is None else f" from {least} to {most}"
        limits = "" if least is None else limits
        raise InputError(f"{what} must be a whole number{limits}, not {value!r}.")


def check_choice(what: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
        raise InputError(f"Unknown {what} {value!r}: choose {listed}.")


def _declared_in(holder: type) -> dict[str, Setting]:
    found = {}
    for each in fields(holder):
        if get_origin(each.type) is Annotated:
            kind, setting = get_args(each.type)
            kind = get_args(kind)[0] if each.default is None else kind
            found[each.name] = replace(setting, type=kind, default=each.default)
    return found


FILTERS = _declared_in(RowFilter)
SETTINGS = _declared_in(TreeSettings) | FILTERS
