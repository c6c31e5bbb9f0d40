"""Profiles against a plain regression, and against planted responses."""

from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from engine import CurveTree
from engine.analysis.backtest import backtest
from engine.analysis.profile_days import profile_days
from engine.analysis.segmented import TreeData
from engine.analysis.temperature import sensitivity
from engine.backends import open_backend
from engine.errors import InputError
from engine.growth import Compute, fit_tree
from engine.growth.compute import Runner
from engine.growth.prepare import prepare
from engine.growth.profiles.regression import PENALTY, ROOT_PENALTY
from engine.tree import RowFilter, TreeSettings
from engine.tree.profile_curves import profile_curves
from engine.tree.routing import Router
from engine.tree.storage import tree_from_dict, tree_to_dict
from tests.engine.heated_homes import HEATING, heated_homes

BY_KIND = TreeSettings(question="customers", leaves=2, folds=0)


def fit(schema, rows, compute=None, /, **settings):
    return fit_tree(schema, rows.cut(1500), replace(BY_KIND, **settings), compute).tree


def sizes_of(rows):
    """Each row's meter's mean absolute load, to the nearest eighth of an octave."""
    meters, readings = rows.meter_numbers(), np.abs(rows.curves.astype(float))
    sums = (np.bincount(meters, each.sum(1)) for each in (np.nan_to_num(readings), readings >= 0))
    return 2 ** (np.round(8 * np.log2(next(sums) / next(sums))) / 8)[meters]


def plain_regression(tree, rows):
    """By node: weighted least squares for each slot, with extra rows that pull to the parent."""
    terms, sizes = tree.profile_terms, sizes_of(rows)
    X, Y = terms.matrix(terms.read(rows, rows.meter_numbers())), rows.curves / sizes[:, None]
    weights, found = sizes * (1 if rows.weights is None else rows.weights), {}
    for node in tree.walk():
        at = Router(tree.attributes, rows).rows_in(tree, node.id)
        above = found[tree.parents[node.id]] if node.id else np.zeros((X.shape[1], Y.shape[1]))
        pull = np.diag(terms.spreads * np.sqrt(PENALTY if node.id else ROOT_PENALTY))
        roots = np.sqrt(weights[at] / weights[at].sum() * len(set(rows.dates[at])))
        found[node.id] = np.empty_like(above)
        for slot, y in enumerate(Y[at].T):
            known = ~np.isnan(y)
            A = np.vstack([(X[at] * roots[:, None])[known], pull])
            b = np.concatenate([(y * roots)[known], pull @ above[:, slot]])
            found[node.id][:, slot] = np.linalg.lstsq(A, b, rcond=None)[0]
    return found


@pytest.mark.parametrize("backend", ["local", "spark"])
@pytest.mark.parametrize("question", ["customers", "days"])
def test_coefficients_equal_a_plain_regression(backend, question, tmp_path):
    schema, rows = heated_homes(gaps=0.05, weighted=True)
    compute = Compute(
        open_backend(backend, "local[2]" if backend == "spark" else None), scratch=tmp_path
    )
    tree = fit(schema, rows, compute, question=question, leaves=4, min_meters=1)
    assert len(tree.profile_terms.names) == 25
    for node, expected in plain_regression(tree, rows).items():
        np.testing.assert_allclose(tree.nodes[node].profile.coefficients, expected, atol=1e-5)


def test_the_terms_are_what_they_say():
    schema, rows = heated_homes()
    terms = fit(schema, rows).profile_terms
    week = rows.select(np.flatnonzero(rows.dates >= np.datetime64("2024-12-21"))[:7])
    degrees = pa.table({"temperature": [10.0, 2, 2, 20, np.nan, -999, 6]})
    columns = terms.columns(terms.read(replace(week, attributes=degrees), np.zeros(7)))
    assert columns["Saturday"].tolist() == [1, 0, 0, 0, 0, 0, 0]
    assert columns["New Year, on working days"].tolist() == [0, 0, 0, 1, 1, 1, 1]
    assert columns["temperature below 14"][[0, 1, 2, 3, 6]].tolist() == [4, 12, 12, 0, 8]
    assert columns["temperature below 14"][4:6] == pytest.approx(14 - terms.weather.normal[359:361])
    assert columns["running temperature below 14"][:4].tolist() == [4, 8, 10, 2]


@pytest.mark.parametrize(("scale", "zero"), [(1, 0), (1.8, 32)])
def test_planted_heating_is_recovered_in_either_unit(scale, zero):
    schema, rows = heated_homes(scale=scale, zero=zero)
    tree = fit(schema, rows)
    found = {leaf.meters: sensitivity(tree, leaf.id) for leaf in tree.leaves}
    assert found[8] == {"heating": None, "cooling": None}
    heating = found[12]["heating"]
    assert heating["threshold"] == pytest.approx(14 * scale + zero, abs=1)
    assert heating["kwh_per_degree"] == pytest.approx(24 * HEATING / scale, rel=0.05)


