from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from engine.dataset import Attribute
from engine.errors import InputError
from engine.reports.analyses.effects import TrialEffect
from engine.reports.analyses.study import Study
from engine.simulate.households import simulate_households
from tests.engine.analysis.decisions.studies import answer, study_of, write

KINDS = ["trial"] * 4 + ["other"] * 4
ASKED = {"group": "kind=trial", "since": "2024-01-15"}


def loads():
    """The trial's meters are larger, and everybody's load doubles after two weeks."""
    kw = np.ones((8, 28, 4)) * np.array([5, 6, 7, 10, 1, 2, 3, 4])[:, None, None]
    kw[:, 14:] *= 2
    return kw


def effect_in(folder, kw, kinds=KINDS, **asked):
    return answer(Study.without_tree(write(folder, kw, kinds)), TrialEffect, **ASKED | asked)


def said(folder, kw):
    study = Study.without_tree(write(folder, kw, KINDS))
    return repr(study.blocks(TrialEffect.parse(ASKED)))


def test_a_cut_in_some_hours_by_hand(tmp_path):
    kw = loads()
    kw[:4, 14:, 3] *= 0.9
    found = effect_in(tmp_path, kw, group=" Kind = TRIAL", since="15.1.2024", hours="18-24")
    assert [found[key] for key in ("effect", "low", "high", "kw")] == pytest.approx(
        [-0.1, -0.1, -0.1, -1.4], abs=1e-6
    )
    assert [slot["effect"] for slot in found["slots"]] == pytest.approx([0, 0, 0, -0.1], abs=1e-6)
    assert (found["meters"], found["days_before"], found["days_after"]) == ([4, 4], 14, 14)


def test_gaps_and_leavers_are_no_effect(tmp_path):
    kw = loads()
    kw[:, 21:] *= 3
    kw[3, 21:] = kw[2, 14:] = np.nan
    found = effect_in(tmp_path, kw)
    assert found["effect"] == pytest.approx(0, abs=1e-6)
    # Gaps among the others leave a little, since their sizes come from different days.
    kw[7, :5] = np.nan
    assert abs(effect_in(tmp_path / "both", kw)["effect"]) < 0.01
    assert (found["meters"], found["meters_left_out"]) == ([3, 4], 1)


def test_event_days_are_set_against_days_of_their_kind(tmp_path):
    kw = loads()
    kw[:4, [5, 6, 12, 13, 19, 20]] *= 3
    kw[:4, [16, 22]] *= 0.8
    found = effect_in(tmp_path, kw, since="", events="2024-01-17, 23 Jan 2024")
    assert (found["effect"], found["days_after"]) == (pytest.approx(-0.2), 2)


def test_a_list_of_only_those_who_joined(tmp_path):
    assert effect_in(tmp_path, loads(), ["trial"] * 3 + [None] * 5)["meters"] == [3, 5]


def test_each_segment_has_its_own_effect(tmp_path):
    kw = loads()
    kw[:2, 14:] *= 0.5
    kw[[0, 1, 4, 5], :, 0] *= 30
    dataset = write(tmp_path, kw, ["shop", "shop", "home", "home"] * 2)
    study = study_of(dataset, leaves=2)
    joined = with_trial([each.load() for each in dataset.shards], dataset, ["m0", "m1", "m2", "m3"])
    found = answer(replace(study, dataset=joined), TrialEffect, **ASKED | {"group": "trial=1"})
    assert sorted(row["effect"] for row in found["segments"]) == pytest.approx([-0.5, 0])


def test_it_says_when_the_groups_were_drifting_or_it_cannot_tell(tmp_path):
    drifting, noisy = loads(), loads()
    drifting[:4] *= np.linspace(1, 2, 28)[:, None]
    noisy[[0, 4], 14:] *= 2
    assert "already drifting apart" in said(tmp_path / "a", drifting)
    assert "too wide to tell" in said(tmp_path / "b", noisy)
    plain = said(tmp_path / "c", loads())
    assert "no clear effect" in plain
    assert "drifting" not in plain


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"since": "2024-01-01"}, "no days before 2024-01-01"),
        ({"since": "2025-01-01"}, "no days from 2025-01-01 on"),
        ({"since": "01/02/2024"}, "can be read either way"),
        ({"since": "", "events": "2024-03-01"}, "on the event day 2024-03-01"),
        ({"events": "2024-01-17"}, "not both"),
        ({"group": "kind=nobody"}, "trial group is empty"),
        ({"group": "trial"}, "COLUMN=LEVEL"),
        ({"hours": "evening"}, "as hours"),
    ],
)
def test_bad_input_gets_its_cause(tmp_path, asked, cause):
    with pytest.raises(InputError, match=cause):
        effect_in(tmp_path, loads(), **asked)


def test_everybody_in_the_trial_leaves_nobody_to_compare_with(tmp_path):
    with pytest.raises(InputError, match="group of others has no meters"):
        effect_in(tmp_path, loads(), ["trial"] * 8)


def with_trial(shards, dataset, joined, since=None, factors=1):
    """The dataset in memory, with a column `trial`. From `since`, their load is multiplied."""

    def planted(shard):
        is_in = pc.is_in(shard.meters, pa.array(joined)).to_numpy(False)
        curves = shard.curves.copy()
        curves[is_in & (shard.dates >= since) if since else []] *= np.float32(factors)
        return replace(
            shard, curves=curves, attributes=shard.attributes.append_column("trial", [is_in * 1.0])
        )

    attributes = (*dataset.schema.attributes, Attribute("trial", varies_by="meter"))
    shards = [planted(shard) for shard in shards]
    for shard in shards:
        object.__setattr__(shard, "n_meters", len(shard.meter_starts()) - 1)
    return replace(dataset, shards=shards, schema=replace(dataset.schema, attributes=attributes))


def times_covered(dataset, effect, hours, by_size):
    """Of 100 trials that two meters in five join after six of twelve weeks."""
    first = np.datetime64(dataset.first_date)
    shards = [each.load() for each in dataset.shards]
    shards = [each.select(np.flatnonzero(each.dates < first + 84)) for each in shards]
    starts = [(each, each.meter_starts()) for each in shards]
    ids = np.concatenate([each.meters.take(at[:-1]).to_pylist() for each, at in starts])
    sizes = np.array(
        [abs(np.nanmean(kw)) for each, at in starts for kw in np.split(each.curves, at[1:-1])]
    )
    labels, (start, end) = np.array(dataset.schema.slot_labels()), hours.split("-")
    factors, covered = 1 + effect * ((labels >= start) & (labels < end)), 0
    for seed in range(100):
        chances = sizes**by_size / (sizes**by_size).sum()
        joined = np.random.default_rng(seed).choice(ids, len(ids) * 2 // 5, False, chances)
        study = Study.without_tree(with_trial(shards, dataset, joined, first + 42, factors))
        found = study.result(TrialEffect("trial=1", str(first + 42), hours=hours))
        covered += found["low"] <= effect <= found["high"]
    print("covered", covered, found["low"], found["high"])
    return covered


@pytest.mark.slow
@pytest.mark.parametrize("effect", [-0.3, 0])
def test_the_interval_covers_the_truth_in_real_buildings(uk, effect):
    assert times_covered(uk, effect, "09:00-12:00", by_size=0) >= 90


@pytest.mark.slow
@pytest.mark.parametrize("effect", [-0.1, 0])
def test_the_interval_covers_the_truth_where_large_users_join_more_often(tmp_path, effect):
    homes = simulate_households(tmp_path / "homes", n_homes=400, n_days=84)
    assert times_covered(homes, effect, "16:00-19:00", by_size=1) >= 90
