"""How files become curves, as plain data, and the questions that files leave open."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from math import inf
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from engine.dataset.schema import MINUTES_A_DAY, AttributeKind, Period
from engine.errors import InputError
from engine.settings import Uncertainty

Channel = Literal["import", "export", "net"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
DecimalMark = Literal["point", "comma"]
Stamps = Literal["start", "end"]
# A row per reading; a row per meter and day; a row per time with a column per meter;
# a plain table, without curves.
Layout = Literal["readings", "days", "meters", "table"]
# What a column of readings, or the rows with one label, measure.
Flow = Literal["import", "export", "net", "ignored"]
RoleName = Literal[
    Flow, "time", "meter", "label", "unit", "quality", "version", "zone", "attribute"
]
Holds = Literal["readings", "attributes", "nothing"]
# Which of two files counts where they differ: the one given last, the one given first, or both.
Copies = Literal["last", "first", "both"]

HOLDS: dict[Holds, str] = {
    "readings": "Readings",
    "attributes": "Attributes of meters or days",
    "nothing": "Nothing to import",
}
FLOWS: dict[Flow, str] = {
    "import": "Import",
    "export": "Export",
    "net": "Net",
    "ignored": "Not electricity, or left out",
}
READING_ROLES: tuple[Flow, ...] = ("import", "export", "net")
ROLES: dict[RoleName, str] = {
    "time": "Time",
    "meter": "Meter",
    "import": "Readings: import",
    "export": "Readings: export",
    "net": "Readings: net",
    "label": "Label of a register",
    "unit": "Unit",
    "quality": "Quality",
    "version": "Version",
    "zone": "Time zone",
    "attribute": "Attribute",
    "ignored": "Ignored",
}
# A unit, or a multiple of one such as `10000 kW` or, to turn the sign, `-1 kWh`.
UNIT = re.compile(r"(?:(?=-?[\d.]*[1-9])(-?\d{1,9}(?:\.\d{1,9})?) ?)?([kM]?Wh?)")

CHOICES: dict[str, tuple[str, ...]] = {
    "unit": ("W", "kW", "MW", "Wh", "kWh", "MWh"),
    "channel": get_args(Channel),
    "dates": DATE_ORDERS,
    "decimal": get_args(DecimalMark),
    "stamps": get_args(Stamps),
    "layout": get_args(Layout),
    "period": get_args(Period),
    "holds": get_args(Holds),
    "copies": get_args(Copies),
}
YES_OR_NO = ("cumulative", "meter_per_file", "personal", "drop_estimated", "keep_implausible")
LISTS = ("time", "value", "imports", "leave_out")
# The options that describe a file, and so may differ from one file to the next.
FILE_OPTIONS = (
    *("holds", "copies", "layout", "meter", "time", "value", "roles", "labels", "imports"),
    *("unit", "decimal", "dates", "stamps", "source_timezone", "cumulative"),
)


@dataclass(frozen=True)
class FileScope:
    """Some tables: those with a header, those in the named files, or those with both."""

    # A table's `header_key`. Next month's export has the same one.
    header: str | None = None
    # A folder, an archive or a workbook stands for all that is in it.
    files: tuple[str, ...] = ()

    def covers(self, name: str, header: str) -> bool:
        named = not self.files or any(f"{name}/".startswith(f"{file}/") for file in self.files)
        return named and self.header in (None, header)


@dataclass(frozen=True)
class FileChoices:
    """Some of FILE_OPTIONS, and the tables that they were chosen for."""

    scope: FileScope
    options: "Mapping"


@dataclass(frozen=True)
class Mapping:
    """The options of `loadtree import`. None or empty lets the files decide."""

    layout: Layout | None = None
    # The column of meter ids; "" says that there is none.
    meter: str | None = None
    # Whether files without meter ids are a meter each, named after the file.
    meter_per_file: bool | None = None
    time: tuple[str, ...] = ()
    value: tuple[str, ...] = ()
    # By column. These go before `meter`, `time` and `value`; other columns' roles are proposed.
    roles: dict[str, RoleName] = field(default_factory=dict)
    # By column of labels, and then by label.
    labels: dict[str, dict[str, Flow]] = field(default_factory=dict)
    weight: str | None = None
    # For the files that name no unit. If all name one, it corrects them.
    unit: str | None = None
    # Only ever for files that name no unit.
    default_unit: str | None = None
    timezone: str | None = None
    source_timezone: str | None = None
    stamps: Stamps | None = None
    dates: DateOrder | None = None
    decimal: DecimalMark | None = None
    channel: Channel | None = None
    # The labels of the channels that are imported, where their words do not say.
    imports: tuple[str, ...] = ()
    cumulative: bool | None = None
    # Minutes a slot.
    step: int | None = None
    period: Period = "day"
    # A country code, or one with a region: FR, GB-SCT.
    holidays: str | None = None
    personal: bool = True
    drop_estimated: bool = False
    keep_implausible: bool = False
    # Of text that is neither UTF-8, UTF-16 nor Windows-1252.
    encoding: str | None = None
    # The ids of meters that are not imported.
    leave_out: tuple[str, ...] = ()
    # By attribute: its kind, and the order of its levels if it is ordered or cyclic.
    kinds: dict[str, AttributeKind] = field(default_factory=dict)
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # By attribute. Samples and probabilities are recognised without being named here.
    uncertain: dict[str, Uncertainty] = field(default_factory=dict)
    # In a plain table, the column whose equal values mark rows as samples of one case.
    samples_by: str | None = None
    # Among the choices for a file, what it holds. Here, what the files in doubt hold.
    holds: Holds | None = None
    copies: Copies | None = None
    # These go before the options above, and those that name files before those that do not.
    by_file: tuple[FileChoices, ...] = ()

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            given = getattr(self, name)
            if given is not None and not (name == "unit" and UNIT.fullmatch(str(given))):
                _check_choice(name, given, choices)
        if self.default_unit is not None and not UNIT.fullmatch(str(self.default_unit)):
            _check_choice("default unit", self.default_unit, CHOICES["unit"])
        for name in {name for own in self.by_file for name in own.options.chosen()}:
            _check_choice("option for a file", name, FILE_OPTIONS)
        for name, role in self.roles.items():
            _check_choice(f"role of {name!r}", role, tuple(ROLES))
        for flows in self.labels.values():
            for label, flow in flows.items():
                _check_choice(f"label {label!r}", flow, tuple(FLOWS))
        for name, kind in self.kinds.items():
            _check_choice(f"kind of {name!r}", kind, get_args(AttributeKind))
        for name, uncertainty in self.uncertain.items():
            _check_uncertainty(name, uncertainty)
        for name in YES_OR_NO:
            if not isinstance(getattr(self, name), bool | None):
                raise InputError(f"The mapping's {name} must be true or false.")
        for name in ("meter", "weight", "holidays", "timezone", "source_timezone", "samples_by"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"The mapping's {name} must be text.")
        for zone in filter(None, (self.timezone, self.source_timezone)):
            try:
                ZoneInfo(zone)
            except (ZoneInfoNotFoundError, ValueError, OSError) as error:
                raise InputError(
                    f"{zone!r} is not a time zone. Give a name such as Europe/Paris or UTC."
                ) from error
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.encoding!r} is not an encoding. Give a name such as cp1250 or shift_jis."
            ) from error
        step = self.step
        if step is not None and (not isinstance(step, int) or step < 1 or MINUTES_A_DAY % step):
            raise InputError(f"A step of {step} minutes does not divide a day. Try 15, 30 or 60.")

    def to_dict(self) -> dict[str, Any]:
        lists = {name: list(getattr(self, name)) for name in LISTS}
        orders = {name: list(levels) for name, levels in self.orders.items()}
        by_file = [
            {
                "scope": vars(own.scope) | {"files": [*own.scope.files]},
                "options": own.options.chosen(),
            }
            for own in self.by_file
        ]
        return {**asdict(self), **lists, "orders": orders, "by_file": by_file}

    def chosen(self) -> dict[str, Any]:
        """The part of `to_dict` that differs from the defaults."""
        usual = Mapping().to_dict()
        return {name: value for name, value in self.to_dict().items() if value != usual[name]}

    @classmethod
    def from_dict(cls, data: Any) -> "Mapping":
        """Also takes what a form sends: `yes` and `no`, digits as text, one column for a list."""
        if not isinstance(data, dict):
            raise InputError("A mapping must be a JSON object of options.")
        if unknown := sorted(set(data) - {field.name for field in fields(cls)}):
            raise InputError(f"A mapping has no option {unknown[0]!r}.")
        given = {
            name: value
            for name, value in data.items()
            if value is not None and (value != "" or name == "meter")
        }
        try:
            for name in given.keys() & LISTS:
                given[name] = _texts(given[name])
            for name in given.keys() & YES_OR_NO:
                given[name] = {"yes": True, "no": False}.get(given[name], given[name])
            if isinstance(given.get("step"), str):
                given["step"] = int(given["step"])
            given["kinds"] = dict(given.get("kinds", {}))
            given["roles"] = dict(given.get("roles", {}))
            labels = dict(given.get("labels", {}))
            given["labels"] = {name: dict(flows) for name, flows in labels.items()}
            orders = dict(given.get("orders", {}))
            given["orders"] = {name: _texts(levels) for name, levels in orders.items()}
            uncertain = dict(given.get("uncertain", {}))
            given["uncertain"] = {name: Uncertainty(**way) for name, way in uncertain.items()}
            given["by_file"] = tuple(_file_choices(**own) for own in given.get("by_file", ()))
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"The mapping holds a value of the wrong type: {error}") from error
        return cls(**given)

    def answered(self, question: "Question", answer: str | Sequence[str]) -> "Mapping":
        """This mapping with the answer: one of the question's choices, or several of them."""
        if question.scope:
            own = self.within(question.scope).answered(replace(question, scope=None), answer)
            return self.with_choices(question.scope, own)
        options, column = self.to_dict(), question.column
        if question.field == "roles":
            options["roles"][column] = answer
        elif question.field == "labels":
            options["labels"].setdefault(column, {})[question.label] = answer
        elif question.field == "value" and len(_texts(answer)) > 1:
            # Unlike `value`, roles leave it to be asked whether the columns are meters.
            chosen = dict.fromkeys(_texts(answer), "import")
            options["roles"] |= dict.fromkeys(question.choices, "attribute") | chosen
        else:
            options[question.field] = answer
        return Mapping.from_dict(options)

    def within(self, scope: FileScope) -> "Mapping":
        """The choices that were made for exactly this scope."""
        return next((own.options for own in self.by_file if own.scope == scope), Mapping())

    def with_choices(self, scope: FileScope, options: "Mapping") -> "Mapping":
        """This mapping with other choices for the scope."""
        by_scope = {own.scope: own.options for own in self.by_file} | {scope: options}
        kept = (FileChoices(*pair) for pair in by_scope.items() if pair[1].chosen())
        return replace(self, by_file=tuple(kept))

    def without_files(self, names: Sequence[str]) -> "Mapping":
        """This mapping without the choices that name these files, or what is in them."""
        kept = []
        for own in self.by_file:
            files = tuple(file for file in own.scope.files if file.partition("/")[0] not in names)
            if files or not own.scope.files:
                kept.append(replace(own, scope=replace(own.scope, files=files)))
        return replace(self, by_file=tuple(kept))

    def choices_for(self, name: str, header: str) -> "Mapping":
        """Only what was chosen for this table in particular."""
        return _overlaid(Mapping(), self.by_file, name, header)

    def for_table(self, name: str, header: str) -> "Mapping":
        """All the options by which this table is read."""
        return _overlaid(replace(self, by_file=()), self.by_file, name, header)


