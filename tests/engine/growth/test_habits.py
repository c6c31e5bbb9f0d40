"""Trees on habits, from the figures to what is done with the tree."""

import sqlite3
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from engine import CurveTree
from engine.analysis.own_dataset import is_own_dataset
from engine.dataset import Attribute, DatasetWriter, Schema, Shard, habits
from engine.errors import InputError
from engine.growth import Compute, fit_tree
from engine.growth.compute import Runner
from engine.growth.habits.figures import MeterHabits
from engine.reports import export_profiles, export_segments, export_tree
from engine.reports.analyses.compare import CompareDatasets
from engine.reports.analyses.study import Study
from engine.reports.analyses.unlabelled import UnlabelledMeters
from engine.tree import ThresholdSplit, TreeSettings
from engine.tree.rules import rule
from engine.tree.scores import headline_score
from tests.engine.reports.homes import text_of

DAYS = np.datetime64("2024-01-01") + np.arange(28)
SCHEMA = Schema((), 24, 60, has_meters=True, has_dates=True)
SURVEY = (
    Attribute("heating", "category", ("storage", "pump"), "meter", has_missing=True),
    Attribute("age of pump", varies_by="meter", has_missing=True),
)


def rows_of(kw, days=DAYS, **attributes):
    meters = pa.array([f"M{meter:02}" for meter in range(len(kw)) for _ in days])
    curves = kw.reshape(len(meters), -1).astype("f4")
    dates = np.tile(days, len(kw))
    return Shard(len(meters), pa.table(attributes), curves, meters.dictionary_encode(), dates)


def load(n_night=30, seed=0):
    """Sixty homes, of which the first use most at 03:00-06:00. The last has only three days."""
    kw = np.random.default_rng(seed).uniform(0.5, 1.5, (60, len(DAYS), 24))
    kw[:n_night, :, 3:6] += 3
    kw *= np.resize([1, 2, 1.5, 3], 60)[:, None, None]
    kw[-1, 3:] = np.nan
    return kw


def write(folder, kw, days=DAYS):
    """Every third home was not asked about its heating."""
    heating = [None if m % 3 == 0 else ("storage", "pump")[m >= 30] for m in range(60)]
    ages = [float(m) if kind == "pump" else None for m, kind in enumerate(heating)]
    at = np.arange(60).repeat(len(days))
    survey = {"heating": pa.array(heating).take(at), "age of pump": pa.array(ages).take(at)}
    with DatasetWriter(folder) as writer:
        for part in rows_of(kw, days, **survey).cut(600):
            writer.add(part)
        return writer.publish(replace(SCHEMA, attributes=SURVEY))


def fit(data, compute=None, **settings):
    asked = TreeSettings(question="habits").changed(settings)
    return fit_tree(data.schema, data.shards, asked, compute).tree


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    return write(tmp_path_factory.mktemp("habits") / "homes", load())


@pytest.fixture(scope="module")
def tree(homes):
    return fit(homes)


def test_figures_allow_for_gaps_and_wrap_past_midnight():
    kw = np.ones((1, 28, 24))
    kw[:, :, 23] = 5
    kw[:, ~np.is_busday(DAYS)] *= 2
    whole = MeterHabits(SCHEMA, rows_of(kw), np.ones(28, bool))
    expected = {
        "% of energy at 23:00-01:00": 100 * 6 / 28,
        habits.DAILY_KWH: 28 * 9 / 7,
        habits.BASE_LOAD: 9 / 7,
        habits.LOAD_FACTOR: 28 / 24 / 5,
        habits.WEEKEND_RATIO: 2,
    }
    kw[:, :14, 23] = np.nan
    gappy = MeterHabits(SCHEMA, rows_of(kw), np.ones(28, bool))
    for name, value in expected.items():
        assert whole.columns([name])[name] == pytest.approx([value], abs=1e-6)
        if name != habits.LOAD_FACTOR:
            assert gappy.columns([name])[name] == pytest.approx([value])


