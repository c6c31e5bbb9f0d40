"""Check a tree's settings against a dataset, and fill in what they leave open."""

from dataclasses import replace
from math import inf

from engine.dataset import Attribute, Schema
from engine.dataset.bands import banded, check_bands
from engine.dataset.targets import load_unit
from engine.errors import InputError
from engine.settings import DEFAULT_MIN_METERS, RowFilter, TreeSettings
from engine.tree import FittedSettings

# As many as an import allows. Their codes must fit in 16 bits, even when cross-fitted.
MAX_LEVELS = 10_000


def check_settings(schema: Schema, settings: TreeSettings) -> tuple[Schema, FittedSettings]:
    """The schema with only the attributes to split on, and the settings with defaults filled in."""
    settings.check()
    if settings.predicts_classes:
        _check_target(schema, settings.target)
    elif not schema.points:
        raise InputError("This dataset has no curves to explain. Choose a target to classify.")
    if settings.question == "profiles":
        _check_for_profiles(schema, settings)
        settings = replace(settings, scale="meter")
    _check_filter(schema, settings.rows)
    filled_in = {
        "scale": "none" if settings.predicts_classes else settings.scale or schema.default_scale,
        "min_meters": settings.min_meters or (DEFAULT_MIN_METERS if schema.personal else 1),
    }
    schema = replace(schema, attributes=_chosen_attributes(schema, settings))
    return schema, FittedSettings(rows=settings.rows).changed(settings.values() | filled_in)


def _check_for_profiles(schema: Schema, settings: TreeSettings) -> None:
    if settings.predicts_classes:
        raise InputError("Standard profiles are curves, so they take no target.")
    if not (schema.has_dates and schema.has_meters):
        raise InputError("Standard profiles need readings with dates and meter ids.")


def _check_target(schema: Schema, target: str) -> None:
    if not load_unit(schema, target):
        _find(schema, target)
    elif not schema.points or schema.step_minutes is None:
        raise InputError(f"The target {target!r} needs a dataset with load curves.")
    elif target == "peak time" and schema.period != "day":
        raise InputError("The target 'peak time' needs daily curves.")


def _as_asked(schema: Schema, attribute: Attribute, settings: TreeSettings) -> Attribute:
    """The attribute with its bands, and with its uncertainty unless that is averaged away."""
    name = attribute.name
    if len(attribute.levels) > MAX_LEVELS:
        raise InputError(
            f"{name!r} has {len(attribute.levels):,} levels, and a tree can split on at most "
            f"{MAX_LEVELS:,}. Group its levels, or leave it out."
        )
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
    if name not in schema.by_name:
        names = ", ".join(schema.by_name) or "none"
        raise InputError(f"There is no attribute {name!r}. The attributes are: {names}.")
    return schema.by_name[name]


def _chosen_attributes(schema: Schema, settings: TreeSettings) -> tuple[Attribute, ...]:
    of_attributes = settings.bands.keys() - {settings.target}
    for name in (*settings.use, *settings.ignore, *settings.uncertain, *of_attributes):
        _find(schema, name)
    declared = [each.uncertainty for each in schema.attributes] + [*settings.uncertain.values()]
    spread_columns = {uncertainty.spread for uncertainty in declared if uncertainty}
    only_of_meters = settings.by_customer and schema.has_meters

    def is_chosen(attribute: Attribute) -> bool:
        if attribute.name in (*settings.ignore, settings.target):
            return False
        if only_of_meters and attribute.varies_by != "meter":
            return False
        if settings.use:
            return attribute.name in settings.use
        return not (attribute.left_out or attribute.name in spread_columns)

    chosen = tuple(
        _as_asked(schema, each, settings) for each in schema.attributes if is_chosen(each)
    )
    if not chosen:
        needed = " that describes meters" if settings.by_customer else ""
        raise InputError(f"There is no attribute{needed} to split on. Add or choose at least one.")
    return chosen


def _check_filter(schema: Schema, rows: RowFilter) -> None:
    if (rows.first_date or rows.last_date) and not schema.has_dates:
        raise InputError("The curves have no dates to filter on.")
    if (rows.meters or rows.excluded_meters) and not schema.has_meters:
        raise InputError("The curves have no meter ids to filter on.")
    for name, levels in rows.levels.items():
        if unknown := sorted(set(levels) - set(_find(schema, name).levels)):
            raise InputError(f"{name!r} has no level {unknown[0]!r} to filter on.")
