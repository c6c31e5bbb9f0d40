"""Slots that too few meters reported, and ids, in every file and figure."""

import re
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from engine import Bagging, ClassTree, CurveTree
from engine.analysis.drift import find_drift
from engine.analysis.privacy.census import Census
from engine.analysis.privacy.policy import Privacy
from engine.analysis.segmented import Segmenter, TreeData
from engine.backends import ThreadBackend
from engine.cli import main
from engine.errors import InputError
from engine.growth import Compute, fit_tree
from engine.growth.compute import Runner
from engine.growth.rows.weights import RowWeighter
from engine.reports import export_tree
from engine.reports.analyses.drivers import WhatDrives
from engine.reports.analyses.metrics import Metrics
from engine.reports.analyses.segments import SegmentCurves
from engine.reports.analyses.study import Study
from engine.tree import RowFilter, TreeSettings
from engine.tree.routing import Router
from engine.tree.storage import load_tree
from tests.engine.gappy_homes import (
    EXPOSED,
    LONE,
    LONE_KW,
    LONE_OIL,
    N_DAYS,
    OIL_AND_WOOD_KW,
    SPARSE,
    write_homes,
)

# By segment: gas, oil and wood. Wood's own 5 kW would give oil's by subtraction.
SHOWN = [[np.nan, 1, 1, 1], [np.nan, OIL_AND_WOOD_KW, 4, 4], [np.nan, OIL_AND_WOOD_KW, 5, 5]]


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    return write_homes(tmp_path_factory.mktemp("gappy") / "homes")


@pytest.fixture(scope="module")
def data(homes):
    settings = TreeSettings(leaves=3, folds=0, use=("heating",), question="customers")
    return TreeData(fit_tree(homes.schema, homes.shards, settings).tree, homes.schema, homes.shards)


@pytest.fixture(scope="module")
def study(data, homes):
    return Study(tree=data.tree, dataset=homes).protected(Privacy())


@pytest.fixture
def fit(homes, tmp_path, monkeypatch, capsys):
    def fit(*options):
        arguments = [homes.location, "--out", str(tmp_path / "tree.json"), "--leaves", "3"]
        monkeypatch.setattr(sys, "argv", ["loadtree", "fit", *arguments, "--folds", "0", *options])
        with pytest.raises(SystemExit) as ended:
            main()
        return capsys.readouterr().err if ended.value.code else (tmp_path / "tree.json").read_text()

    return fit


def by_load(tree):
    return sorted(tree.leaves, key=lambda leaf: leaf.mean_kw[-1])


def assert_shown(curves):
    np.testing.assert_allclose(sorted(curves, key=lambda curve: curve[-1]), SHOWN, rtol=1e-6)


def test_exports_give_a_thin_slot_and_its_siblings_their_parents_mean(data, homes, tmp_path):
    assert by_load(data.tree)[1].mean_kw[LONE_OIL] == pytest.approx(9.375)
    result = export_tree(data.tree, tmp_path / "tree.json", homes)
    tree = load_tree(result.path)
    assert_shown([leaf.mean_kw for leaf in tree.leaves])
    assert_shown([leaf.mean for leaf in tree.leaves])
    assert np.isnan(tree.root.mean_kw[LONE])
    assert "In 2 time slots" in result.notes[0]
    rows = pl.read_csv(export_tree(data.tree, tmp_path / "out.csv", homes).path)
    assert_shown(rows["mean_kw"].to_numpy().reshape(3, -1))


def test_bands_intervals_and_seasons_count_each_slots_meters(data, study):
    profiles = study.result(SegmentCurves()).nodes
    gas, oil, wood = (profiles[leaf.id] for leaf in by_load(data.tree))
    np.testing.assert_array_equal(gas.kw.p90, [np.nan, 1, np.nan, 1])
    assert gas.kw.margin[SPARSE] == pytest.approx(0)
    assert np.isnan(wood.kw.margin[LONE_OIL])
    for profile, kw in ((oil, 4), (wood, 5)):
        np.testing.assert_array_equal(profile.seasons[0].kw, [np.nan, np.nan, kw, kw])
    fork = profiles[data.tree.parents[by_load(data.tree)[1].id]]
    assert fork.split_explains.tolist() == pytest.approx([0, 0, 1, 1])


