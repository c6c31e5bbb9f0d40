"""The ranked list of changes: its causes and dates, where it ends, and awkward datasets."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks._planted_changes import Planting, by_meter_and_day, write_meters
from benchmarks._real_data import import_real
from engine.analysis.changes import ranking
from engine.cli import main
from engine.errors import InputError
from engine.reports.analyses import ChangedMeters
from engine.reports.analyses.study import Study
from tests.engine.analysis.decisions.studies import MONDAY, answer, study_of, write

BEFORE, DAYS, SINCE = 35, 56, "2024-02-05"
HOURS = np.arange(24)


def homes(n_meters=40, points=24, seed=0):
    """Noisy homes with an evening peak, which all use half as much again in a late cold spell."""
    random, hours = np.random.default_rng(seed), np.arange(points) * 24 / points
    shape = (
        0.6 + 1.5 * np.exp(-(((hours - 19) / 3) ** 2)) + 0.5 * np.exp(-(((hours - 12) / 3) ** 2))
    )
    weather = np.where(np.arange(DAYS) < BEFORE + 3, 1, 1.5) * random.lognormal(0, 0.05, DAYS)
    noise = random.gamma(12, 1 / 12, (n_meters, DAYS, points))
    return random.lognormal(0, 0.3, (n_meters, 1, 1)) * weather[:, None] * shape * noise


def result(folder, kw, since=SINCE, **schema):
    return answer(Study.without_tree(write(folder, kw, **schema)), ChangedMeters, since=since)


def listed(found):
    """Each meter's cause, and its first day counted from SINCE."""
    return {
        row["meter"]: (
            row["cause"],
            int((np.datetime64(row["since"]) - np.datetime64(SINCE)).astype(int)),
        )
        for row in found["changes"]
    }


def test_each_kind_of_change_gets_its_cause_and_its_first_day(tmp_path):
    kw = homes(60)
    late = kw[:, BEFORE:]
    late[0, 9:] = 0
    late[1, 12:] = np.nan
    late[2, 2:] *= 0.5
    late[3, 1::3, 1:4] += 7
    late[4, 4::2, 18:21] += 11
    late[5, :, 9:16] *= 0.2
    late[6, 5:] *= 2.5
    kw[7, : BEFORE + 6] = 0
    late[8, :, 17:22] *= 0.3
    kw[9, BEFORE - 4 :] *= 0.3
    late[10, :, 23:] += 5
    late[10, :, :1] += 5
    found = result(tmp_path, kw)
    assert listed(found) == {
        "m0": ("stopped", 9),
        "m1": ("stopped reporting", 12),
        "m2": ("reads low", 2),
        "m3": ("new night block", 1),
        "m4": ("new evening block", 4),
        "m5": ("midday dip", 0),
        "m6": ("uses more", 5),
        "m7": ("started", 6),
        "m8": ("uses less", 0),
        "m9": ("reads low", -4),
        "m10": ("new night block", 0),
    }
    scores = [row["score"] for row in found["changes"]]
    assert scores == sorted(scores, reverse=True)
    assert scores[-1] >= found["chance"]
    low = next(row for row in found["changes"] if row["meter"] == "m2")
    assert low["curves"]["before"] == pytest.approx(kw[2, :BEFORE].mean(axis=0), rel=1e-3)
    assert low["curves"]["after"] == pytest.approx(late[2, 2:].mean(axis=0), rel=1e-3)
    assert low["expected_kw"] == pytest.approx(2 * low["after_kw"], rel=0.1)
    assert np.mean(low["curves"]["expected"]) == pytest.approx(low["expected_kw"], rel=0.01)


def test_a_faulty_meter_is_not_taken_for_a_change_of_habits(tmp_path):
    kw = homes(60)
    kw[0, BEFORE + 2 :] = 3 * kw[0].mean()
    kw[1, BEFORE + 4 :] *= -1
    assert listed(result(tmp_path, kw)) == {
        "m0": ("stuck at one value", 2),
        "m1": ("runs backwards", 4),
    }


@pytest.mark.parametrize("seed", range(3))
def test_weather_holidays_gaps_and_what_is_over_are_no_change(tmp_path, seed):
    kw = homes(200, seed=seed)
    kw[0, -8:] = kw[0, -8:, :1]
    kw[1, BEFORE + 2 : BEFORE + 11] = 0
    kw[2, -2, 2:5] += 30
    kw[3, -1] = kw[4, 10:15] = kw[4, -6:] = kw[5, :, 3] = np.nan
    kw[6], kw[9] = 0, 1
    kw[7, 8:] = np.nan
    kw[8, : BEFORE - 3] = np.nan
    found = result(tmp_path, kw)
    assert (listed(found), found["meters"], found["new_meters"]) == ({}, 198, 1)


def test_a_late_file_silences_nobody(tmp_path):
    kw = homes()
    kw[5:, -4:] = kw[0, -9:] = np.nan
    assert listed(result(tmp_path, kw)) == {"m0": ("stopped reporting", 12)}


