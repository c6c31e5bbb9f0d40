"""The purposes that the New tree form offers, and what each needs of a dataset."""

from dataclasses import replace
from typing import Any

from django import forms

from engine.dataset import Schema
from engine.growth.checks import lack_for_habits
from engine.settings import TreeSettings
from webapp.core.forms import Cards
from webapp.datasets.models import StoredDataset

MANY_METERS = 20
CLASS = "class"
OF_CUSTOMERS = ("customers", "habits", "profiles")
# Each but the last is the value of the setting `question`.
PURPOSES = {
    "days": ("Kinds of day", "How the load changes with the calendar, weather and customer."),
    "customers": (
        "Kinds of customer, by what you know",
        "Which tariffs, buildings or households have different load.",
    ),
    "habits": (
        "Kinds of customer, by their habits",
        "Who uses energy when, from the readings alone.",
    ),
    "profiles": ("Standard profiles", "Load for customers without a meter, on any date."),
    CLASS: (
        "Find equipment or another class",
        "Which have a heat pump? It learns from the meters that you know about.",
    ),
}


def lacks_by_purpose(schema: Schema, is_one_meter: bool = False) -> dict[str, str]:
    """What the dataset lacks for each purpose, which is empty where it can serve it."""
    usable = [each for each in schema.attributes if not each.left_out]
    of_meters = [each for each in usable if each.varies_by == "meter" or not schema.has_meters]
    known = "a table of what you know about each meter" * (not of_meters)
    is_dated = schema.has_dates and schema.has_meters
    lacks = {
        "days": "dates or any other attribute" * (not schema.attributes),
        "customers": known,
        "habits": lack_for_habits(schema),
        "profiles": known if is_dated else "readings with dates and meter ids",
        CLASS: "an attribute to predict or to split on" * (not schema.attributes),
    }
    return lacks | dict.fromkeys(OF_CUSTOMERS if is_one_meter else (), "several meters")


def usual_settings(site: TreeSettings, dataset: StoredDataset) -> TreeSettings:
    """The site's defaults, but habits where nothing else tells the dataset's many meters apart."""
    lacks, is_many = lacks_by_purpose(dataset.data.schema), dataset.data.n_meters >= MANY_METERS
    has_only_habits = is_many and lacks["customers"] and not lacks["habits"]
    return replace(site, question="habits") if has_only_habits else site


def first_purpose(lacks: dict[str, str], start: TreeSettings) -> str:
    """That of these settings, or else the first that the dataset can serve."""
    asked = CLASS if start.target else start.question
    return next((each for each in (asked, *PURPOSES) if not lacks[each]), asked)


class PurposeCards(Cards):
    template_name = "trees/purposes.html"

    def __init__(self, lacks: dict[str, str]) -> None:
        super().__init__({value: hint for value, (_, hint) in PURPOSES.items()})
        self.lacks = lacks

    def create_option(self, name: str, value: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *args, **kwargs)
        option["attrs"]["disabled"] = bool(self.lacks[value])
        return option | {"lack": self.lacks[value]}


def purpose_field(lacks: dict[str, str]) -> forms.ChoiceField:
    return forms.ChoiceField(
        label="What is the tree for?",
        choices=[(value, title) for value, (title, _) in PURPOSES.items()],
        widget=PurposeCards(lacks),
        required=False,
    )