def _overlaid(mapping: Mapping, by_file: Sequence[FileChoices], name: str, header: str) -> Mapping:
    for own in sorted(by_file, key=lambda own: bool(own.scope.files)):
        if own.scope.covers(name, header):
            given = {name: getattr(own.options, name) for name in FILE_OPTIONS}
            given = {name: value for name, value in given.items() if value not in (None, ())}
            given["roles"] = mapping.roles | own.options.roles
            given["labels"] = mapping.labels | {
                column: mapping.labels.get(column, {}) | flows
                for column, flows in own.options.labels.items()
            }
            mapping = replace(mapping, **given)
    return mapping


def _file_choices(scope: Any, options: Any) -> FileChoices:
    named = FileScope(**scope)
    return FileChoices(replace(named, files=_texts(named.files)), Mapping.from_dict(options))


@dataclass(frozen=True)
class Question:
    # The field of the mapping that answers it.
    field: str
    text: str
    # Each is a value that `Mapping.from_dict` takes. Empty where the answer is typed: a zone.
    choices: tuple[str, ...] = ()
    # The column that it is about, and the label in that column. They are the keys under which
    # `roles` and `labels` take the answer.
    column: str | None = None
    label: str | None = None
    # The tables that the answer is for, if it is not for the whole dataset.
    scope: FileScope | None = None
    # The words for each choice, where they depend on the files.
    words: tuple[str, ...] = ()

    @property
    def takes_several(self) -> bool:
        return self.field in LISTS

    @property
    def options(self) -> tuple[tuple[str, str], ...]:
        """Each choice, with the words to show for it."""
        words = dict(zip(self.choices, self.words, strict=False)) or _CHOICE_WORDS.get(
            self.field, {}
        )
        return tuple((choice, words.get(choice, choice)) for choice in self.choices)