@pytest.mark.parametrize(("name", "scale", "zero"), [("temp", 1, 0), ("temp (°F)", 1.8, 32)])
def test_the_heating_response_is_a_share_of_the_mean_load_for_each_degree(name, scale, zero):
    degrees = np.arange(28) / 2.0
    kw = (10 - 0.5 * degrees)[None, :, None].repeat(24, axis=2)
    schema = replace(SCHEMA, attributes=(Attribute(name, varies_by="date"),))
    found = MeterHabits(schema, rows_of(kw, **{name: zero + scale * degrees}), np.ones(28, bool))
    heating, cooling = found.columns(habits.BY_WEATHER).values()
    assert heating == pytest.approx([50 / kw.mean()])
    assert np.isnan(cooling)


def test_weekly_curves_give_the_habits_of_daily_ones():
    kw, names = load()[:3], [habits.WEEKEND_RATIO, habits.BASE_LOAD, *habits.WINDOWS]
    daily = MeterHabits(SCHEMA, rows_of(kw), np.ones(84, bool)).columns(names)
    weeks = replace(SCHEMA, points=168, period="week")
    weekly = MeterHabits(weeks, rows_of(kw, DAYS[::7]), np.ones(12, bool)).columns(names)
    assert all(weekly[name] == pytest.approx(daily[name]) for name in names)


def test_the_tree_finds_the_planted_habit_and_names_the_meter_without_any(tree):
    assert sorted(leaf.meters for leaf in tree.leaves) == [29, 30]
    assert "1 meter with no load, or with fewer than 7 days" in tree.root.note
    assert tree.validation.held_out == "meters and weeks"
    assert 0.9 < headline_score(tree).share < 1
    thresholds = [tree.unpruned.nodes[at].split.threshold for at in tree.unpruned.order]
    assert all(float(f"{each:.2g}") == each for each in thresholds)


def test_a_habit_that_does_not_last_into_other_weeks_scores_nothing(tmp_path):
    kw, is_odd = load(0), np.arange(28) // 7 % 2 == 1
    kw[:30, is_odd, 3:6] += 3
    tree = fit(write(tmp_path / "homes", kw), leaves=2)
    assert tree.explained > 0.1 > headline_score(tree).share


def test_noise_gives_one_segment(tmp_path):
    assert len(fit(write(tmp_path / "homes", load(0))).leaves) == 1


def test_scratch_files_give_the_same_tree(homes, tree):
    spilled = fit(homes, Compute(memory=250_000), leaves=2)
    assert spilled.root.split == tree.root.split


def test_habits_follow_the_filter_also_when_applied(tmp_path):
    kw = load()
    kw[:, 14:] = load(0)[:, 14:]
    kw[30:, 14:, 3:6] += 9
    data = write(tmp_path / "homes", kw)
    tree = fit(data, last_date=date(2024, 1, 14), leaves=2)
    night = max(tree.leaves, key=lambda leaf: leaf.mean[4])
    export_segments(tree, data, tmp_path / "rows.csv", per_meter=True)
    placed = pl.read_csv(tmp_path / "rows.csv")["segment"] == night.id
    assert placed.arg_true().to_list() == list(range(30))


def test_exported_habits_and_sql_give_the_segments(homes, tmp_path):
    tree = fit(homes, leaves=4)
    made = export_segments(tree, homes, tmp_path / "h.csv", per_meter=True, habits=True)
    assert made.customer_data
    assert made.notes == [
        "Meters with no load, or too few days for habits: 1. Their segment is left empty."
    ]
    assert pl.read_csv(made.path)["segment"].is_null().arg_true().to_list() == [59]
    sql = export_tree(tree, tmp_path / "rules.sql", homes).path.read_text()
    database = sqlite3.connect(":memory:")
    pd.read_csv(made.path).to_sql("habits", database)
    query = f"select segment, {sql} from habits where segment is not null"
    assert [a == b for a, b in database.execute(query)] == [True] * 59
    database.close()


