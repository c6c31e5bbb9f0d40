"""The new tree form, to and from the engine's settings."""

from dataclasses import replace
from typing import Any

from django import forms
from django.core.validators import MinValueValidator
from django.http import QueryDict

from engine.dataset import Schema
from engine.dataset.bands import banded
from engine.dataset.schema import Band
from engine.errors import InputError
from engine.growth import check_settings
from engine.tree import RowFilter, TreeSettings
from webapp.core.forms import Checks, card_field
from webapp.trees.class_fields import (
    CLASS,
    BandsField,
    bands_as_text,
    target_choices,
    usual_target,
)
from webapp.trees.models import Where

MOST_LEVELS_TO_TICK = 60
NUMBERS = ("leaves", "depth", "min_meters", "folds")


class MeterIds(forms.Field):
    widget = forms.Textarea(attrs={"rows": 3})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, tuple) else value

    def to_python(self, value: str | None) -> tuple[str, ...]:
        lines = (line.strip() for line in (self.prepare_value(value) or "").splitlines())
        return tuple(dict.fromkeys(filter(None, lines)))


def optional_number(label: str, help_text: str) -> forms.IntegerField:
    widget = forms.NumberInput({"placeholder": "Automatic"})
    return forms.IntegerField(
        label=label, min_value=1, required=False, help_text=help_text, widget=widget
    )


def optional_date(label: str) -> forms.DateField:
    return forms.DateField(
        label=label, required=False, widget=forms.DateInput({"type": "date"}, "%Y-%m-%d")
    )


