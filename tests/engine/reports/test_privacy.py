"""What exports hold, hidden data included."""

from dataclasses import replace

import numpy as np
import pytest

from engine.analysis.privacy.protection import protect
from engine.dataset import Dataset
from engine.errors import InputError
from engine.reports import Privacy, export_tree
from engine.reports.analyses.metrics import Metrics
from engine.reports.analyses.segments import SegmentCurves
from engine.reports.analyses.study import Study
from engine.tree import RowFilter
from engine.tree.storage import load_tree
from tests.engine.reports.homes import ID, fit, text_of


def exported(tree, homes, folder, **policy):
    path = export_tree(tree, folder / "tree.json", homes, privacy=Privacy(**policy)).path
    return load_tree(path)


def sizes(tree):
    return {node.meters for node in tree.unpruned.walk()}


@pytest.fixture(scope="module")
def by_owner(homes):
    """Asked to split on names, among listed meters."""
    owners = tuple(f"Mx {ID}{number:02}" for number in range(1, 42))
    rows = RowFilter(levels={"owner name": owners}, excluded_meters=(f"{ID}01",))
    tree = fit(homes, leaves=4, use=("owner name",), rows=rows)
    assert "owner name" in {node.split.attribute for node in tree.walk() if node.split}
    return tree


@pytest.mark.parametrize("format", ["html", "pdf", "xlsx", "csv", "sql", "json", "svg"])
def test_no_export_holds_a_meters_id(by_owner, homes, tmp_path, format, poppler):
    assert ID in str(homes.origin["summary"]["flags"])
    for dataset in (homes, None):
        result = export_tree(by_owner, tmp_path / f"out.{format}", dataset)
        assert ID not in text_of(result.path)
        assert "folded for privacy" in result.notes[0]


def test_a_split_below_the_floor_is_folded_whole_and_loses_its_score(tree, homes, tmp_path):
    assert sizes(tree) == {42, 24, 18, 12, 6}
    folded = exported(tree, None, tmp_path, floor=7)
    assert sizes(folded) == {42, 24, 18}
    assert folded.explained_heldout is None
    assert folded.explained < tree.explained
    result = export_tree(tree, tmp_path / "out.html", homes, privacy=Privacy(7))
    assert "not validated: splits were folded" in text_of(result.path)
    assert not result.customer_data


def test_larger_sizes_are_cut_while_the_present_one_keeps_its_score(tree, tmp_path):
    small = tree.resized(2)
    folded = exported(small, None, tmp_path, floor=7)
    assert min(sizes(folded)) == 18
    assert folded.explained_heldout == pytest.approx(small.explained_heldout)
    assert len(folded.validation.explained) == folded.max_leaves


def test_empty_meters_do_not_count_towards_a_raised_floor(homes, tmp_path):
    some = tuple(f"{ID}{number}" for number in range(12, 36))
    tree = fit(homes, leaves=2, use=("heating",), rows=RowFilter(meters=some))
    assert sizes(exported(tree, homes, tmp_path, floor=11)) == {24, 12}
    assert sizes(exported(tree, homes, tmp_path, floor=12)) == {24}


@pytest.mark.parametrize(
    "asked", [{"scale": "none"}, {"near_empty_steer": True}, {"target": "peak time"}], ids=str
)
def test_growth_does_not_count_a_vacant_home_towards_the_floor(homes, asked):
    def meters(last_gas_home):
        some = tuple(f"{ID}{number:02}" for number in (*range(4), last_gas_home, *range(24, 36)))
        tree = fit(homes, leaves=2, folds=0, use=("heating",), rows=RowFilter(meters=some), **asked)
        return sizes(tree)

    assert (meters(22), meters(23)) == ({17, 12, 5}, {17})


def test_the_cap_folds_a_group_that_one_meter_leads(tree, homes, tmp_path):
    assert sizes(exported(tree, homes, tmp_path, max_share=0.6)) == sizes(tree)
    assert sizes(exported(tree, homes, tmp_path, max_share=0.3)) == {42, 24, 18}
    assert sizes(exported(tree, homes, tmp_path, max_share=0.15)) == {42}
    with pytest.raises(InputError, match="only be checked with the dataset"):
        exported(tree, None, tmp_path, max_share=0.3)


def test_one_meters_curve_is_not_shown_even_where_the_tree_allows_it(homes):
    some = tuple(f"{ID}{number:02}" for number in (*range(9), 41))
    tree = fit(homes, leaves=2, min_meters=1, use=("heating",), rows=RowFilter(meters=some))
    assert sizes(protect(tree, Privacy()).tree) == {10}
    assert sizes(protect(tree, Privacy(), with_curves=False).tree) == {10, 9, 1}


def test_few_meters_are_customer_data_unless_they_are_not_personal(homes):
    tree = fit(homes, leaves=2, rows=RowFilter(meters=(f"{ID}00", f"{ID}01", f"{ID}02")))
    protected = protect(tree, Privacy())
    assert (protected.customer_data, len(protected.tree.leaves)) == (True, 2)
    public = replace(tree, schema=replace(tree.schema, personal=False))
    assert not protect(public, Privacy(15)).customer_data


def test_small_segments_have_no_band(tree, homes):
    profiles = Study(tree=tree, dataset=homes).protected(Privacy()).result(SegmentCurves()).nodes
    banded = {leaf.meters for leaf in tree.leaves if np.isfinite(profiles[leaf.id].kw.p90).any()}
    assert banded == {24}


def test_a_peak_or_a_season_of_one_meter_is_withheld(homes):
    shard = homes.shards[0].load()
    dates, curves = shard.dates.copy(), shard.curves.copy()
    # One gas home alone has a day in summer, with a spike above all the others' sum.
    dates[41], curves[41, 3] = "2024-07-01", 500
    shard = replace(shard, dates=dates, curves=curves, attributes=shard.attributes.drop("season"))
    dataset = Dataset("", homes.schema, (shard,))
    tree = fit(dataset, leaves=3, question="customers", use=("heating",))
    study = Study(tree=tree, dataset=dataset).protected(Privacy(max_share=1))
    assert {row["meters"] for row in study.result(Metrics())["segments"] if row["load"]} == {12, 6}
    # The mean less the winter would be that one day, so no season is shown.
    assert any(found.seasons for found in study.source.result(SegmentCurves()).nodes.values())
    assert not any(found.seasons for found in study.result(SegmentCurves()).nodes.values())


def test_seasons_stay_under_the_default_cap(homes):
    tree = fit(homes, leaves=2, question="customers", use=("heating",))
    profiles = Study(tree=tree, dataset=homes).protected(Privacy()).result(SegmentCurves()).nodes
    assert [len(profile.seasons) for profile in profiles.values()] == [2, 2, 2]


def test_with_the_dataset_no_meter_has_over_half_of_a_group_unless_that_is_allowed(homes, tmp_path):
    some = tuple(f"{ID}{number:02}" for number in (*range(10), *range(37, 42)))
    tree = fit(homes, leaves=2, use=("heating",), rows=RowFilter(meters=some))
    assert sizes(exported(tree, homes, tmp_path, max_share=1)) == {15, 10, 5}
    result = export_tree(tree, tmp_path / "out.csv", homes)
    assert "1 that would leave a group with one meter with over 50% of" in result.notes[0]
