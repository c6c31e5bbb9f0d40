"""The exported rules, run in real databases, against `apply`."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

from engine.apply.assign import Assignment
from engine.dataset import Attribute
from engine.dataset.bands import banded
from engine.dataset.calendar import SEASONS
from engine.dataset.schema import MONTHS, WEEKDAYS
from engine.errors import InputError
from engine.ingest import Mapping
from engine.reports.writers.sql import SqlOptions, case_expression
from engine.settings import Band
from engine.tree import LevelSplit, ThresholdSplit
from tests.engine.trees_by_hand import tree_of

AWKWARD = ("O'Neil", 'a "b"', "back\\slash\\", "'); DROP TABLE t; --", "${env:HOME}", "é\n%s")
NAME = """it's */ "a" `name`\\ /* /* (m²)"""
THRESHOLDS = (-2.5, 0.0, 0.1, 0.3, 7.0, 1e-7, 1e16)
NEIGHBOURS = [float(np.nextafter(cut, side)) for cut in THRESHOLDS if cut for side in (-1e99, 1e99)]
CODES = ("3", "010", "2.5", "12000000")
BANDS = (Band("low", 0, 20), Band("half", 50, 50), Band("high", 60, None))
HEATING = ("Gas", "Heat pump", "Électrique", "Fernwärme")
AS_TYPED = ["GAS ", " heat   Pump", "Heat\xa0pump", "heat\tpump", "ÉLECTRIQUE", "électrique"]
YES_NO = ("no", "yes")
# Each attribute, with its column's values.
COLUMNS = {
    Attribute("select"): [*THRESHOLDS, *NEIGHBOURS, np.nan],
    Attribute("Occupants"): [-3, 0, 1, 7, 8],
    Attribute("area"): ["7", " 7.5", "-3 ", ".2", "1e3", "", "N/A", "-", "unknown"],
    Attribute(NAME, "category", AWKWARD): [*AWKWARD, "new", "o'neil"],
    Attribute("heating", "category", HEATING): [*HEATING, *AS_TYPED, "FERNWÄRME", "", "#N/A", "x"],
    Attribute("twins", "category", ("Gas", "gas", "NA")): ["Gas", "gas", "GAS", "na", "null"],
    Attribute("month", "cyclic", MONTHS): [*MONTHS, "Smarch", "JANUARY", "may", "2", "03", "12"],
    Attribute("car", "category", YES_NO): [True, False],
    Attribute("pool", "category", YES_NO): ["yes", "No", "maybe", "TRUE", "False", "Y", "0", "1.0"],
    Attribute("code", "category", CODES): [3.0, 10.0, 2.5, 1.2e7, 4.0],
    Attribute("typed code", "category", CODES): ["3", "003", "3,0", "10", "2.50", "2,5", "30"],
    Attribute("band", "ordered", ("1", "2", "3")): [1, 2, 3, 4],
    banded(Attribute("cpu"), BANDS): [-1.0, 0.0, 19.9, 20.0, 50.0, 60.0, 99.0],
}
ATTRIBUTES = tuple(COLUMNS)


def random_split(random):
    attribute = ATTRIBUTES[random.integers(len(ATTRIBUTES))]
    if attribute.kind == "numeric":
        threshold = [*THRESHOLDS, None][random.integers(len(THRESHOLDS) + 1)]
        return ThresholdSplit(attribute.name, threshold, int(random.integers(2)))
    ways, levels = int(random.integers(2, 4)), attribute.levels
    if attribute.kind == "cyclic":
        sides = np.roll(np.sort(random.integers(ways, size=12)), random.integers(12))
    else:
        sides = random.integers(ways + 1, size=len(levels))
    groups = tuple(
        tuple(level for level, side in zip(levels, sides, strict=True) if side == way)
        for way in range(ways)
    )
    return LevelSplit(attribute.name, groups, *random.integers(ways, size=2).tolist())


def one_branch_a_level(attribute):
    """Segments 1 to n are the levels. Missing values and new levels have the two after them."""
    count = len(attribute.levels)
    groups = (*((level,) for level in attribute.levels), (), ())
    return tree_of([LevelSplit(attribute.name, groups, count, count + 1)], (attribute,))


