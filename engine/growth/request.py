"""Check a tree's settings against a dataset, and fill in what they leave open."""

from dataclasses import replace
from numbers import Integral
from typing import get_args

from engine.dataset import Attribute, Schema
from engine.dataset.schema import Scale
from engine.errors import InputError
from engine.tree.settings import DEFAULT_MIN_METERS, Question, RowFilter, TreeSettings

MAX_LEAVES = 4096
MAX_LEVELS = 2000
MAX_BINS = 255
MAX_FOLDS = 50


def check_settings(schema: Schema, settings: TreeSettings) -> tuple[Schema, TreeSettings]:
    """The schema with only the attributes to split on, and the settings with defaults filled in."""
    check_count("The number of leaves", settings.leaves, 1, MAX_LEAVES)
    check_count("The depth", settings.depth, 0)
    check_count("The fewest meters in a segment", settings.min_meters, 1)
    check_count("The number of bins", settings.bins, 2, MAX_BINS)
    if settings.folds != 0:
        check_count("The number of folds, unless 0,", settings.folds, 2, MAX_FOLDS)
    if settings.scale not in (None, *get_args(Scale)):
        raise InputError(f"Unknown scale {settings.scale!r}: choose meter, day or none.")
    if settings.question not in get_args(Question):
        raise InputError(f"Unknown question {settings.question!r}: choose days or customers.")
    if not schema.points:
        raise InputError("This dataset has no curves to explain.")
    _check_filter(schema, settings.rows)
    return replace(schema, attributes=_chosen_attributes(schema, settings)), replace(
        settings,
        scale=settings.scale or schema.default_scale,
        min_meters=settings.min_meters or (DEFAULT_MIN_METERS if schema.personal else 1),
    )


def check_count(what: str, value: int | None, least: int, most: int | None = None) -> None:
    if value is None:
        return
    if not isinstance(value, Integral) or value < least or (most is not None and value > most):
        limits = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{what} must be a whole number {limits}, not {value!r}.")


def _find(schema: Schema, name: str) -> Attribute:
    for attribute in schema.attributes:
        if attribute.name == name:
            return attribute
    names = ", ".join(attribute.name for attribute in schema.attributes) or "none"
    raise InputError(f"There is no attribute {name!r}. The attributes are: {names}.")


def _chosen_attributes(schema: Schema, settings: TreeSettings) -> tuple[Attribute, ...]:
    for name in settings.ignore:
        _find(schema, name)
    for attribute in (_find(schema, name) for name in settings.use):
        if len(attribute.levels) > MAX_LEVELS:
            raise InputError(
                f"{attribute.name!r} has {len(attribute.levels):,} levels, and a tree can split "
                f"on at most {MAX_LEVELS:,}. Group its levels, or leave it out."
            )

    def is_chosen(attribute: Attribute) -> bool:
        if attribute.name in settings.ignore:
            return False
        if (
            settings.question == "customers"
            and schema.has_meters
            and attribute.varies_by != "meter"
        ):
            return False
        if settings.use:
            return attribute.name in settings.use
        return not attribute.left_out and len(attribute.levels) <= MAX_LEVELS

    chosen = tuple(filter(is_chosen, schema.attributes))
    if not chosen:
        needed = " that describes meters" if settings.question == "customers" else ""
        raise InputError(f"There is no attribute{needed} to split on. Add or choose at least one.")
    return chosen


def _check_filter(schema: Schema, rows: RowFilter) -> None:
    if (rows.first_date or rows.last_date) and not schema.has_dates:
        raise InputError("The curves have no dates to filter on.")
    if rows.first_date and rows.last_date and rows.first_date > rows.last_date:
        raise InputError(f"The first date, {rows.first_date}, is after the last, {rows.last_date}.")
    if (rows.meters or rows.excluded_meters) and not schema.has_meters:
        raise InputError("The curves have no meter ids to filter on.")
    for name, levels in rows.levels.items():
        if unknown := sorted(set(levels) - set(_find(schema, name).levels)):
            raise InputError(f"{name!r} has no level {unknown[0]!r} to filter on.")