def test_only_the_terms_that_the_data_supports_are_used():
    schema, rows = heated_homes()
    winter = fit(schema, rows, rows=RowFilter(last_date=date(2024, 3, 31))).profile_terms
    assert "temperature below" in " ".join(winter.names)
    assert "sine" not in " ".join(winter.names)
    assert winter.reaches(np.array(["2030-04-20", "2030-07-01"], "datetime64[D]")).tolist() == [
        1,
        0,
    ]
    assert not fit(replace(schema, has_dates=False), replace(rows, dates=None)).has_profiles


def test_weekly_curves_follow_the_weather_without_day_types():
    schema, rows = heated_homes(step=7)
    tree = fit(replace(schema, period="week", step_minutes=2520), rows)
    assert not {"Saturday", "working day"} & set(tree.profile_terms.names)
    error = profile_curves(tree, rows).sum(1) / rows.curves.sum(1)
    assert np.median(error) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("when", ["2024-12-25", "weekends", "summer"])
def test_days_that_one_meter_alone_reports_shape_no_term_of_their_own(when):
    schema, rows = heated_homes()
    days = {
        "2024-12-25": (rows.dates >= np.datetime64("2024-12-24"))
        | (rows.dates < np.datetime64("2024-01-04")),
        "weekends": ~np.is_busday(rows.dates),
        "summer": np.isin(rows.dates.astype("datetime64[M]").astype(int) % 12, (6, 7, 8, 9)),
    }[when]
    term = {"2024-12-25": "New Year", "weekends": "Sunday", "summer": "sine 1 a year"}[when]
    rows = replace(rows, curves=rows.curves * np.where(days, 3, 1)[:, None].astype("f4"))
    rows = rows.select(np.flatnonzero(~days | (rows.meter_numbers() == 0)))
    for floor, is_fitted in ((1, True), (5, False)):
        tree = fit(schema, rows, min_meters=floor)
        at = tree.profile_terms.names.index(term)
        assert any(node.profile.coefficients[at].any() for node in tree.walk()) == is_fitted


def test_a_file_holds_the_profiles_of_its_size_and_the_smaller_ones():
    schema, rows = heated_homes()
    tree = fit(schema, rows, question="days", leaves=None, folds=3)
    loaded = tree_from_dict(tree_to_dict(tree))
    np.testing.assert_array_equal(profile_curves(loaded, rows), profile_curves(tree, rows))
    larger = loaded.resized(len(tree.leaves) + 1)
    assert (loaded.resized(2).has_profiles, larger.has_profiles) == (True, False)
    with pytest.raises(InputError, match="Give the dataset"):
        profile_curves(larger, rows)
    assert TreeData(larger, schema, [rows]).profiled(Runner()).has_profiles


def test_the_backtest_of_a_later_period_equals_a_direct_calculation():
    schema, rows = heated_homes(gaps=0.02)
    since, meters = date(2024, 10, 1), rows.meter_numbers()
    found = backtest(TreeData(fit(schema, rows), schema, rows.cut(1500)), Runner(), since)
    earlier = fit(schema, rows, rows=RowFilter(last_date=date(2024, 9, 30)))
    later = rows.dates >= np.datetime64(since)
    assert_errors(found, rows, later, profile_curves(earlier, rows), meters)
    assert (found["since"], found["months"]) == (since, ["2024-10", "2024-11", "2024-12"])


def test_the_backtest_of_unseen_meters_equals_a_direct_calculation():
    schema, rows = heated_homes(gaps=0.02)
    tree, meters = fit(schema, rows, min_meters=1), rows.meter_numbers()
    found = backtest(TreeData(tree, schema, rows.cut(1500)), Runner())
    folds = prepare(schema, [rows], replace(BY_KIND, folds=5), Runner()).folds.of_rows(rows)[0]
    terms, sizes = tree.profile_terms, sizes_of(rows)
    X = terms.matrix(terms.read(rows, meters))
    kinds = 3 * rows.dates.astype("datetime64[M]").astype(int)
    kinds += ((rows.dates.astype(int) + 3) % 7 - 4).clip(0)
    predicted, baseline = np.empty((2, *rows.curves.shape))
    for fold in range(5):
        coefficients = plain_regression(tree, rows.select(np.flatnonzero(folds != fold)))
        for leaf in tree.leaves:
            at = Router(tree.attributes, rows).rows_in(tree, leaf.id)
            at = at[folds[at] == fold]
            predicted[at] = X[at] @ coefficients[leaf.id]
        for kind in set(kinds):
            seen = (kinds == kind) & (folds != fold)
            weights = sizes[seen] @ ~np.isnan(rows.curves[seen])
            baseline[(kinds == kind) & (folds == fold)] = np.nansum(rows.curves[seen], 0) / weights
    everyone = np.ones(rows.n_rows, bool)
    assert_errors(found, rows, everyone, predicted, meters)
    assert_errors(found["baseline"], rows, everyone, baseline, meters)
    assert found["nmae"] < found["baseline"]["nmae"] / 2
    assert not found["fixed_splits"]


