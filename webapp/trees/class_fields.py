"""The new tree form's choices of a class, and its bands as text."""

import re

from django import forms

from engine.dataset import Schema
from engine.dataset.bands import bands_from_text, parse_bands
from engine.dataset.targets import LOAD_TARGETS, load_unit
from engine.errors import InputError
from engine.settings import Band
from engine.tree.rules import number

USUAL_TARGETS = ("class", "target", "label")
EQUIPMENT = re.compile(r"(?i)heat|pump|solar|vehicle|(?<![a-z])(ev|pv|car)(?![a-z])")


class BandsField(forms.CharField):
    def __init__(self, subject: str, label: str, help_text: str = "") -> None:
        super().__init__(label=label, required=False, help_text=help_text, max_length=5000)
        self.subject = subject

    def clean(self, value: str | None) -> tuple[Band, ...]:
        text = super().clean(value)
        try:
            return bands_from_text(self.subject, text) if text else ()
        except InputError as error:
            raise forms.ValidationError(str(error)) from error


def bands_as_text(bands: tuple[Band, ...]) -> str:
    parts = []
    for band in bands:
        span = "..".join("" if end is None else number(end) for end in (band.low, band.high))
        # A name that only restates the ends would be wrong once they are changed.
        units = ("", *LOAD_TARGETS.values())
        plain = {parse_bands("", [(band.low, band.high)], unit)[0].name for unit in units}
        parts.append(span if band.name in plain else f"{band.name}={span}")
    return ", ".join(parts)


def target_name(schema: Schema, target: str) -> str:
    """With its period and unit if it is a figure of the curve."""
    if not (unit := load_unit(schema, target)):
        return target
    return f"{'daily' if schema.period == 'day' else 'weekly'} {target} ({unit})"


def target_choices(schema: Schema) -> list[tuple[str, list[tuple[str, str]]]]:
    names = [attribute.name for attribute in schema.attributes]
    of_curves = [
        (target, target_name(schema, target).capitalize().replace("kw", "kW"))
        for target in LOAD_TARGETS
        if schema.points and schema.step_minutes and target not in names
        if target != "peak time" or schema.period == "day"
    ]
    groups = [("A band of the load", of_curves), ("An attribute", [(name, name) for name in names])]
    return [group for group in groups if group[1]]


def usual_target(schema: Schema) -> str:
    """A plain table's class is mostly called so, or else is its last column."""
    if schema.points:
        known = (each for each in schema.attributes if each.varies_by == "meter" and each.levels)
        return next((each.name for each in known if EQUIPMENT.search(each.name)), "energy")
    names = [attribute.name for attribute in schema.attributes]
    called = (name for name in names if name.casefold() in USUAL_TARGETS)
    return next(called, names[-1] if names else "")
