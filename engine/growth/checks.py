"""Check a tree's settings against a dataset, and fill in what they leave open."""

from dataclasses import replace
from math import inf

from engine.dataset import Attribute, Schema
from engine.dataset.bands import banded, check_bands
from engine.dataset.habits import BY_DATE, BY_WEATHER, HABITS, WINDOWS, WINTER_RATIO
from engine.dataset.targets import load_unit
from engine.errors import InputError
from engine.settings import DEFAULT_MIN_METERS, RowFilter, TreeSettings
from engine.tree import FittedSettings
from engine.tree.weather import find_weather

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
    if settings.uses_habits:
        schema = _with_habits(schema, settings)
    # Habits can single out any odd meter, and a segment of one is no kind of customer.
    needs_floor = schema.personal or settings.uses_habits
    filled_in = {
        "scale": "none" if settings.predicts_classes else settings.scale or schema.default_scale,
        "min_meters": settings.min_meters or (DEFAULT_MIN_METERS if needs_floor else 1),
    }
    schema = replace(schema, attributes=_chosen_attributes(schema, settings))
    return schema, FittedSettings(rows=settings.rows).changed(settings.values() | filled_in)


def _check_for_profiles(schema: Schema, settings: TreeSettings) -> None:
    if settings.predicts_classes:
        raise InputError("Standard profiles are curves, so they take no target.")
    if not (schema.has_dates and schema.has_meters):
        raise InputError("Standard profiles need readings with dates and meter ids.")


def lack_for_habits(schema: Schema) -> str:
    """What the dataset needs and does not have, or nothing."""
    if not (schema.points and schema.has_meters and schema.step_minutes):
        return "readings with meter ids"
    return "readings of an hour or a part of it" * bool(60 % schema.step_minutes)


def offered_habits(schema: Schema) -> list[Attribute]:
    """Those that can be worked out from this dataset."""
    if lack := lack_for_habits(schema):
        raise InputError(f"Habits are worked out from {lack}, which the dataset lacks.")
    lacking = [*BY_DATE * (not schema.has_dates)]
    lacking += [WINTER_RATIO] * (schema.southern is None)
    lacking += BY_WEATHER * (not find_weather(schema.attributes))
    return [habit for name, habit in HABITS.items() if name not in lacking]


def _with_habits(schema: Schema, settings: TreeSettings) -> Schema:
    """The supplied attributes are left out then, unless they are asked for by name."""
    habits = offered_habits(schema)
    target = schema.by_name.get(settings.target)
    if settings.predicts_classes and not (target and target.varies_by == "meter"):
        raise InputError(
            f"Habits can predict what is known of a meter, and {settings.target!r} changes from "
            "curve to curve. Choose an attribute of the meters, or leave the habits out."
        )
    if (
        any(each.uncertainty for each in map(schema.by_name.get, settings.use) if each)
        or settings.uncertain
    ):
        raise InputError("A tree on habits cannot split on uncertain attributes.")
    if settings.near_empty_steer:
        raise InputError("The habits of near-empty meters mean little, so they cannot have a say.")
    habits = [each for each in habits if each.name != settings.target]
    supplied = (
        replace(each, left_out="It is not a habit.")
        for each in schema.attributes
        if each.name == settings.target or each.name not in HABITS
    )
    return replace(schema, attributes=(*habits, *supplied))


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
        names = ", ".join(each for each in schema.by_name if each not in WINDOWS) or "none"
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
        habits = ", or ask for habits, which need only readings" * bool(needed and schema.points)
        raise InputError(
            f"There is no attribute{needed} to split on. Add or choose at least one{habits}."
        )
    return chosen


def _check_filter(schema: Schema, rows: RowFilter) -> None:
    if (rows.first_date or rows.last_date) and not schema.has_dates:
        raise InputError("The curves have no dates to filter on.")
    if (rows.meters or rows.excluded_meters) and not schema.has_meters:
        raise InputError("The curves have no meter ids to filter on.")
    for name, levels in rows.levels.items():
        if unknown := sorted(set(levels) - set(_find(schema, name).levels)):
            raise InputError(f"{name!r} has no level {unknown[0]!r} to filter on.")
