"""The import form. The page sends only what has changed, and only the user's choices are kept."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.forms import BoundField
from django.http import QueryDict

from engine.errors import InputError
from engine.ingest import CHOICES, Mapping, Proposal, Question
from engine.ingest.mapping import FLOWS, HOLDS, ROLES
from webapp.core.forms import Checks, Radios
from webapp.datasets import uploads
from webapp.datasets.models import Upload
from webapp.datasets.table_groups import TableGroup, first_groups, group_tables, short_key

Change = Callable[[Mapping, Any], Mapping]

# A mapping says "there is no such column" with the empty text, which a form sends for "Automatic".
NO_COLUMN = "<no column>"
LABELS = {
    "timezone": "Time zone",
    "source_timezone": "The file’s own clock",
    "channel": "Channel",
    "step": "Minutes a point",
    "period": "A curve is a",
    "meter_per_file": "Each file is a meter",
    "drop_estimated": "Leave out estimates",
    "keep_implausible": "Keep implausible",
    "weight": "Weight column",
    "encoding": "Text that is not UTF-8",
    "personal": "Personal data",
    "meter": "Meter column",
    "samples_by": "Rows are samples of one",
    "unit": "Unit",
    "layout": "Layout",
    "stamps": "Times mark",
    "dates": "Order in dates",
    "decimal": "Decimal mark",
    "cumulative": "Running totals",
}
# The dataset's options, first those that stand open and then those under More options.
OF_CURVES = (
    ("timezone",),
    (
        *("channel", "step", "period", "meter_per_file", "drop_estimated"),
        *("keep_implausible", "weight", "encoding", "personal"),
    ),
)
OF_PLAIN_TABLES = (("meter", "samples_by", "personal"), ("layout", "decimal", "weight", "encoding"))
OF_FILES = ("layout", "stamps", "dates", "decimal", "source_timezone", "cumulative")
COLUMN_FIELDS = ("meter", "weight", "samples_by")
# A table has one column at most with each of these roles.
SINGLE_ROLES = ("meter", "quality", "version", "zone")
ATTRIBUTE_ROLES = ("meter", "time", "attribute", "ignored")
ENCODINGS = {
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1257": "Baltic",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Chinese, simplified",
    "cp950": "Chinese, traditional",
    "cp949": "Korean",
    "utf-8": "UTF-8 with stray bytes",
}
WORDS = {
    NO_COLUMN: "No such column",
    "readings": "A row per reading",
    "days": "A row per meter and day",
    "meters": "A column per meter",
    "table": "A plain table, without curves",
    "nem12": "NEM12",
    "green_button": "Green Button",
    "mscons": "MSCONS",
    "start": "The interval’s start",
    "end": "The interval’s end",
    "dmy": "Day, month, year",
    "mdy": "Month, day, year",
    "ymd": "Year, month, day",
    **ENCODINGS,
}
STEPS = ("1", "5", "10", "15", "30", "60", "120")
# A question with more choices than this gets a list instead of radio buttons.
MOST_RADIOS = 10
MOST_LABELS = 60
ROWS_SHOWN = 5


@cache
def zones() -> list[str]:
    return sorted(available_timezones() - {"Factory", "localtime"})


def as_option(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return NO_COLUMN if value == "" else "" if value is None else str(value)


def worded(name: str, option: str) -> str:
    is_users_text = name in COLUMN_FIELDS and option != NO_COLUMN
    return option if is_users_text else WORDS.get(option, option)


def with_option(name: str, mapping: Mapping, option: str) -> Mapping:
    """The empty option leaves it to the files again."""
    return Mapping.from_dict(
        mapping.to_dict() | {name: "" if option == NO_COLUMN else option or None}
    )


def with_role(column: str, mapping: Mapping, role: str) -> Mapping:
    kept = {c: own for c, own in mapping.roles.items() if own != role or role not in SINGLE_ROLES}
    return with_answer(Question("roles", "", column=column), replace(mapping, roles=kept), role)


def with_answer(question: Question, mapping: Mapping, answer: str | list[str]) -> Mapping:
    return mapping.answered(question, "" if answer == NO_COLUMN else answer) if answer else mapping


@dataclass(frozen=True)
class TableCard:
    """A group of tables on the page: its first rows, with the controls for how they are read."""

    group: TableGroup
    badge: str
    fields: list[BoundField]
    more_fields: list[BoundField]
    # Each column's header and role, and how many columns after it are not shown.
    columns: list[tuple[str, BoundField | None, int]]
    rows: list[list[tuple[str, int]]]
    labels: list[tuple[str, list[BoundField]]]
    has_choices: bool


class ImportForm(forms.Form):
    name = forms.CharField(label="Name of the dataset", max_length=200, required=False)

    def __init__(self, upload: Upload, proposal: Proposal, show_all: bool) -> None:
        super().__init__(initial={"name": upload.name})
        self.upload, self.found = upload, proposal.mapping
        self.mapping = upload.import_request.mapping
        self.is_table = self.found.layout == "table"
        self.changes: dict[str, Change] = {}
        # By the name of its field.
        self.questions: dict[str, Question] = {}
        self.question_fields = [self._question(question) for question in proposal.questions]

        columns = dict.fromkeys(name for file in proposal.files for name in file.columns if name)
        self.options: dict[str, Iterable[str]] = {
            **CHOICES,
            **dict.fromkeys(("timezone", "source_timezone"), zones()),
            **dict.fromkeys(("weight", "samples_by"), columns),
            "meter": [*columns, NO_COLUMN],
            "step": STEPS,
            "encoding": ENCODINGS,
        }
        self.main_fields, self.more_fields = (
            [self._option(name) for name in names if name not in self.fields]
            for names in (OF_PLAIN_TABLES if self.is_table else OF_CURVES)
        )
        holidays = forms.CharField(
            label="Public holidays of",
            help_text="Such as FR or GB-SCT.",
            initial=self.mapping.holidays,
        )
        if not self.is_table:
            self.more_fields.insert(
                0, self._add("holidays", holidays, partial(with_option, "holidays"))
            )
        groups = group_tables(proposal, self.mapping, uploads.added_names(upload))
        self.is_one_table = len(groups) == 1
        shown = groups if show_all else first_groups(groups)
        self.cards = [self._card(group, show_all) for group in shown]
        self.hidden_cards = len(groups) - len(shown)

    def _add(self, name: str, field: forms.Field, change: Change) -> BoundField:
        field.required = False
        self.fields[name], self.changes[name] = field, change
        return self[name]

    def _question(self, question: Question) -> BoundField:
        options: list[tuple[str, Any]] = [(as_option(v), words) for v, words in question.options]
        field: forms.Field
        if question.field.endswith("timezone"):
            others = [(zone, zone) for zone in zones() if zone not in question.choices]
            options = [("These fit the file", options), ("Others", others)] if options else others
            field = forms.ChoiceField(choices=[("", "Choose…"), *options])
        elif question.field == "encoding":
            field = forms.ChoiceField(choices=[("", "Choose…"), *ENCODINGS.items()])
        elif question.takes_several:
            field = forms.MultipleChoiceField(choices=options, widget=Checks)
        elif len(options) > MOST_RADIOS:
            field = forms.ChoiceField(choices=[("", "Choose…"), *options])
        else:
            field = forms.ChoiceField(choices=options, widget=Radios)
        field.label, name = question.text, question.field
        if name == "unit" and not question.words:
            field.help_text = "For a multiple, such as 10000 kW, open How it is written."
        if question.scope or question.column:
            name = f"{short_key(question.scope, question.column, question.label)}-{name}"
        self.questions[name] = question
        return self._add(name, field, partial(with_answer, question))

    def _select(self, name: str, chosen: object, automatic: str) -> forms.Field:
        """A list of the option's values, after one that leaves it to the files."""
        listed = dict.fromkeys([*self.options.get(name, ("yes", "no")), as_option(chosen)])
        choices = [("", automatic), *((each, worded(name, each)) for each in listed if each)]
        return forms.ChoiceField(label=LABELS[name], choices=choices, initial=as_option(chosen))

    def _automatic(self, name: str, found: object) -> str:
        return "Automatic" + f": {worded(name, as_option(found))}" * (found is not None)

    def _option(self, name: str) -> BoundField:
        chosen = getattr(self.mapping, name) if name in self.mapping.chosen() else None
        found = getattr(self.found if chosen is None else Mapping(), name)
        field = self._select(name, chosen, self._automatic(name, found))
        return self._add(name, field, partial(with_option, name))

    def _card(self, group: TableGroup, show_all: bool) -> TableCard:
        table, is_plain = group.shown, self.is_table and group.has_readings
        is_standard = table.layout in ("nem12", "green_button", "mscons")
        asked = {
            question.field
            for question in self.questions.values()
            if question.scope and question.scope.covers(table.name, table.header)
        }
        is_plainly_readings = self.is_one_table and group.has_readings
        fields = [] if "holds" in asked or is_plainly_readings else [self._holds(group)]
        more_fields = []
        names: Sequence[str] = ("dates",) if table.holds == "attributes" else ()
        if group.has_readings and not (is_plain or is_standard):
            names = OF_FILES
            fields += [] if "unit" in asked else [self._file_option(group, "unit")]
            more_fields.append(self._multiple(group))
        positions = group.positions(show_all)
        gaps = [
            b - a - 1 for a, b in zip(positions, [*positions[1:], len(table.columns)], strict=True)
        ]
        has_roles = table.holds in ("readings", "attributes") and not (is_plain or is_standard)
        roles = [self._role(group, at) if has_roles else None for at in positions]
        return TableCard(
            group,
            WORDS.get(table.layout, ""),
            fields,
            [self._file_option(group, name) for name in names if name not in asked] + more_fields,
            list(zip((table.columns[at] for at in positions), roles, gaps, strict=True)),
            [
                [(row[at], gap) for at, gap in zip(positions, gaps, strict=True)]
                for row in table.rows[:ROWS_SHOWN]
            ],
            [
                (column, [self._label(group, column, *each) for each in own.labels.items()])
                for column, own in zip(table.columns, table.roles, strict=True)
                if 0 < len(own.labels) <= MOST_LABELS
            ],
            bool(self.mapping.within(group.scope).chosen()),
        )

    def _add_for(
        self, group: TableGroup, name: str, field: forms.Field, change: Change
    ) -> BoundField:
        """A control whose choice holds only for the group's tables."""

        def change_own(mapping: Mapping, value: str) -> Mapping:
            if (name, value) == ("layout", "table"):
                return change(mapping, value)
            mapping = uploads.bound_mapping(self.upload, mapping)
            return mapping.with_choices(group.scope, change(mapping.within(group.scope), value))

        return self._add(f"{group.key}-{name}", field, change_own)

    def _holds(self, group: TableGroup) -> BoundField:
        words = HOLDS | ({"readings": "The plain table"} if self.is_table else {})
        field = forms.ChoiceField(label="Holds", choices=words.items(), initial=group.shown.holds)
        return self._add_for(group, "holds", field, partial(with_option, "holds"))

    def _file_option(self, group: TableGroup, name: str) -> BoundField:
        table, chosen = group.shown, getattr(self.mapping.within(group.scope), name)
        others = self.mapping.with_choices(group.scope, Mapping())
        inherited = getattr(others.for_table(table.name, table.header), name)
        found = getattr(self.found, name) if group.has_readings else None
        if name == "layout":
            found = table.layout if table.layout in CHOICES[name] else None
        elif name == "unit":
            found = ", ".join(table.units) or None
        automatic = self._automatic(name, found if chosen is None or name == "unit" else None)
        if inherited is not None and group.scope.files:
            automatic = f"As before: {worded(name, as_option(inherited))}"
        elif chosen is None and not (name == "unit" and table.units):
            chosen = inherited
        return self._add_for(
            group, name, self._select(name, chosen, automatic), partial(with_option, name)
        )

    def _multiple(self, group: TableGroup) -> BoundField:
        unit = self.mapping.within(group.scope).unit
        field = forms.CharField(
            label="Unit, if it is a multiple", initial="" if unit in CHOICES["unit"] else unit
        )
        field.widget.attrs["placeholder"] = "Such as 10000 kW"
        return self._add_for(group, "multiple-unit", field, partial(with_option, "unit"))

    def _role(self, group: TableGroup, at: int) -> BoundField:
        column, role = group.shown.columns[at], group.shown.roles[at].role
        roles = ROLES if group.has_readings else ATTRIBUTE_ROLES
        options = [(name, words) for name, words in ROLES.items() if name in roles]
        # An attribute table's keys are found only once the readings leave nothing open.
        unset, look = ("Not set", "") if group.has_readings else ("Automatic", "attribute")
        field = forms.ChoiceField(choices=[("", unset)] * (not role) + options, initial=role)
        field.widget.attrs = {"aria-label": f"Role of {column}", "data-role": role or look}
        return self._add_for(group, f"role-{at}", field, partial(with_role, column))

    def _label(self, group: TableGroup, column: str, label: str, flow: str | None) -> BoundField:
        options = [("", "Not set")] * (not flow) + [*FLOWS.items()]
        field = forms.ChoiceField(label=label, label_suffix="", choices=options, initial=flow)
        change = partial(with_answer, Question("labels", "", column=column, label=label))
        return self._add_for(group, f"label-{short_key(column, label)}", field, change)

    def save(self, sent: QueryDict) -> None:
        """Apply what was sent, or raise `InputError` and apply none of it."""
        upload, mapping, touched = self.upload, self.mapping, set()
        for name in sent.keys() - {"csrfmiddlewaretoken", "import", "name"}:
            if name not in self.changes:
                raise InputError("The files or the choices were changed in another window.")
        for name in (name for name in self.fields if name in sent):
            field = self.fields[name]
            try:
                value = field.clean(field.widget.value_from_datadict(sent, {}, name))
            except forms.ValidationError as error:
                raise InputError(f"{field.label or 'The role'}: {error.messages[0]}") from error
            if name == "name":
                upload.name = value or upload.name
            else:
                mapping = self.changes[name](mapping, value)
                touched.add(name.rpartition("-")[2])
        for card in self.cards:
            if holds := sent.get(f"{card.group.key}-holds"):
                uploads.sort_files(upload, card.group.tables, holds)
        if upload.late_question and upload.late_question["field"] in touched:
            upload.late_question = None
        upload.mapping = mapping.chosen()
        upload.save(update_fields=["name", "attribute_files", "mapping", "late_question"])
