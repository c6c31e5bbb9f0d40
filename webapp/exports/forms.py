from typing import Any, get_args

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.db.models import QuerySet

from engine.reports.exporting import TABLES
from engine.reports.writers.sql import Dialect
from webapp.core.forms import card_field
from webapp.datasets.forms import ENCODINGS
from webapp.datasets.models import StoredDataset
from webapp.exports.models import ExportRequest

ROW_FORMATS = [("csv", "CSV"), ("parquet", "Parquet")]
AUTOMATIC = ("", "Automatic")


class DatasetField(forms.ModelChoiceField[StoredDataset]):
    def label_from_instance(self, dataset: StoredDataset) -> str:
        return dataset.name_and_version


def optional_text(label: str, help_text: str = "") -> forms.CharField:
    widget = forms.TextInput({"placeholder": "Automatic"})
    return forms.CharField(label=label, required=False, help_text=help_text, widget=widget)


def optional_date(label: str) -> forms.DateField:
    return forms.DateField(label=label, required=False, widget=forms.DateInput({"type": "date"}))


class ExportForm(forms.Form):
    """Each of the page's forms sends some of these fields."""

    kind = forms.ChoiceField(choices=[("tree", ""), ("segments", "")])
    format = forms.CharField()
    dialect = forms.ChoiceField(choices=[(name, "") for name in get_args(Dialect)], required=False)
    date_column = forms.CharField(required=False, max_length=200)
    chart = forms.CharField(required=False, max_length=60)
    table = forms.ChoiceField(choices=[(name, "") for name in TABLES], required=False)
    dataset = DatasetField(None, required=False)
    per_meter = forms.BooleanField(required=False)
    numbers = forms.BooleanField(required=False)

    def __init__(self, datasets: QuerySet[StoredDataset], data: Any) -> None:
        super().__init__(data)
        self.fields["dataset"].queryset = datasets  # type: ignore[attr-defined]

    def request(self) -> ExportRequest:
        given = {name: value for name, value in self.cleaned_data.items() if name != "dataset"}
        return ExportRequest(**{name: value for name, value in given.items() if value})


class ApplyForm(forms.Form):
    table = forms.FileField(
        label="Table of customers",
        help_text="CSV, Excel or Parquet: a row for each customer, with their annual kWh.",
    )
    weather = forms.FileField(
        label="Weather, or another table by date",
        required=False,
        help_text="Needed if the tree splits on it. Otherwise the default is normal weather.",
    )
    wanted = card_field(
        "What do you want?",
        {
            "total": ("The portfolio’s load", "All customers together, for a whole year."),
            "each": ("Each customer’s load", "A year for each of them. This is customer data."),
            "segments": ("Each row’s segment", "Needs no annual kWh. This is customer data."),
        },
    )
    year = forms.IntegerField(
        required=False,
        min_value=1900,
        max_value=2200,
        help_text="Left empty, that of the weather, or else this year.",
    )
    format = forms.ChoiceField(choices=ROW_FORMATS)
    first_date = optional_date("From, in place of a year")
    last_date = optional_date("Until")
    warmer = forms.FloatField(
        label="Degrees warmer", required=False, help_text="Negative for a colder year."
    )
    same_pattern = forms.BooleanField(
        label="Use the same pattern in seasons that the tree has not seen", required=False
    )
    energy = optional_text("Column of annual kWh")
    meter = optional_text("Column of ids")
    holidays = optional_text("Public holidays", "A country, such as FR or GB-SCT.")
    dates = forms.ChoiceField(
        label="03/04/05 means",
        choices=[AUTOMATIC, ("dmy", "3 April"), ("mdy", "March 4"), ("ymd", "5 April 2003")],
        required=False,
    )
    decimal = forms.ChoiceField(
        label="Decimal mark",
        choices=[AUTOMATIC, ("point", "Point: 1,234.5"), ("comma", "Comma: 1.234,5")],
        required=False,
    )
    encoding = forms.ChoiceField(
        label="Text that is not UTF-8", choices=[AUTOMATIC, *ENCODINGS.items()], required=False
    )

    def __init__(self, has_permission: bool, *arguments: Any) -> None:
        super().__init__(*arguments)
        if not has_permission:
            del self.fields["wanted"]

    def request(self) -> ExportRequest:
        data, wanted = self.cleaned_data, self.cleaned_data.get("wanted")
        options = ("meter", "holidays", "dates", "decimal", "encoding")
        return ExportRequest(
            "segments" if wanted == "segments" else "profiles",
            data["format"],
            year=data["year"],
            first_date=data["first_date"] and str(data["first_date"]),
            last_date=data["last_date"] and str(data["last_date"]),
            warmer=data["warmer"] or 0.0,
            same_pattern=data["same_pattern"],
            energy=data["energy"] or None,
            each=wanted == "each",
            numbers=True,
            mapping={name: data[name] for name in options if data[name]},
        )

    def start_from(self, asked: ExportRequest) -> None:
        """Show the choices of an earlier request. Its files must be chosen again."""
        wanted = "segments" if asked.kind == "segments" else "each" if asked.each else "total"
        self.initial = {**vars(asked), **asked.mapping, "wanted": wanted}

    def tables(self) -> list[UploadedFile[bytes]]:
        return [self.cleaned_data[name] for name in ("table", "weather") if self.cleaned_data[name]]


class TreeFileForm(forms.Form):
    file = forms.FileField(
        label="Tree file", widget=forms.FileInput({"accept": ".json,application/json"})
    )
    dataset = DatasetField(
        None,
        empty_label=None,
        help_text="On its own dataset, the tree comes back as it was. On another, its rules stay "
        "and its figures are measured again.",
    )
    name = forms.CharField(
        max_length=200, required=False, help_text="Left empty, the name of the file."
    )

    def __init__(self, datasets: QuerySet[StoredDataset], *arguments: Any) -> None:
        super().__init__(*arguments)
        self.fields["dataset"].queryset = datasets  # type: ignore[attr-defined]