def test_another_dataset_shows_how_many_meters_moved(homes, tree, tmp_path):
    later = write(tmp_path / "later", load(23, seed=1), DAYS + 364)
    assert is_own_dataset(tree, homes, Runner())
    assert not is_own_dataset(tree, later, Runner())
    drift = Study(tree=tree, dataset=homes).result(CompareDatasets(later.location))
    assert (drift["moved_meters"], drift["shared_meters"]) == (7, 59)


def test_what_has_no_readings_is_refused_with_the_cause(homes, tree, tmp_path):
    (table := tmp_path / "new.csv").write_text("meter,kWh\nA,3000\n")
    with pytest.raises(InputError, match="Import the readings"):
        export_segments(tree, table, tmp_path / "out.csv")
    with pytest.raises(InputError, match="no readings to show"):
        export_profiles(tree, table, tmp_path / "out.csv", year=2024)
    with pytest.warns(UserWarning, match="In no segment: 1 meter"):
        model = CurveTree(question="habits", max_leaves=2).fit(homes.location)
    with pytest.raises(InputError, match="too few days"):
        model.apply(homes.location)
    with pytest.raises(InputError, match="no meter has two"):
        fit(homes, last_date=date(2024, 1, 7))
    with pytest.raises(InputError, match="changes from curve to curve"):
        fit(homes, target="peak")


def test_edits_and_other_splits(homes, tree):
    editor = Study(tree=tree, dataset=homes).editor()
    names = [other.split.attribute for other in editor.other_splits(tree, 0)]
    assert 2 <= len(habits.WINDOWS.keys() & names) <= 5
    edited = editor.split(tree, 0, ThresholdSplit("% of energy at 03:00-06:00", 21.5, 0))
    assert rule(edited, edited.leaves[1].id, True) == "over 21.5% of energy at 03:00-06:00"
    assert [leaf.meters for leaf in edited.leaves] == [29, 30]
    assert headline_score(edited).share == pytest.approx(headline_score(tree).share, abs=0.01)
    assert len(editor.grow(edited, 0).leaves) == 3
    assert editor.profiles(edited, 0)


def test_a_report_has_one_line_for_the_windows(homes, tree, tmp_path):
    text = text_of(export_tree(tree, tmp_path / "report.html", homes).path)
    assert "each of 252 windows of the day" in text


def test_equipment_is_found_among_the_unlabelled_meters(homes):
    tree = fit(homes, target="heating", levels={"heating": ("storage", "pump")})
    assert tree.accuracy_heldout > 0.9
    found = Study(tree=tree, dataset=homes).result(UnlabelledMeters("pump"))
    likely = [row["meter"] for row in found["meters"] if row["probability"] == 1]
    assert (likely, found["likeliest"]) == ([f"M{m}" for m in range(30, 60, 3)], [10, 10])


def test_a_class_that_only_timing_shows_gets_the_windows(tmp_path):
    kw = load(60)
    kw[30:] = np.roll(kw[30:], 9, axis=2)
    tree = fit(write(tmp_path / "homes", kw), target="heating")
    assert (tree.accuracy_heldout, tree.root.split.attribute in habits.WINDOWS) == (1, True)


def test_an_attribute_that_gives_the_class_away_is_left_out_and_named(homes):
    schema = replace(homes.schema, attributes=(*SURVEY, Attribute("size", varies_by="meter")))
    shards = [each.load() for each in homes.shards]
    shards = [
        replace(each, attributes=each.attributes.append_column("size", [np.ones(each.n_rows)]))
        for each in shards
    ]
    tree = fit_tree(schema, shards, TreeSettings(target="heating")).tree
    assert list(tree.attributes) == ["size"]
    assert "gives the class away: age of pump" in tree.root.note
    named = fit_tree(schema, shards, TreeSettings(target="heating", use=("age of pump",))).tree
    assert named.accuracy_heldout == 1