def assert_errors(found, rows, tested, predicted, meters):
    actual, meters = rows.curves[tested].astype(float), meters[tested]
    predicted = np.where(np.isnan(actual), 0, predicted[tested])
    actual = np.nan_to_num(actual)
    scales = np.bincount(meters, actual.sum(1)) / np.bincount(meters, predicted.sum(1))
    on_date = rows.dates[tested] == np.unique(rows.dates[tested])[:, None]
    actual, predicted = on_date @ actual, on_date @ (predicted * scales[meters, None])
    expected = {
        "nmae": np.abs(predicted - actual).mean() / actual.mean(),
        "bias": np.median(predicted - actual) / actual.mean(),
        "peak_error": predicted.max() / actual.max() - 1,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2e-5)


def test_standard_profiles_weigh_meters_by_energy_and_show_plain_kw():
    schema, rows = heated_homes()
    tree = fit(schema, rows, question="profiles", leaves=None, folds=4)
    assert sorted(leaf.meters for leaf in tree.leaves) == [8, 12]
    np.testing.assert_allclose(tree.root.mean_kw, rows.curves.mean(0, float))
    assert tree.root.weight == pytest.approx(sizes_of(rows).sum())
    with pytest.raises(InputError, match="need readings with dates"):
        fit(replace(schema, has_dates=False), replace(rows, dates=None), question="profiles")


def test_daily_energy_by_degree_is_that_of_the_readings_and_keeps_to_the_floor():
    schema, rows = heated_homes()
    data = TreeData(fit(schema, rows), schema, rows.cut(1500))
    everyone = profile_days(data, Runner())["segments"][0]
    point = next(each for each in everyone["energy"] if each["degrees"] == 5 and each["working"])
    days = (rows.attributes["temperature"].to_numpy().round() == 5) & np.is_busday(rows.dates)
    assert point["observed"] == pytest.approx(24 * rows.curves[days].mean(), rel=1e-5)
    assert point["fitted"] == pytest.approx(point["observed"], rel=0.02)
    by_size = sorted(len(each["energy"]) for each in profile_days(data, Runner(), 10)["segments"])
    assert by_size == [0, len(everyone["energy"]), len(everyone["energy"])]


def test_an_estimator_predicts_profiles_for_rows_in_any_order():
    _, rows = heated_homes()
    X, meters = rows.attributes.to_pandas(), rows.meter_numbers()
    model = CurveTree(max_leaves=2, question="customers", scale="meter")
    model.fit(X, rows.curves, groups=meters, dates=rows.dates)
    curves = model.predict_profile(X, rows.dates, meters)
    assert np.abs(curves - rows.curves).mean() < np.abs(model.predict(X) - rows.curves).mean()
    order = np.random.default_rng(0).permutation(rows.n_rows)
    shuffled = model.predict_profile(X.iloc[order], rows.dates[order], meters[order])
    np.testing.assert_allclose(shuffled, curves[order])
    with pytest.raises(InputError, match="Give `dates`"):
        model.predict_profile(X)


@pytest.mark.parametrize("seed", range(24))
def test_any_few_dates_get_profiles_with_their_mean_load(seed):
    schema, rows = heated_homes(gaps=0.05)
    random, dates = np.random.default_rng(seed), np.unique(rows.dates)
    first = random.choice([0, 358, 85, 200])
    dates = dates[first :: random.choice([1, 1, 7])][: random.choice([1, 2, 3, 15, 40])]
    rows = rows.select(np.flatnonzero(np.isin(rows.dates, dates)))
    tree = fit(schema, rows, min_meters=int(random.choice([1, 5])))
    mean = profile_curves(tree, rows).mean(axis=0)
    np.testing.assert_allclose(mean, np.nanmean(rows.curves, axis=0), rtol=0.15)
    kinds = profile_days(TreeData(tree, schema, [rows]), Runner())["segments"][0]["kinds"]
    assert any(kind["day_type"] == 0 for kind in kinds) == np.is_busday(dates).any()
