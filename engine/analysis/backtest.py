"""How well the profiles predict the summed load of unseen meters, or of a later period."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from typing_extensions import TypedDict

from engine.analysis.segmented import TreeData, ratio
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.grower import GrownTree, grow
from engine.growth.histogram.node_rows import TrainingRows
from engine.growth.prepare import FEW_METERS, prepare
from engine.growth.profiles.backtest import SummedLoads, summed_loads
from engine.growth.profiles.rows import ProfileReader
from engine.growth.profiles.survey import choose_terms
from engine.growth.rows.scan import week_numbers
from engine.jit import Array
from engine.tree import Tree
from engine.tree.storage import curve_to_list

PlainCurve = list[float | None]


class Errors(TypedDict):
    """All are shares of the mean load, except the peak's, which is one of the metered peak."""

    nmae: float
    # The median of the signed errors. Their mean is zero, since the energy is given.
    bias: float
    peak_error: float
    nmae_by_slot: PlainCurve
    # For each of the months that were tested.
    nmae_by_month: PlainCurve
    bias_by_month: PlainCurve


class WorstWeek(TypedDict):
    # The kW of each date's curve.
    dates: list[date]
    actual: list[PlainCurve]
    profile: list[PlainCurve]
    baseline: list[PlainCurve]


class Backtest(Errors):
    # The same for a mean by month and day type.
    baseline: Errors
    # The first date that was tested, or None if meters were held out.
    since: date | None
    # True if the splits could not be grown again without the tested rows, as after an edit.
    fixed_splits: bool
    months: list[str]
    # None where it is withheld.
    worst_week: WorstWeek | None


def backtest(data: TreeData, runner: Runner, since: date | None = None) -> Backtest:
    """Without `since`, meters are held out, or the latest dates if there are too few meters."""
    tree, shards = data.segmenter.tree, runner.reachable(data.shards)
    asked, n_leaves = replace(tree.settings, folds=tree.settings.folds or 5), len(tree.leaves)
    by_meter = since is None and data.schema.has_meters and tree.root.meters >= FEW_METERS
    with runner.step(0.5):
        whole = prepare(data.schema, shards, asked, runner, hold_out_weeks=False)
        folds = whole.folds if by_meter else None
        selectors = [TrainingRows(fold) for fold in range(folds.count if folds else 0)]
        grown, *fold_trees = grow(whole, [TrainingRows(), *selectors], n_leaves, asked.depth)
        training = testing = tree.settings
        if not folds:
            first, last = whole.scan.dates
            since = since or _start_of_test(first, last)
            if not first < since <= last:
                raise InputError(f"The test must start after {first}, and by {last}.")
            training = training.changed({"last_date": since - timedelta(1)})
            testing = testing.changed({"first_date": since})
            earlier = prepare(data.schema, shards, replace(training, folds=0), runner)
            fold_trees = grow(earlier, [TrainingRows()], n_leaves, asked.depth)
    is_fixed = _splits(grown) != _splits(tree)
    trees: list[GrownTree | Tree] = [tree] * len(fold_trees) if is_fixed else [*fold_trees]
    terms = choose_terms(replace(tree, settings=training), data.schema, shards, runner)
    if terms is None:
        raise InputError("There are no dated curves to fit the profiles to.")
    readers = (ProfileReader(terms, each, tree.typical_kw) for each in (training, testing))
    n_splits = [len(tree.profiled_part.order)]
    # The attributes of the tree's file may be fewer than those that its folds can split on.
    tree = replace(tree, schema=whole.schema)
    loads = summed_loads(tree, trees, n_splits, next(readers), next(readers), folds, shards, runner)
    if not np.nansum(np.abs(loads.actual)):
        raise InputError("The rows that are held out have no load to predict.")
    return {
        **_errors(loads, loads.profiles[0]),
        "baseline": _errors(loads, loads.baseline),
        "since": since,
        "fixed_splits": is_fixed,
        "months": [str(month) for month in np.unique(loads.dates.astype("datetime64[M]"))],
        "worst_week": _worst_week(loads),
    }


def _start_of_test(first: date, last: date) -> date:
    """The last year if that leaves another to fit to, or else the last quarter of the dates."""
    days = (last - first).days + 1
    return last - timedelta((365 if days >= 2 * 365 else max(1, days // 4)) - 1)


def _splits(tree: GrownTree | Tree) -> list[object]:
    return [tree.nodes[fork].split for fork in tree.order]


def _errors(loads: SummedLoads, predicted: Array) -> Errors:
    actual, sizes = loads.actual, np.nan_to_num(np.abs(loads.actual))
    errors = np.nan_to_num(predicted - actual)
    months = np.unique(loads.dates.astype("datetime64[M]"), return_inverse=True)[1]

    def by_month(values: Array) -> PlainCurve:
        sums = (np.bincount(months, each.sum(axis=1)) for each in (values, sizes))
        return curve_to_list(ratio(*sums))

    peak = np.nanmax(actual)
    return {
        "nmae": loads.error(predicted),
        "bias": float(np.nanmedian(predicted - actual) / np.nanmean(np.abs(actual))),
        "peak_error": float((np.nanmax(predicted) - peak) / (abs(peak) or np.nanmax(sizes))),
        "nmae_by_slot": curve_to_list(ratio(np.abs(errors).sum(axis=0), sizes.sum(axis=0))),
        "nmae_by_month": by_month(np.abs(errors)),
        "bias_by_month": by_month(errors),
    }


def _worst_week(loads: SummedLoads) -> WorstWeek:
    weeks = np.unique(week_numbers(loads.dates), return_inverse=True)[1]
    errors = np.bincount(weeks, np.nansum(np.abs(loads.profiles[0] - loads.actual), axis=1))
    days = weeks == errors.argmax()
    actual, profile, baseline = (
        list(map(curve_to_list, kw[days]))
        for kw in (loads.actual, loads.profiles[0], loads.baseline)
    )
    return WorstWeek(
        dates=loads.dates[days].tolist(), actual=actual, profile=profile, baseline=baseline
    )