def test_drivers_say_nothing_of_a_hidden_slot(study):
    found = study.result(WhatDrives())
    assert found["spread"][LONE] is found["error"][LONE] is None
    # All that is left there is the oil meter's distance from wood.
    within = np.var([9.375, *[5] * 6]) * 7 / 31
    assert found["error"][LONE_OIL] == pytest.approx(np.sqrt(within))


def test_metrics_leave_out_the_times_of_too_few_meters(data, study):
    found = study.result(Metrics())
    rows = {row["node"]: row for row in found["segments"]}
    gas, oil, _ = (rows[leaf.id] for leaf in by_load(data.tree))
    # All 24 draw 1 kW, whether or not they are read. A lone meter's own load would stand out.
    assert set(gas["load"]["duration_kw"]) == {24}
    assert min(oil["load"]["duration_kw"]) == 24
    assert gas["slot_kwh"] is oil["slot_kwh"] is None
    assert oil["energy_kwh"] == 6 * N_DAYS * 2 * 4 * 6


@pytest.mark.parametrize("way", ["export", "fit"])
def test_totals_leave_out_the_hidden_slots(way, data, homes, fit, tmp_path):
    if way == "fit":
        fit("--use", "heating")
    else:
        export_tree(data.tree, tmp_path / "tree.json", homes)
    tree = load_tree(tmp_path / "tree.json")
    gas, oil, wood = by_load(tree)
    # Every reading that is shown equals its segment's mean, so the hidden ones are all that varies.
    assert [leaf.inertia for leaf in (gas, oil, wood)] == pytest.approx([0, 0, 0], abs=1e-9)
    readings = {gas.id: 24 + 10 + 24, oil.id: 2 * 6 * 4, wood.id: 2 * 6 * 5}
    assert {leaf.id: leaf.energy_kwh / (6 * N_DAYS) for leaf in tree.leaves} == readings
    assert data.tree.root.energy_kwh - tree.root.energy_kwh == 6 * N_DAYS * LONE_KW


def test_drift_hides_the_other_datasets_thin_slots_and_small_groups_siblings(data, homes):
    def drift(privacy):
        found = find_drift(data, homes.schema, homes.shards, Runner(), privacy)["segments"]
        curves = [row["other"]["mean_kw"] for row in found if row["other"]]
        return [[kw and round(kw, 6) for kw in curve] for curve in curves]

    assert sorted(drift(Privacy()), key=lambda kw: kw[-1]) == [
        [None, 1, 1, 1],
        [None, None, 4, 4],
        [None, None, 5, 5],
    ]
    # One meter has 31% of oil's energy. Wood meets the cap, but is its sibling.
    assert drift(Privacy(max_share=0.25)) == [[None, 1, 1, 1]]


def test_the_files_of_fit_and_save_hide_them_too(fit, homes, tmp_path):
    path = tmp_path / "tree.json"
    fit("--use", "heating")
    assert_shown([leaf.mean_kw for leaf in load_tree(path).leaves])
    tree = CurveTree(3, use=["heating"]).fit(homes.location)
    tree.save(path)
    assert_shown([leaf.mean_kw for leaf in load_tree(path).leaves])
    tree.save(path, customer_data=True)
    assert by_load(load_tree(path))[1].mean_kw[LONE_OIL] == pytest.approx(9.375)
    bagging = Bagging(CurveTree(3, use=["heating"]), 8).fit(homes.location)
    bagging.save(path)
    kinds = pl.DataFrame({"heating": ["oil"], "area": [0.0], "owner": [""]})
    saved, own = Bagging.load(path).predict(kinds)[0], bagging.predict(kinds)[0]
    assert np.isnan(saved[LONE])
    assert saved[2:].tolist() == own[2:].tolist()
    assert not re.search(EXPOSED, path.read_text())


