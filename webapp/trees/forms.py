"""The New tree form. Most of its fields follow from the declaration in `engine.settings`."""

from datetime import date
from typing import Any

from django import forms
from django.core.validators import MinValueValidator
from django.http import QueryDict

from engine.dataset import Schema
from engine.dataset.bands import banded
from engine.errors import InputError
from engine.growth import check_settings
from engine.growth.checks import lack_for_habits
from engine.settings import FILTERS, SETTINGS, Band, Setting, TreeSettings
from webapp.core.forms import Checks, card_field
from webapp.trees.class_fields import (
    BandsField,
    bands_as_text,
    target_choices,
    usual_target,
)
from webapp.trees.models import Where
from webapp.trees.purposes import CLASS, first_purpose, lacks_by_purpose, purpose_field

MOST_LEVELS_TO_TICK = 60
# The form has controls of its own for these settings, or none at all.
BY_HAND = ("question", "scale", "target", "use", "ignore", "levels", "bands", "uncertain")


class Lines(forms.Field):
    widget = forms.Textarea(attrs={"rows": 3})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, tuple) else value

    def to_python(self, value: str | None) -> tuple[str, ...]:
        lines = (line.strip() for line in (self.prepare_value(value) or "").splitlines())
        return tuple(dict.fromkeys(filter(None, lines)))


