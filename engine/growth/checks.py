"""Check a tree's settings against a dataset, and fill in what they leave open."""

from dataclasses import replace
from math import inf
from numbers import Integral
from typing import get_args

from engine.dataset import Attribute, Schema
from engine.dataset.bands import banded, check_bands
from engine.dataset.schema import CurveScale
from engine.dataset.targets import load_unit
from engine.errors import InputError
from engine.tree.settings import (
    DEFAULT_MIN_METERS,
    Approach,
    Criterion,
    RowFilter,
    TreeQuestion,
    TreeSettings,
)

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
    _check_choice("scale", settings.scale or "none", CurveScale)
    _check_choice("question", settings.question, TreeQuestion)
    _check_choice("criterion", settings.criterion, Criterion)
    _check_choice("approach", settings.approach, Approach)
    if settings.predicts_classes:
        _check_target(schema, settings.target)
    elif not schema.points:
        raise InputError("This dataset has no curves to explain. Choose a target to classify.")
    _check_filter(schema, settings.rows)
    return replace(schema, attributes=_chosen_attributes(schema, settings)), replace(
        settings,
        scale="none" if settings.predicts_classes else settings.scale or schema.default_scale,
        min_meters=settings.min_meters or (DEFAULT_MIN_METERS if schema.personal else 1),
    )


def check_count(what: str, value: int | None, least: int, most: int | None = None) -> None:
    if value is None:
        return
    if not isinstance(value, Integral) or value < least or (most is not None and value > most):
        limits = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{what} must be a whole number {limits}, not {value!r}.")


def _check_choice(what: str, value: str, choices: object) -> None:
    *others, last = get_args(choices)
    if value not in (*others, last):
        raise InputError(f"Unknown {what} {value!r}: choose {', '.join(others)} or {last}.")


def _check_target(schema: Schema, target: str) -> None:
    if not load_unit(schema, target):
        _find(schema, target)
    elif not schema.points or schema.step_minutes is None:
        raise InputError(f"The target {target!r} needs a dataset with load curves.")
    elif target == "peak time" and schema.period != "day":
        raise InputError("The target 'peak time' needs daily curves.")


def _as_asked(schema: Schema, attribute: Attribute, settings: TreeSettings) -> Attribute:
    """With its bands and its uncertainty. Only distribution-based trees keep the latter."""
    name = attribute.name
    uncertainty = settings.uncertain.get(name, attribute.uncertainty)
    if uncertainty and uncertainty.kind in ("gaussian", "uniform"):
        if attribute.kind != "numeric":
            raise InputError(f"{name!r} is not a number, so it cannot be {uncertainty.kind}.")
        if isinstance(uncertainty.spread, str):
            _find(schema, uncertainty.spread)
        elif not 0 <= uncertainty.spread < inf:
            raise InputError(f"The spread of {name!r} must be finite and not negative.")
    if name in settings.bands:
        if uncertainty and settings.approach == "distribution":
            raise InputError(f"{name!r} is uncertain, so only averaging can cut it into bands.")
        check_bands(name, list(settings.bands[name]))
        attribute = banded(attribute, settings.bands[name])
    return replace(attribute, uncertainty=uncertainty if settings.approach != "average" else None)


def _find(schema: Schema, name: str) -> Attribute:
    for attribute in schema.attributes:
        if attribute.name == name:
            return attribute
    names = ", ".join(attribute.name for attribute in schema.attributes) or "none"
    raise InputError(f"There is no attribute {name!r}. The attributes are: {names}.")


def _chosen_attributes(schema: Schema, settings: TreeSettings) -> tuple[Attribute, ...]:
    for name in (*settings.ignore, *settings.uncertain, *settings.bands.keys() - {settings.target}):
        _find(schema, name)
    declared = [each.uncertainty for each in schema.attributes] + [*settings.uncertain.values()]
    spread_columns = {uncertainty.spread for uncertainty in declared if uncertainty}
    for attribute in (_find(schema, name) for name in settings.use):
        if len(attribute.levels) > MAX_LEVELS:
            raise InputError(
                f"{attribute.name!r} has {len(attribute.levels):,} levels, and a tree can split "
                f"on at most {MAX_LEVELS:,}. Group its levels, or leave it out."
            )

    def is_chosen(attribute: Attribute) -> bool:
        if attribute.name in (*settings.ignore, settings.target):
            return False
        if (
            settings.question == "customers"
            and schema.has_meters
            and attribute.varies_by != "meter"
        ):
            return False
        if settings.use:
            return attribute.name in settings.use
        left_out = attribute.left_out or attribute.name in spread_columns
        return not left_out and len(attribute.levels) <= MAX_LEVELS

    chosen = tuple(
        _as_asked(schema, each, settings) for each in schema.attributes if is_chosen(each)
    )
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