class TreeForm(forms.Form):
    question = card_field(
        "What are you looking for?",
        {
            "days": ("Kinds of day", "Split by calendar and weather as well as by customer."),
            "customers": ("Kinds of customer", "Each meter stays in one segment all year."),
        },
    )
    scale = card_field(
        "What should the tree explain?",
        {
            "meter": ("Shape", "Load against the meter’s own mean, so that size does not count."),
            "day": ("Shape of each day", "Load against that day’s mean: timing alone."),
            "none": ("kW", "Load as measured. Large consumers count for more."),
            CLASS: ("A class", "Which have a heat pump? Which are the heavy users?"),
        },
    )
    target = forms.ChoiceField(label="Class to predict", required=False)
    target_bands = BandsField(
        "the class",
        "Its bands, if it is a number",
        "Edges, as 0, 10, 20, or names, as light=..10, heavy=10.. Left empty: thirds, the parts "
        "of the day for peak time, or each value if there are few.",
    )
    criterion = card_field(
        "How to choose splits",
        {
            "entropy": ("Entropy", "The most information about the class."),
            "gain_ratio": ("Gain ratio", "The same, but wary of many branches."),
            "gini": ("Gini", "The least mixed branches."),
        },
    )
    multiway = forms.BooleanField(
        label="A branch for each level or band, instead of two", required=False
    )
    approach = card_field(
        "Uncertain attributes",
        {
            "distribution": ("Distribution-based", "A share of each row goes down each branch."),
            "average": ("Averaging", "Only the mean or the likeliest level counts. Quicker."),
        },
    )
    name = forms.CharField(label="Name of the tree", max_length=200, required=False)
    attributes = forms.MultipleChoiceField(label="Attributes to split on", widget=Checks)
    leaves = optional_number("Segments", "Left empty, validation chooses.")
    depth = optional_number("Most conditions in a rule", "The depth of the tree.")
    min_meters = optional_number(
        "Fewest meters in a segment", "Keeps single customers from showing."
    )
    folds = forms.IntegerField(
        label="Validation folds", min_value=0, help_text="0 turns validation off."
    )
    use_weights = forms.BooleanField(label="Use the dataset’s weights", required=False)
    first_date = optional_date("From")
    last_date = optional_date("Until")
    meters = MeterIds(label="Only these meters", required=False, help_text="One id a line.")
    excluded_meters = MeterIds(label="Leave out meters", required=False, help_text="One id a line.")
    where = card_field(
        "Where to compute",
        {
            Where.AUTOMATIC: (Where.AUTOMATIC.label, "Whichever should be quicker."),
            Where.LOCAL: (Where.LOCAL.label, "On all of its cores."),
            Where.SPARK: (Where.SPARK.label, "The same tree, through Spark."),
        },
    )

    def __init__(self, schema: Schema, start: TreeSettings, data: QueryDict | None = None) -> None:
        super().__init__(data)
        self.schema = schema
        self.start = start
        self.usual = [attribute.name for attribute in schema.attributes if not attribute.left_out]
        self.fields["attributes"].choices = [(a.name, a.name) for a in schema.attributes]  # type: ignore[attr-defined]
        # Fields are numbered, because an attribute's name may be any text.
        self.filters = {
            f"levels_{position}": attribute
            for position, attribute in enumerate(schema.attributes)
            if 1 < len(attribute.levels) <= MOST_LEVELS_TO_TICK
        }
        for key, attribute in self.filters.items():
            self.fields[key] = forms.MultipleChoiceField(
                label=attribute.name,
                choices=[(level, level) for level in attribute.levels],
                initial=start.rows.levels.get(attribute.name),
                required=False,
                widget=Checks,
            )
        self.numbers = {
            f"bands_{position}": attribute.name
            for position, attribute in enumerate(schema.attributes)
            if attribute.kind == "numeric"
        }
        for key, name in self.numbers.items():
            self.fields[key] = BandsField(name, name)
            if name != start.target:
                self.fields[key].initial = bands_as_text(start.bands.get(name, ()))
        self.fields["target"].choices = target_choices(schema)  # type: ignore[attr-defined]
        # These are not always on the page.
        for name in ("criterion", "approach", *(() if schema.points else ("question", "scale"))):
            self.fields[name].required = False
        self.initial = {
            **vars(start.rows),
            **vars(start),
            "scale": CLASS if start.target else start.scale or schema.default_scale,
            "target": start.target or usual_target(schema),
            "target_bands": bands_as_text(start.bands.get(start.target, ())),
            "attributes": [name for name in start.use or self.usual if name not in start.ignore],
        }

    def require_meters(self, floor: int) -> None:
        message = f"Your administrator asks for at least {floor} meters in a segment."
        self.fields["min_meters"].validators.append(MinValueValidator(floor, message))
        self.fields["min_meters"].widget.attrs["min"] = floor

    def lock_groups(self) -> None:
        """For someone who may not choose which meters are grouped together."""
        locked = ("meters", "excluded_meters", "first_date", "last_date", "min_meters")
        for name in locked:
            self.fields[name].disabled = True
            self.fields[name].help_text = "Needs access to the customer data."
        self.filters, self.numbers = {}, {}

    def filter_fields(self) -> list[forms.BoundField]:
        return [self[key] for key in self.filters]

    def band_fields(self) -> list[forms.BoundField]:
        return [self[key] for key in self.numbers]

    def has_bands(self) -> bool:
        return any(field.value() for field in self.band_fields())

    def has_uncertain(self) -> bool:
        return bool(self.start.uncertain) or any(a.uncertainty for a in self.schema.attributes)

    def is_of_classes(self) -> bool:
        return not self.schema.points or self.cleaned_data.get("scale") == CLASS

    def chosen_bands(self, target: str) -> dict[str, tuple[Band, ...]]:
        data = self.cleaned_data
        bands = {name: data[key] for key, name in self.numbers.items() if data[key]}
        if target and data["target_bands"]:
            bands[target] = data["target_bands"]
            # Refuses a class that is no number.
            for attribute in (a for a in self.schema.attributes if a.name == target):
                banded(attribute, bands[target])
        return bands

    def tree_settings(self) -> TreeSettings:
        data = self.cleaned_data
        ticked = data["attributes"]
        only_usual = set(ticked) <= set(self.usual)
        target = (data["target"] or usual_target(self.schema)) if self.is_of_classes() else ""
        return replace(
            self.start,
            **{name: data[name] for name in ("multiway", *NUMBERS)},
            **{name: data[name] for name in ("criterion", "approach") if data[name]},
            question=data["question"] or "days",
            scale=None if target else data["scale"],
            target=target,
            classes=(),
            bands=self.chosen_bands(target),
            use=() if only_usual else tuple(ticked),
            ignore=tuple(name for name in self.usual if name not in ticked) if only_usual else (),
            use_weights=data["use_weights"] or not self.schema.has_weights,
            rows=RowFilter(
                first_date=data["first_date"],
                last_date=data["last_date"],
                levels={a.name: tuple(data[key]) for key, a in self.filters.items() if data[key]},
                meters=data["meters"],
                excluded_meters=data["excluded_meters"],
            ),
        )

    def clean(self) -> None:
        if not self.is_of_classes():
            # It is hidden, and has no effect.
            self.errors.pop("target_bands", None)
        if not self.errors:
            try:
                check_settings(self.schema, self.tree_settings())
            except InputError as error:
                self.add_error(None, str(error))