@pytest.mark.parametrize("points", [1, 8, 16, 288])
@pytest.mark.parametrize("period", ["day", "week"])
def test_any_step_and_weekly_curves_give_the_same_list(tmp_path, points, period):
    kw = homes(20, 288).reshape(20, DAYS, points, -1).mean(axis=3)
    kw[0, BEFORE + 3 :] *= 0.4
    kw[1, BEFORE + 10 :] = 0
    kw = kw.reshape(20, -1, points * (7 if period == "week" else 1))
    found = result(tmp_path, kw, period=period)
    assert listed(found) == {"m0": ("reads low", 3), "m1": ("stopped", 10)}


def test_exports_count_as_load_below_zero(tmp_path):
    kw = homes()
    kw[0, BEFORE:] -= 4 * np.sin(np.pi * ((HOURS - 8) / 8).clip(0, 1))
    kw[1] *= -1
    kw[1, -6:] = 0
    assert listed(result(tmp_path, kw)) == {"m0": ("midday dip", 0), "m1": ("stopped", 15)}


def test_one_meter_is_compared_with_its_past_alone(tmp_path):
    kw = homes(1)
    assert listed(result(tmp_path / "same", kw)) == {}
    kw[0, BEFORE:] *= 0.15
    found = result(tmp_path / "low", kw)
    assert (listed(found), found["has_peers"]) == ({"m0": ("reads low", 0)}, False)


def test_the_sample_and_the_curves_are_bounded_whatever_the_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(ranking, "SAMPLED_METERS", (50, 50))
    monkeypatch.setattr(ranking, "MOST_CURVES", 3)
    kw = homes(150)
    kw[:10, BEFORE:] *= np.linspace(0.1, 0.4, 10)[:, None, None]
    found = result(tmp_path, kw)
    assert listed(found) == {f"m{number}": ("reads low", 0) for number in range(10)}
    assert [bool(row["curves"]) for row in found["changes"]] == [True] * 3 + [False] * 7
    whole = write_meters(tmp_path / "whole", kw, MONDAY)
    assert Study.without_tree(whole).result(ChangedMeters(SINCE)) == found


def test_a_tree_on_habits_says_who_moved(tmp_path):
    kw = homes(60)
    kw[30:, :, 1:5] += 3
    kw[0, BEFORE:, 1:5] += 4
    kw[1, BEFORE:] *= 0.4
    study = study_of(write(tmp_path, kw), question="habits", scale="meter", leaves=2, min_meters=5)
    rows = {row["meter"]: row for row in answer(study, ChangedMeters, since=SINCE)["changes"]}
    assert set(rows["m0"]["segments"]) == {leaf.id for leaf in study.tree.leaves}
    assert rows["m1"]["segments"] is None
    table = study.blocks(ChangedMeters(SINCE))[1]
    assert table.columns[-1].title == "Moved to another segment"


def test_what_cannot_be_judged_is_refused_with_the_cause(tmp_path):
    dataset = write(tmp_path, homes(3))
    undated = replace(dataset, schema=replace(dataset.schema, has_dates=False))
    late = homes(3)
    late[:, 1:BEFORE] = np.nan
    for data, since, cause in [
        (dataset, "2024-01-05", "from 2024-01-15 to 2024-02-25"),
        (dataset, "2024-02-26", "from 2024-01-15 to 2024-02-25"),
        (dataset, "03/02/2024", "either way"),
        (undated, SINCE, "needs curves with dates"),
        (write(tmp_path / "short", homes(3)[:, :14]), "", "too few days"),
        (write(tmp_path / "late", late), SINCE, "No meter has enough readings"),
    ]:
        with pytest.raises(InputError, match=cause):
            answer(Study.without_tree(data), ChangedMeters, since=since)
    assert not ChangedMeters.can_be_protected()


@pytest.mark.parametrize(
    "backend", [(), pytest.param(("--backend", "spark", "--master", "local[2]"), id="spark")]
)
def test_the_command_prints_csv(tmp_path, monkeypatch, capfd, backend):
    def run(kw, name):
        location = write(tmp_path / name, kw).location
        monkeypatch.setattr(
            sys, "argv", ["loadtree", "changes", location, "--since", SINCE, *backend]
        )
        with pytest.raises(SystemExit, match="0"):
            main()
        return [line.split(",") for line in capfd.readouterr().out.splitlines()]

    kw = homes()
    assert run(kw, "same") == [["meter", "score", "since", "cause"]]
    kw[3, BEFORE + 7 :] = 0
    _, (meter, score, *rest) = run(kw, "stopped")
    assert (meter, float(score) > 10, rest) == ("m3", True, ["2024-02-12", "stopped"])


@pytest.mark.slow
def test_planted_changes_lead_the_list_of_real_homes(real_data, tmp_path):
    kw = by_meter_and_day(import_real("swiss-homes", tmp_path / "swiss"))
    found = right = 0
    for seed in range(3):
        planted, causes = Planting().plant(kw, seed)
        study = Study.without_tree(write_meters(tmp_path / str(seed), planted, "2018-10-29"))
        top = study.result(ChangedMeters())["changes"][:60]
        found += sum(row["meter"] in causes for row in top)
        right += sum(causes.get(row["meter"]) == row["cause"] for row in top)
    assert found >= 3 * 35
    assert right >= 0.75 * found