def applied(tree, file, **options):
    return pl.concat(Assignment(tree, file, Mapping(**options)).frames())["segment"].to_list()


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Rows, trees, and the segments that `apply` gives."""
    random = np.random.default_rng(0)
    rows = pl.DataFrame(
        pl.Series(attribute.name, [*values, None]).gather(
            random.integers(len(values) + 1, size=400)
        )
        for attribute, values in COLUMNS.items()
    )
    trees = [
        tree_of([random_split(random) for _ in range(size)], ATTRIBUTES, random.integers)
        for size in (0, *[8] * 8)
    ]
    trees += [one_branch_a_level(each) for each in ATTRIBUTES if each.levels and not each.bands]
    chain = [ThresholdSplit("Occupants", cut / 10, 1) for cut in range(-30, 90)]
    trees.append(tree_of(chain, ATTRIBUTES))
    assert {node.split.attribute for tree in trees for node in tree.walk() if node.split} == set(
        rows.columns
    )
    rows.write_parquet(file := tmp_path_factory.mktemp("sql") / "rows.parquet")
    return rows, trees, [applied(tree, file) for tree in trees]


def test_sql_gives_the_segments_of_apply(database, cases):
    rows, trees, segments = cases
    assert database.segments(rows, trees) == segments


def test_levels_match_in_any_case_and_spacing(database):
    rows = pl.DataFrame({"heating": [*AS_TYPED, "n/a", "", None, "Heatpump"]})
    tree = one_branch_a_level(Attribute("heating", "category", HEATING))
    assert database.segments(rows, [tree]) == [[1, 2, 2, 2, 3, 3, 5, 5, 5, 6]]


def test_a_word_is_missing_and_a_figure_in_another_form_gets_no_segment(database):
    rows = pl.DataFrame({"area": ["5", "90", "", "n/a", "80 m2", "1,5", "<5", "1.200.000", "5-9"]})
    tree = tree_of([ThresholdSplit("area", 50, 1)], (Attribute("area"),))
    assert database.segments(rows, [tree]) == [[1, 2, 2, 2, *[None] * 5]]


def test_a_code_for_a_missing_temperature_is_not_a_cold_day(database, tmp_path):
    rows = pl.DataFrame({"temp": ["-5", "20", "-99.9", "-9999"]})
    rows.write_csv(tmp_path / "days.csv")
    tree = tree_of([ThresholdSplit("temp", 10, 1)], (Attribute("temp"),))
    assert applied(tree, tmp_path / "days.csv") == [1, 2, 2, 2]
    assert database.segments(rows, [tree]) == [[1, 2, None, None]]


@pytest.mark.parametrize("options", [{}, {"date_column": "day"}])
def test_a_missing_column_is_an_error(database, options):
    trees = [
        one_branch_a_level(Attribute("heating", "category", HEATING)),
        tree_of([ThresholdSplit("area", 50, 1)], (Attribute("area"),)),
    ]
    for tree, name in zip(trees, ("heating", "area"), strict=True):
        with pytest.raises(RuntimeError, match=name):
            database.segments(pl.DataFrame({"other": [1]}), [tree], **options)


CALENDAR = (
    Attribute("weekday", "cyclic", WEEKDAYS),
    Attribute("month", "cyclic", MONTHS),
    Attribute("season", "cyclic", SEASONS),
    Attribute("holiday", "category", YES_NO),
)


@pytest.mark.parametrize("period", ["day", "week"])
def test_the_calendar_comes_from_a_date_as_in_apply(database, tmp_path, period):
    days = pl.date_range(date(2023, 12, 20), date(2025, 1, 10), eager=True).append(
        pl.Series([None])
    )
    rows = pl.DataFrame({"meter": "a", "day": days})
    rows.write_parquet(tmp_path / "days.parquet")
    trees = [
        replace(tree, schema=replace(tree.schema, period=period, southern=period == "week"))
        for tree in map(one_branch_a_level, CALENDAR[period == "week" :])
    ]
    segments = [applied(tree, tmp_path / "days.parquet", holidays="FR") for tree in trees]
    assert database.segments(rows, trees, date_column="day", holidays="FR") == segments


def test_dates_as_text_are_never_guessed(database):
    days = ["2024-07-14", "2024-07-15 23:30:00", "", "03/04/2024", "1999-07-14"]
    trees = [one_branch_a_level(CALENDAR[0]), one_branch_a_level(CALENDAR[3])]
    found = database.segments(pl.DataFrame({"day": days}), trees, date_column="day", holidays="FR")
    assert found == [[7, 1, 8, None, 3], [2, 1, 3, None, None]]


def test_a_comment_gives_each_segments_number_and_rule():
    tree = tree_of([ThresholdSplit("area", 50, 1), ThresholdSplit("area", 70, 1)], ATTRIBUTES)
    last = case_expression(tree, SqlOptions()).partition("-- Segment 3: ")[2]
    assert last.startswith("area > 70")
    assert last.endswith("THEN 4\nEND\n")


def test_a_name_that_spark_would_rewrite_is_refused():
    attribute = Attribute("${env:HOME}")
    tree = tree_of([ThresholdSplit(attribute.name, 1, 0)], (attribute,))
    with pytest.raises(InputError, match="cannot be written in SQL"):
        case_expression(tree, SqlOptions("spark"))