_CHOICE_WORDS: dict[str, dict[Any, str]] = {
    "roles": ROLES,
    "labels": FLOWS,
    "holds": HOLDS,
    "meter": {"": "No such column"},
    "layout": {
        "readings": "A row per reading; its columns are of one meter",
        "days": "A row per meter and day",
        "meters": "A column per meter",
        "table": "A plain table, without curves",
    },
    "dates": {"dmy": "Day, month, year", "mdy": "Month, day, year", "ymd": "Year, month, day"},
}


class OpenQuestion(InputError):
    """The files leave something open that would change the result."""

    def __init__(self, question: Question) -> None:
        super().__init__(question)
        self.question = question

    def __str__(self) -> str:
        return self.question.text

    def about(self, scope: FileScope) -> "OpenQuestion":
        """The same question, with its answer kept to these tables where a file may have its own."""
        is_own = self.question.field in FILE_OPTIONS
        return OpenQuestion(replace(self.question, scope=scope)) if is_own else self


def open_question(
    field: str,
    text: str,
    choices: Sequence[str] = (),
    column: str | None = None,
    label: str | None = None,
) -> OpenQuestion:
    usual = ("yes", "no") if field in YES_OR_NO else CHOICES.get(field, ())
    return OpenQuestion(Question(field, text, tuple(choices or usual), column, label))


def which_copy(problem: str, first: str, later: Sequence[str], both: str) -> OpenQuestion:
    """Ask whether the `later` files correct those before them, of which `first` is one."""
    words = (f"{later[0]} replaces {first}", f"{first} replaces {later[0]}", both)
    if len(later) > 1:
        words = ("Later files replace earlier ones", "Earlier files replace later ones", both)
    text, scope = f"{problem} Which replaces which?", FileScope(files=tuple(later))
    return OpenQuestion(Question("copies", text, CHOICES["copies"], scope=scope, words=words))


def _texts(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(map(str, value))


def _check_uncertainty(name: str, uncertainty: Uncertainty) -> None:
    kinds = ("gaussian", "uniform", "samples", "probabilities")
    _check_choice(f"uncertainty of {name!r}", uncertainty.kind, kinds)
    spread = uncertainty.spread
    if not isinstance(spread, str) and not (isinstance(spread, int | float) and 0 <= spread < inf):
        raise InputError(f"The spread of {name!r} must be finite and not negative, or a column.")


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"The {name} cannot be {value!r}: choose one of {', '.join(choices)}.")
