"""The import form, which keeps only the user's own choices."""

from collections.abc import Iterable
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.http import QueryDict

from engine.errors import InputError
from engine.ingest import CHOICES, Mapping, Proposal
from engine.ingest.mapping import LISTS
from webapp.core.forms import Checks
from webapp.datasets.models import Upload

# A mapping says "there is no such column" with the empty text, which a form sends for "Automatic".
NO_COLUMN = "<no column>"

LABELS = {
    "meter": "Meter column",
    "unit": "Unit",
    "timezone": "Time zone",
    "time": "Date and time columns",
    "value": "Columns of readings",
    "layout": "Layout",
    "stamps": "Times mark",
    "dates": "Order in dates",
    "decimal": "Decimal mark",
    "channel": "Channel",
    "imports": "Channels that are import",
    "cumulative": "Running totals",
    "meter_per_file": "Each file is a meter",
    "source_timezone": "The file’s own clock",
    "step": "Minutes a point",
    "period": "A curve is a",
    "weight": "Weight column",
    "drop_estimated": "Leave out estimates",
    "personal": "Personal data",
    "samples_by": "Rows are samples of one",
}
MAIN = ("meter", "unit", "timezone", "stamps")
MAIN_OF_TABLES = ("meter", "samples_by", "personal")
OTHERS_OF_TABLES = ("layout", "decimal", "weight")
WORDS = {
    NO_COLUMN: "No such column",
    "readings": "A row per reading",
    "days": "A row per meter and day",
    "meters": "A column per meter",
    "table": "A plain table, without curves",
    "start": "The interval’s start",
    "end": "The interval’s end",
    "dmy": "Day, month, year",
    "mdy": "Month, day, year",
}
COLUMN_FIELDS = ("meter", "weight", "time", "value", "samples_by")
STEPS = ("1", "5", "10", "15", "30", "60", "120")


@cache
def zones() -> list[str]:
    return sorted(available_timezones() - {"Factory", "localtime"})


def as_option(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return NO_COLUMN if value == "" else str(value)


def worded(name: str, option: str) -> str:
    is_users_text = name in COLUMN_FIELDS and option != NO_COLUMN
    return option if is_users_text else WORDS.get(option, option)


class ImportForm(forms.Form):
    name = forms.CharField(label="Name of the dataset", max_length=200)
    attribute_files = forms.MultipleChoiceField(required=False)
    holidays = forms.CharField(
        label="Public holidays of", required=False, help_text="A country code: FR, GB-SCT."
    )

    def __init__(self, upload: Upload, proposal: Proposal | None, data: QueryDict | None) -> None:
        initial = {"name": upload.name, "attribute_files": upload.attribute_files}
        for name, value in upload.mapping.items():
            initial[name] = value if isinstance(value, list | dict) else as_option(value)
        super().__init__(data, initial=initial)
        self.upload = upload
        self.found = proposal.mapping if proposal else Mapping()
        self.is_table = self.found.layout == "table"
        self.fields["attribute_files"].choices = [(name, name) for name in upload.files]  # type: ignore[attr-defined]

        files = proposal.files if proposal else ()
        columns = list(dict.fromkeys(name for file in files for name in file.columns if name))
        options: dict[str, Iterable[str]] = {
            **CHOICES,
            "meter": [*columns, NO_COLUMN],
            "weight": columns,
            "samples_by": columns,
            "time": columns,
            "value": columns,
            "imports": (),
            "timezone": zones(),
            "source_timezone": zones(),
            "step": STEPS,
        }
        questions = proposal.questions if proposal else ()
        options |= {q.field: map(as_option, q.choices) for q in questions if q.choices}
        self.asked = {question.field: question.text for question in questions}
        for name, label in LABELS.items():
            make = self.columns_field if name in LISTS else self.choice_field
            self.fields[name] = make(name, options.get(name, ("yes", "no")))
            self.fields[name].label = self.asked.get(name, label)

    def choice_field(self, name: str, options: Iterable[str]) -> forms.Field:
        found = getattr(self.found, name)
        automatic = "Automatic"
        if name in self.asked:
            automatic = "Choose…"
        elif found is not None and name not in self.upload.mapping:
            automatic += f": {worded(name, as_option(found))}"
        listed = dict.fromkeys([*options, *filter(None, [self.initial.get(name)])])
        choices = [("", automatic), *((option, worded(name, option)) for option in listed)]
        return forms.ChoiceField(choices=choices, required=False)

    def columns_field(self, name: str, columns: Iterable[str]) -> forms.Field:
        found = getattr(self.found, name)
        help_text = ""
        if found and name not in self.upload.mapping:
            more = f" and {len(found) - 3} more" if len(found) > 3 else ""
            help_text = f"Found: {', '.join(found[:3])}{more}. Tick columns only to correct this."
        listed = dict.fromkeys([*columns, *self.initial.get(name, ())])
        return forms.MultipleChoiceField(
            choices=[(column, column) for column in listed],
            required=False,
            widget=Checks,
            help_text=help_text,
        )

    def question_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.asked]

    def main_fields(self) -> list[forms.BoundField]:
        main = MAIN_OF_TABLES if self.is_table else MAIN
        return [self[name] for name in main if name not in self.asked]

    def other_fields(self) -> list[forms.BoundField]:
        if self.is_table:
            return [self[name] for name in OTHERS_OF_TABLES if name not in self.asked]
        shown = (*MAIN, *self.asked)
        unused = tuple(
            name for name in ("imports", "samples_by") if name not in self.upload.mapping
        )
        return [self[name] for name in (*LABELS, "holidays") if name not in shown + unused]

    def chosen_mapping(self) -> dict[str, Any]:
        chosen = {name: self.cleaned_data.get(name) for name in (*LABELS, "holidays")}
        chosen |= {name: kept for name, kept in self.upload.mapping.items() if name not in chosen}
        given = {name: "" if v == NO_COLUMN else v for name, v in chosen.items() if v}
        typed = Mapping.from_dict(given).to_dict()
        return {name: typed[name] for name in given}

    def clean(self) -> None:
        try:
            self.chosen_mapping()
        except InputError as error:
            self.add_error(None, str(error))

    def save(self) -> None:
        self.upload.name = self.cleaned_data["name"]
        self.upload.attribute_files = self.cleaned_data["attribute_files"]
        self.upload.mapping = self.chosen_mapping()
        self.upload.save(update_fields=["name", "attribute_files", "mapping"])
