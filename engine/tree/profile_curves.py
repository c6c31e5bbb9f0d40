"""The curves that a tree's profiles give for rows with dates."""

import numpy as np

from engine.dataset import Shard
from engine.errors import InputError
from engine.jit import Array
from engine.tree.model import Tree
from engine.tree.profile_terms import DAYS_OF_REACH, ProfileTerms
from engine.tree.uncertain_routing import likeliest


def terms_of(tree: Tree) -> ProfileTerms:
    """Refuses a tree that has no profiles, with the cause."""
    if tree.profile_terms and tree.has_profiles:
        return tree.profile_terms
    if not tree.schema.has_dates:
        raise InputError("The tree was fitted to curves without dates, so it knows no seasons.")
    raise InputError(
        "The tree's file holds no profiles for this size. Give the dataset that it was fitted to."
    )


def check_seasons(terms: ProfileTerms, dates: Array) -> None:
    if len(outside := np.unique(dates[~terms.reaches(dates)])):
        raise InputError(
            f"The tree's readings never came within {DAYS_OF_REACH} days of the time of year of "
            f"{outside[0]} and {len(outside) - 1:,} more of these dates, so it does not know "
            "those seasons."
        )


def profile_curves(tree: Tree, shard: Shard, in_kw: bool = True) -> Array:
    """(rows, points): in kW for the mean meter of each row's segment, or else for one of 1 kW."""
    terms, leaves = terms_of(tree), likeliest(tree, shard)
    series = np.zeros(shard.n_rows) if shard.meters is None else shard.meters.indices.to_numpy()
    days, day_of_row = terms.read(shard, series).distinct()
    matrix, curves = terms.matrix(days), np.empty((shard.n_rows, tree.schema.points))
    for leaf in np.unique(leaves):
        profile, rows = tree.profile_of(leaf), leaves == leaf
        coefficients = profile.coefficients * (profile.meter_kw if in_kw else 1)
        curves[rows] = matrix[day_of_row[rows]] @ coefficients
    return curves