def field_for(setting: Setting) -> forms.Field:
    field: forms.Field
    if setting.choices:
        field = card_field(setting.title, dict(setting.choices))
    elif setting.type is bool:
        field = forms.BooleanField()
    elif setting.type is int:
        when_empty = "Automatic" if setting.default is None else setting.default
        widget = forms.NumberInput({"placeholder": when_empty})
        field = forms.IntegerField(min_value=setting.least, max_value=setting.most, widget=widget)
    elif setting.type is date:
        field = forms.DateField(widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"))
    else:
        field = Lines(help_text="One to a line.")
    field.label, field.required = setting.title, False
    field.help_text = setting.description or field.help_text
    return field


class TreeForm(forms.Form):
    scale = field_for(SETTINGS["scale"])
    evidence = card_field(
        "Tell the classes apart by",
        {
            "habits": (
                "Habits",
                "For a class of meters. Others, such as energy, go by attributes.",
            ),
            "days": ("Attributes", "What you know of each meter and day."),
            "customers": ("Attributes of meters", "Each meter stays in one segment."),
        },
    )
    target = forms.ChoiceField(label=SETTINGS["target"].title, required=False)
    target_bands = BandsField(
        "the class",
        "Its bands, if it is a number",
        "Edges, as 0, 10, 20, or names, as light=..10, heavy=10.. Left empty: thirds, the parts "
        "of the day for peak time, or each value if there are few.",
    )
    name = forms.CharField(label="Name of the tree", max_length=200, required=False)
    attributes = forms.MultipleChoiceField(
        label=SETTINGS["use"].title, widget=Checks, required=False
    )
    where = card_field(
        "Where to compute",
        {
            Where.AUTOMATIC: (Where.AUTOMATIC.label, "Whichever should be quicker."),
            Where.LOCAL: (Where.LOCAL.label, "On all of its cores."),
            Where.SPARK: (Where.SPARK.label, "The same tree, through Spark."),
        },
    )

    def __init__(
        self,
        schema: Schema,
        start: TreeSettings,
        data: QueryDict | None = None,
        is_one_meter: bool = False,
    ) -> None:
        super().__init__(data)
        self.schema, self.start = schema, start
        lacks = {
            "dates": not schema.has_dates,
            "meters": not schema.has_meters,
            "weights": not schema.has_weights,
            "curves": not schema.points,
            "uncertainty": not (start.uncertain or any(a.uncertainty for a in schema.attributes)),
        }
        self.offered = [
            name for name in SETTINGS if name not in BY_HAND and not lacks.get(SETTINGS[name].needs)
        ]
        self.fields |= {name: field_for(SETTINGS[name]) for name in self.offered}
        by_purpose = lacks_by_purpose(schema, is_one_meter)
        self.fields["purpose"] = purpose_field(by_purpose)
        self.fields["evidence"].required = False
        self.fields["attributes"].required = bool(schema.attributes)
        self.fields["target"].choices = target_choices(schema)  # type: ignore[attr-defined]
        self.fields["attributes"].choices = [(name, name) for name in schema.by_name]  # type: ignore[attr-defined]
        self.usual = [attribute.name for attribute in schema.attributes if not attribute.left_out]
        self.initial = start.values() | {
            "purpose": first_purpose(by_purpose, start),
            "evidence": start.question if start.target else "habits",
            "scale": start.scale or schema.default_scale,
            "target": start.target or usual_target(schema),
            "target_bands": bands_as_text(start.bands.get(start.target, ())),
            "attributes": [name for name in start.use or self.usual if name not in start.ignore],
        }
        # These map fields to attributes. The fields are numbered, since a name may be any text.
        self.filters: dict[str, str] = {}
        self.numbers: dict[str, str] = {}
        for position, attribute in enumerate(schema.attributes):
            name = attribute.name
            # Of a longer list, only the levels that an earlier filter kept are offered.
            is_short = 1 < len(attribute.levels) <= MOST_LEVELS_TO_TICK
            if levels := attribute.levels if is_short else start.rows.levels.get(name):
                self.filters[key := f"levels_{position}"] = name
                choices = [(level, level) for level in levels]
                self.fields[key] = forms.MultipleChoiceField(
                    label=name, choices=choices, required=False, widget=Checks
                )
                self.initial[key] = start.rows.levels.get(name)
            if attribute.kind == "numeric":
                self.numbers[key := f"bands_{position}"] = name
                self.fields[key] = BandsField(name, name)
                if name != start.target:
                    self.initial[key] = bands_as_text(start.bands.get(name, ()))

    def require_meters(self, floor: int) -> None:
        message = f"Your administrator asks for at least {floor} meters in a segment."
        self.fields["min_meters"].validators.append(MinValueValidator(floor, message))
        self.fields["min_meters"].widget.attrs["min"] = floor

    def short_fields(self) -> list[forms.BoundField]:
        """The settings that fit side by side. The filters lead, which keeps them in pairs."""
        wide = [field.name for field, _ in self.wide_fields()]
        names = sorted(self.offered, key=lambda name: name not in FILTERS)
        return [self[name] for name in names if name not in wide]

    def wide_fields(self) -> list[tuple[forms.BoundField, Setting]]:
        """Cards and check boxes."""
        pairs = ((self[name], SETTINGS[name]) for name in self.offered)
        return [(field, each) for field, each in pairs if each.choices or each.type is bool]

    def filter_fields(self) -> list[forms.BoundField]:
        return [self[key] for key in self.filters]

    def band_fields(self) -> list[forms.BoundField]:
        return [self[key] for key in self.numbers]

    def has_bands(self) -> bool:
        return any(field.value() for field in self.band_fields())

    def predicts_classes(self) -> bool:
        return not self.schema.points or self.cleaned_data.get("purpose") == CLASS

    def question(self, target: str) -> str:
        data, known = self.cleaned_data, self.schema.by_name
        if not target:
            return str(data["purpose"] or self.initial["purpose"])
        is_of_meters = target in known and known[target].varies_by == "meter"
        if data["evidence"] == "habits" and (lack_for_habits(self.schema) or not is_of_meters):
            return "days"
        return data["evidence"] or "days"

    def chosen_bands(self, target: str) -> dict[str, tuple[Band, ...]]:
        data = self.cleaned_data
        bands = {name: data[key] for key, name in self.numbers.items() if data[key]}
        if target and data["target_bands"]:
            bands[target] = data["target_bands"]
            if target in self.schema.by_name:
                # This refuses bands for a class that is not a number.
                banded(self.schema.by_name[target], bands[target])
        return bands

    def tree_settings(self) -> TreeSettings:
        data = self.cleaned_data
        values = {
            name: SETTINGS[name].default if data[name] in (None, "") else data[name]
            for name in self.offered
        }
        ticked = tuple(data["attributes"])
        unticked = tuple(name for name in self.usual if name not in ticked)
        only_usual = set(ticked) <= set(self.usual)
        target = (data["target"] or usual_target(self.schema)) if self.predicts_classes() else ""
        question = self.question(target)
        if question == "habits":
            # The list of attributes has no effect then, since none of them is a habit.
            only_usual, unticked = True, ()
        by_hand = {
            "question": question,
            "scale": None if target else data["scale"] or None,
            "target": target,
            "use": () if only_usual else ticked,
            "ignore": unticked if only_usual else (),
            "levels": {name: tuple(data[key]) for key, name in self.filters.items() if data[key]},
            "bands": self.chosen_bands(target),
            "uncertain": self.start.uncertain,
        }
        return TreeSettings().changed(values | by_hand)

    def clean(self) -> None:
        if not self.predicts_classes():
            # The field is hidden then, and has no effect.
            self.errors.pop("target_bands", None)
        if not self.errors:
            try:
                check_settings(self.schema, self.tree_settings())
            except InputError as error:
                self.add_error(None, str(error))
