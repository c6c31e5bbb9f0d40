"""The kWh that a degree adds to a meter's day, read from its segment's profile."""

import numpy as np
from typing_extensions import TypedDict

from engine.jit import Array
from engine.tree import Tree
from engine.tree.profile_terms import NodeProfile, ProfileTerms

# A slope is shown if it accounts for this share of the energy, and rests on this many dates.
LEAST_SHARE, FEWEST_DATES = 0.02, 56


class Slope(TypedDict):
    threshold: float
    # For one meter and one day.
    kwh_per_degree: float


class Sensitivity(TypedDict):
    heating: Slope | None
    cooling: Slope | None


def kw_per_degree(terms: ProfileTerms, profile: NodeProfile) -> Array:
    """(2, points): what a meter adds for each degree of a cold spell, and of a warm one."""
    assert terms.weather is not None
    weather = terms.weather
    # Hot days have a term of their own, so each slope is a mean from its threshold to the extreme.
    starts = np.array([weather.heating_below, weather.cooling_above])
    ends = np.array([min(weather.coldest, starts[0] - 1), max(weather.warmest, starts[1] + 1)])
    change = terms.at_temperature(profile.usual, ends) - terms.at_temperature(profile.usual, starts)
    kw: Array = profile.meter_kw * change @ profile.coefficients / np.abs(ends - starts)[:, None]
    return kw


def sensitivity(tree: Tree, node_id: int) -> Sensitivity:
    """The tree has profiles that follow the weather."""
    terms, profile = tree.profile_terms, tree.profile_of(node_id)
    assert terms is not None
    assert terms.weather is not None
    weather, slopes = terms.weather, kw_per_degree(terms, profile).mean(axis=1)
    usual_kw = profile.meter_kw * np.abs(profile.usual @ profile.coefficients).mean()

    def slope(kw: float, threshold: float, side: str) -> Slope | None:
        degrees = terms.share_of(f"{weather.mean} {side} {threshold:g}", profile.usual)
        is_clear = kw * degrees > LEAST_SHARE * usual_kw and len(terms.covered) >= FEWEST_DATES
        return {"threshold": threshold, "kwh_per_degree": float(24 * kw)} if is_clear else None

    return {
        "heating": slope(slopes[0], weather.heating_below, "below"),
        "cooling": slope(slopes[1], weather.cooling_above, "above"),
    }
