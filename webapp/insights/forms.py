from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import time
from typing import Any

from django import forms

from engine.analysis.tariffs import DAY_NAMES, TariffWindow, why_unusable
from engine.dataset import Schema
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.controls import Control, Grid
from webapp.core.forms import Checks

MAX_WINDOWS = 12


def _time_field(label: str) -> forms.TimeField:
    return forms.TimeField(label=label, widget=forms.TimeInput({"type": "time"}, "%H:%M"))


class WindowForm(forms.Form):
    name = forms.CharField(max_length=40)
    start = _time_field("From")
    end = _time_field("To")
    days = forms.ChoiceField(choices=DAY_NAMES, initial="all")

    def __init__(self, *args: Any, schema: Schema, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.schema = schema

    @staticmethod
    def initial_for(window: TariffWindow) -> dict[str, Any]:
        start, end = (time(minute // 60 % 24, minute % 60) for minute in (window.start, window.end))
        return {"name": window.name, "start": start, "end": end, "days": window.days}

    def clean(self) -> None:
        if not self.errors and (reason := why_unusable(self.schema, self.window())):
            self.add_error("days", reason)

    def window(self) -> TariffWindow:
        given = self.cleaned_data
        start, end = (60 * given[bound].hour + given[bound].minute for bound in ("start", "end"))
        return TariffWindow(given["name"], start, end, given["days"])


WindowFormSet = forms.formset_factory(
    WindowForm,
    extra=2,
    can_delete=True,
    can_delete_extra=False,
    max_num=MAX_WINDOWS,
    absolute_max=MAX_WINDOWS,
    validate_max=True,
)


class PricesForm(forms.Form):
    file = forms.FileField(
        label="Table of prices",
        help_text="A row for each interval, with its start and its price a kWh. A header that says "
        "MWh is converted. Times without an offset are on the dataset’s clock.",
    )


class ControlsForm(forms.Form):
    """Shows an analysis's parameters. The analysis itself reads them back from the address."""

    def __init__(
        self, analysis: Analysis[Any], controls: Sequence[Control | Grid], typed: dict[str, Any]
    ) -> None:
        """`typed` is what could not be read. It stays in the form, to be put right."""
        super().__init__(initial=asdict(analysis) | typed)
        self.grids = [_with_values(each, typed) for each in controls if isinstance(each, Grid)]
        for control in (each for each in controls if isinstance(each, Control)):
            shown: dict[str, Any] = {
                "label": control.label,
                "help_text": control.hint,
                "required": False,
            }
            choices, field = list(control.choices.items()), forms.Field(**shown)
            if isinstance(getattr(analysis, control.name), tuple):
                field = forms.MultipleChoiceField(choices=choices, widget=Checks, **shown)
            elif isinstance(getattr(analysis, control.name), bool):
                field = forms.BooleanField(**shown)
            elif choices:
                field = forms.ChoiceField(choices=choices, **shown)
            if control.clears:
                field.widget.attrs["data-clears"] = " ".join(control.clears)
            self.fields[control.name] = field


def _with_values(grid: Grid, typed: dict[str, Any]) -> Grid:
    shown = list(grid.rows)
    while grid.row_at and (row := grid.row_at(len(shown)))[1].name in typed:
        shown.append(row)
    rows = [
        [title, *(replace(entry, value=typed.get(entry.name)) for entry in entries)]
        for title, *entries in shown
    ]
    return replace(grid, rows=rows) if typed else grid