def test_a_class_trees_file_hides_them_whatever_its_fewest_meters(homes, tmp_path):
    tree = ClassTree(max_leaves=3, target="heating", use=["area"]).fit(homes.location)
    tree.save(tmp_path / "tree.json")
    loaded = ClassTree.load(tmp_path / "tree.json")
    assert_shown([leaf.mean_kw for leaf in loaded.tree_.leaves])
    assert loaded.score(homes.location) == 1


def test_a_class_trees_file_holds_no_single_meters_energy(homes, tmp_path):
    tree = ClassTree(max_leaves=2, target="peak", bins={"peak": [7, 8]}, use=["area"])
    tree.fit(homes.location).save(tmp_path / "tree.json")
    saved = load_tree(tmp_path / "tree.json")
    lone = min(tree.tree_.leaves, key=lambda leaf: leaf.meters)
    assert lone.meters == 1
    each = saved.root.energy_kwh / saved.root.curves
    assert lone.energy_kwh != pytest.approx(each * lone.curves)
    for node in saved.walk():
        assert node.energy_kwh == pytest.approx(each * node.curves)


def test_fit_keeps_ids_out_of_its_file_unless_it_is_asked_for_customer_data(fit, tmp_path):
    for options in (("--use", "owner"), ("--target", "owner")):
        assert "Give --customer-data." in fit(*options)
    assert not list(tmp_path.iterdir())
    assert "SECRET" not in fit(*(f"--where=owner=SECRET{number:02}" for number in range(18, 30)))
    assert "SECRET" in fit("--use", "owner", "--customer-data")


@pytest.mark.parametrize("wrap", [lambda tree: tree, lambda tree: Bagging(tree, 2)], ids=["1", "2"])
def test_save_refuses_a_split_on_an_id_and_drops_one_that_was_only_offered(wrap, tmp_path):
    ids = [f"SECRET{number}" for number in range(40)]
    X = pl.DataFrame({"large": [0, 1] * 20, "customer id": ids})
    Y, path = X["large"].to_numpy()[:, None] * np.ones(3), tmp_path / "model.json"
    model = wrap(CurveTree(2, min_meters=1, use=["customer id"])).fit(X, Y, groups=ids)
    with pytest.raises(InputError, match="'customer id' tells single meters apart"):
        model.save(path)
    assert not path.exists()
    model = wrap(CurveTree(2)).fit(X, Y, groups=ids)
    model.save(path)
    assert "SECRET" not in path.read_text()
    np.testing.assert_array_equal(type(model).load(path).predict(X), Y)


@pytest.mark.parametrize("seed", range(3))
def test_counts_equal_a_plain_count_up_to_the_point_where_they_stop(homes, data, seed):
    random, shards = np.random.default_rng(seed), []
    for shard in (source.load() for source in homes.shards):
        gaps = random.random(shard.curves.shape) < [0, 0.5, 0.9, 0.97]
        shards.append(replace(shard, curves=np.where(gaps, np.nan, shard.curves)))
    settings = replace(data.tree.settings, rows=RowFilter(excluded_meters=("SECRET03",)))
    counts = Census(Segmenter(data.tree, RowWeighter(settings)), shards, Runner()).slot_meters(8)[
        :, 0
    ]
    expected = np.zeros_like(counts)
    for shard in shards:
        meters = np.array(shard.meters.to_pylist())
        for node, rows in Router(data.tree.attributes, shard).rows_by_node(data.tree.nodes):
            for slot, known in enumerate(~np.isnan(shard.curves[rows].T)):
                expected[node, slot] += len(set(meters[rows[known]]) - {"SECRET03"})
    np.testing.assert_array_equal(counts.clip(0, 8), expected.clip(max=8))


def test_without_gaps_the_count_ends_as_soon_as_each_segment_has_enough(homes, data):
    class Unread:
        n_rows = 1

        def load(self):
            raise AssertionError

    loaded = [source.load() for source in homes.shards]
    whole = [replace(shard, curves=np.nan_to_num(shard.curves, nan=1)) for shard in loaded]
    census = Census(data.segmenter, [*whole, Unread()], Runner(Compute(ThreadBackend(1))))
    assert census.slot_meters(5).min() >= 5
