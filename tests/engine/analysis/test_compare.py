from dataclasses import replace

import numpy as np
import pytest

from engine.analysis.compare import GroupChoice, compare_groups
from engine.analysis.drift import find_drift
from engine.analysis.tariffs import TariffWindow
from engine.dataset import Attribute
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.reports.analyses.compare import CompareDatasets, CompareGroups
from engine.reports.analyses.study import Study
from engine.reports.document import Text
from engine.tree import RowFilter
from tests.engine.analysis.decisions.studies import study_of, write
from tests.engine.analysis.tiny import FRIDAY, KIND, ROWS, SATURDAY, tiny

SHOPS_AND_HOMES = GroupChoice("kind", ("shop",))


def notes(analysis, result, data):
    study = Study(tree=data.tree, dataset=data, others={"other": data})
    shown = analysis.blocks(result, study)
    return [block.text for block in shown if isinstance(block, Text) and block.tone == "note"]


def test_groups_are_compared_on_their_common_dates_only():
    night = TariffWindow("Night", 18 * 60, 6 * 60)
    found = compare_groups(tiny(), SHOPS_AND_HOMES, Runner(), [night])
    assert (found["meters"], found["dates"], found["dates_left_out"]) == ([2, 2], 1, 1)
    assert found["slots"]["difference"] == [0.5, 9.5, 14, 1]
    # At 12:00 the shops draw 20 and 10, and both homes 1: an error of 5, on one degree of freedom.
    assert found["slots"]["margin"][2] == pytest.approx(5 * 12.7062)
    assert found["window_names"] == ["All hours", "Night", "Other hours"]
    assert found["windows"]["difference"] == [6.25, 0.75, 11.75]
    # By night both shops average 3, and the homes 2.5 and 2.
    assert found["windows"]["margin"][1] == pytest.approx(0.25 * 12.7062)


def test_the_interval_covers_no_difference_about_19_times_in_20():
    """Each of 300 slots is a trial, in which a meter's days are strongly alike."""
    random = np.random.default_rng(0)
    rows = [
        (f"m{meter}", KIND.levels[meter < 8], np.datetime64(FRIDAY) + day, own + noise + day)
        for meter, own in enumerate(random.normal(0, 1, (30, 300)))
        for day, noise in enumerate(random.normal(0, 0.3, (10, 300)))
        if meter < 20 or day > 4
    ]
    slots = compare_groups(tiny(rows), SHOPS_AND_HOMES, Runner())["slots"]
    assert 0.91 < np.mean(np.abs(slots["difference"]) < slots["margin"]) < 0.98


def test_a_number_forms_groups_at_a_threshold():
    area = Attribute("area", varies_by="meter")
    data = tiny(columns={"area": [1, 1, 2, 2, 3, 4]}, attributes=(KIND, area))
    found = compare_groups(data, GroupChoice("area", threshold=2), Runner())
    assert found["slots"]["difference"] == [-0.5, -9.5, -14, -1]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (SHOPS_AND_HOMES, "fewer than 3 meters"),
        (GroupChoice("kind", ("farm",)), "no level 'farm'"),
        (GroupChoice("kind", ("shop",), ("shop",)), "both groups"),
        (GroupChoice("size", ("big",)), "not an attribute"),
    ],
)
def test_small_or_impossible_groups_are_refused(groups, message):
    with pytest.raises(InputError, match=message):
        compare_groups(tiny(min_meters=3), groups, Runner())


def test_drift_counts_new_levels_and_hides_small_segments():
    doubled = [(*row[:3], 2 * np.array(row[3])) for row in ROWS[:5]]
    farm = ("e", "farm", FRIDAY, [2.5, 4.5, 3, 16 / 3])
    other = tiny([*doubled, farm], attributes=(replace(KIND, levels=("farm", "home", "shop")),))
    drift = find_drift(tiny(min_meters=2), other.schema, other.shards, Runner())
    homes, shops = drift["segments"]
    assert drift["unseen_values"] == [{"attribute": "kind", "unseen": 1, "missing": 0}]
    assert (homes["fitted_share"], homes["other"]["share"]) == (4 / 6, 5 / 6)
    assert homes["other"]["change"] == pytest.approx(1)
    assert (shops["other"], shops["empty"]) == (None, False)


def test_drift_names_what_the_other_dataset_lacks():
    data = tiny()
    with pytest.raises(InputError, match="a column that the tree needs: kind"):
        find_drift(data, replace(data.schema, attributes=()), data.shards, Runner())
    with pytest.raises(InputError, match="4 points a day"):
        find_drift(data, replace(data.schema, points=8), data.shards, Runner())


def test_a_window_named_all_hours_stands_beside_the_real_row():
    found = compare_groups(tiny(), SHOPS_AND_HOMES, Runner(), [TariffWindow("All hours", 0, 360)])
    assert found["window_names"] == ["All hours", "All hours", "Other hours"]
    assert found["windows"]["difference"][:2] == [6.25, 0.5]


def test_every_meter_that_is_not_compared_is_counted_under_its_reason():
    more = [
        ("farm", "farm", FRIDAY, [1, 2, 3, 4]),
        ("nameless", None, FRIDAY, [1, 2, 3, 4]),
        ("nameless", None, SATURDAY, [1, 2, 3, 4]),
        ("vacant", "home", FRIDAY, [0, 0, 0.001, 0]),
        ("late", "home", SATURDAY, [1, 2, 3, 4]),
    ]
    kind = replace(KIND, levels=("farm", "home", "shop"), has_missing=True)
    data = tiny([*ROWS, *more], attributes=(kind,), scale="meter")
    groups = GroupChoice("kind", ("shop",), ("home",))
    found = compare_groups(data, groups, Runner())
    reasons = {"other_level": 1, "no_value": 1, "near_empty": 1, "no_weight": 0, "no_reading": 1}
    assert (found["meters"], found["other_meters"], found["left_out"]) == ([2, 2], 4, reasons)
    asked = CompareGroups("kind", first=("shop",), second=("home",))
    assert notes(asked, found, data) == [
        "4 meters left out: 1 with a level of “kind” that is in neither group; 1 with no value of "
        "“kind”; 1 near-empty, without a shape to compare (in kW they count); 1 with no reading at "
        "the times that are compared."
    ]
    in_kw = compare_groups(data, replace(groups, in_kw=True), Runner())
    assert (in_kw["meters"], in_kw["left_out"]["near_empty"]) == ([2, 3], 0)


def test_drift_counts_what_the_filter_on_levels_drops_and_the_near_empty():
    data = tiny(scale="meter", rows=RowFilter(levels={"kind": ("home",)}, excluded_meters=("b",)))
    other = tiny([*ROWS, ("vacant", "home", FRIDAY, [0, 0, 0.001, 0])])
    drift = find_drift(data, other.schema, other.shards, Runner())
    assert (drift["meters"], drift["filtered_meters"], drift["filtered_curves"]) == (3, 2, 2)
    assert drift["near_empty_meters"] == 1
    [note] = notes(CompareDatasets("other"), drift, data)
    assert "leaves out 2 curves of the other data, among them all of 2 meters" in note
    assert "not limited by the tree’s list of meters" in note


def test_left_to_itself_it_passes_over_a_level_of_too_few_meters(tmp_path):
    dataset = write(tmp_path, np.ones((13, 2, 4)), ["biomass"] + ["gas"] * 7 + ["oil"] * 5)
    study = study_of(dataset, min_meters=5)
    assert study.result(CompareGroups().completed(study))["meters"] == [7, 6]
