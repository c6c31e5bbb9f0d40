from dataclasses import replace

import numpy as np
import pytest

from engine.analysis.decisions import peak_pool, peaks
from engine.errors import InputError
from engine.reports.analyses.peaks import Peaks
from engine.tree import RowFilter
from tests.engine.analysis.decisions.studies import answer, study_of, write

HOME, SHOP = [[1, 1, 1, 3], [1, 1, 1, 2]], [[0, 9, 5, 0], [0, 10, 5, 0]]


@pytest.fixture
def street(tmp_path):
    dataset = write(tmp_path, [HOME, HOME, SHOP, SHOP], ["home", "home", "shop", "shop"])
    study = study_of(dataset, leaves=2)
    home, shop = sorted(study.tree.leaves, key=lambda leaf: leaf.mean_kw.max())
    return study, home.id, shop.id


def test_meters_are_added_on_the_same_dates_and_set_against_the_rating(street):
    study, home, shop = street
    found = answer(
        study, Peaks, meters={home: 10, shop: 2}, versus=[f"{home}=20", f"{shop}=1"], rating=29
    )
    # The homes' 30 kW on Monday evening ties with Tuesday morning, and comes first.
    assert (found["p10_kw"], found["p90_kw"], found["peak_time"]) == (30, 30, "18:00")
    assert (found["chance_over"], found["hours_over"]) == (1, 12)
    assert {part["node"]: part["at_peak_kw"] for part in found["parts"]} == {home: 30, shop: 0}
    assert (found["versus"]["p50_kw"], found["versus"]["peak_date"]) == (60, "2024-01-01")
    assert (found["first_date"], found["last_date"]) == ("2024-01-01", "2024-01-02")


def test_a_gap_does_not_pass_for_zero_and_a_thin_time_is_left_out(tmp_path):
    nan = np.nan
    kw = [[[1, 5, 90, 1]], [[1, nan, nan, 1]], [[1, 5, nan, 1]], [[nan] * 4]]
    found = answer(study_of(write(tmp_path, kw)), Peaks, meters=[10])
    assert (found["p10_kw"], found["p90_kw"], found["time_left_out"]) == (50, 50, 0.25)
    assert found["pools"][0]["meters"] == 3
    assert found["pools"][0]["filled_share"] == pytest.approx(1 / 9)


def test_meters_are_drawn_by_weight_and_within_the_filter(tmp_path):
    dataset = write(tmp_path, [[[1]], [[2]], [[50]], [[90]]], weights=[1, 3, 0, 1])
    study = study_of(dataset, rows=RowFilter(excluded_meters=("m2", "m3")))
    assert answer(study, Peaks, meters=[10_000])["p50_kw"] == pytest.approx(17_500, rel=0.002)


def test_a_large_segment_is_sampled_alike_in_any_order_of_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(peak_pool, "MOST_METERS", 20)
    study = study_of(write(tmp_path, np.random.default_rng(0).gamma(1, size=(60, 3, 4))))
    backwards = replace(study.dataset, shards=study.dataset.shards[::-1])
    found = answer(study, Peaks, meters=[7])
    assert (found["pools"][0]["meters"], found["pools"][0]["drawn_from"]) == (60, 20)
    assert answer(replace(study, dataset=backwards), Peaks, meters=[7]) == found


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"meters": ["-5"]}, "whole number from 0"),
        ({"meters": ["1=2.5"]}, "not '2.5'"),
        ({"meters": ["9=5"]}, "No segment has the id '9'"),
        ({"meters": ["0"]}, "Give a number of new connections"),
        ({"meters": ["5"], "rating": "-1"}, "rating: Input should be greater than 0"),
    ],
)
def test_bad_input_gets_its_cause(street, parameters, cause):
    with pytest.raises(InputError, match=cause):
        answer(street[0], Peaks, **parameters)


@pytest.mark.parametrize(
    ("heating", "count", "expected"),
    [
        ("heat pump", 10, (27.6, 38.5, 50.8)),
        ("heat pump", 50, (130, 154, 180)),
        ("heat pump", 200, (535, 588, 643)),
        ("electric heating", 50, (265, 317, 375)),
    ],
)
def test_the_peaks_of_swiss_homes(swiss, heating, count, expected):
    study = study_of(swiss, rows=RowFilter(levels={"heating_type": (heating,)}))
    found = answer(study, Peaks, meters=[count])
    assert (found["p10_kw"], found["p50_kw"], found["p90_kw"]) == pytest.approx(expected, rel=0.03)


def test_passing_over_dates_changes_no_peak(uk, monkeypatch):
    found = [answer(study_of(uk), Peaks, meters=[n], rating=9000) for n in (3, 80)]
    monkeypatch.setattr(peaks, "DEVIATIONS", 1000)
    assert [answer(study_of(uk), Peaks, meters=[n], rating=9000) for n in (3, 80)] == found
    assert found[0]["coldest_date"].startswith(("2014-12", "2015-01", "2015-02"))


@pytest.mark.slow
def test_a_plan_from_half_of_the_homes_covers_groups_from_the_other_half(swiss):
    shards, random, covered = [each.load() for each in swiss.shards], np.random.default_rng(0), []
    ids = np.concatenate([each.meters.to_pylist() for each in shards])
    order = np.lexsort((np.concatenate([each.dates for each in shards]), ids))
    loads = np.concatenate([each.curves for each in shards])[order].reshape(swiss.n_meters, -1)
    study = study_of(swiss)
    for _ in range(30):
        known, others = np.array_split(random.permutation(swiss.n_meters), 2)
        rows = RowFilter(meters=tuple(np.unique(ids)[known].tolist()))
        tree = replace(study.tree, settings=replace(study.tree.settings, rows=rows))
        plan = replace(study, tree=tree).result(Peaks(("20",)))
        real = np.array([loads[random.choice(others, 20, False)].sum(0).max() for _ in range(200)])
        covered.append(((plan["p10_kw"] <= real) & (real <= plan["p90_kw"])).mean())
    print("covered", np.mean(covered))
    assert 0.7 <= np.mean(covered) <= 0.9
