"""Tables as people save them get the segments that clean ones do."""

import polars as pl
import pytest
import xlsxwriter

from engine.apply.assign import Assignment
from engine.dataset import Attribute
from engine.dataset.schema import MONTHS, WEEKDAYS
from engine.errors import InputError
from engine.ingest import Mapping
from engine.tree import LevelSplit, ThresholdSplit
from tests.engine.trees_by_hand import tree_of

ATTRIBUTES = (
    Attribute("heating", "category", ("Gas", "Heat pump")),
    Attribute("area (m²)"),
    Attribute("weekday", "cyclic", WEEKDAYS),
    Attribute("unused"),
)
# Segments: 1 heat pump; 3 small; 5 large on weekdays, 6 at weekends.
TREE = tree_of(
    [
        LevelSplit("heating", (("Heat pump",), ("Gas",)), 0, 1),
        ThresholdSplit("area (m²)", 80.5, 0),
        LevelSplit("weekday", (WEEKDAYS[:5], WEEKDAYS[5:]), 0, 0),
    ],
    ATTRIBUTES,
)
CLEAN = """meter,date,heating,area (m²)
007,2024-03-01,Heat pump,100
b,2024-03-02,Gas,80.5
c,2024-03-02,Gas,80.6
d,2024-03-13,Gas,1200.5
e,2024-03-02,Wood,90
f,2024-03-02,,90
g,2024-03-02,Gas,
"""
AS_SAVED = """New connections

Meter;Date;HEATING ;Area (m²);
007;01.03.2024;heat  pump;100;
b;02.03.2024;GAS;80,5;
;;;;
c;02.03.2024; gas;80,6;
d;13.03.2024;Gas;1.200,5;
e;02.03.2024;Wood;90;
f;02.03.2024;N/A;90;
g;02.03.2024;Gas;unknown;
-----
Total;;;1.641,6;

"""
SEGMENTS = [1, 3, 6, 5, 6, 1, 3]


@pytest.fixture
def apply(tmp_path):
    def apply(text, tree=TREE, encoding="utf-8", **options):
        path = tmp_path / "new.csv"
        path.write_text(text, encoding)
        assignment = Assignment(tree, path, Mapping(**options))
        return pl.concat(assignment.frames()), assignment

    return apply


@pytest.mark.parametrize(("text", "encoding"), [(CLEAN, "utf-8"), (AS_SAVED, "cp1252")])
def test_a_table_gets_keys_and_segments_in_order(apply, text, encoding, monkeypatch):
    monkeypatch.setattr("engine.ingest.formats.table.PIECE_BYTES", 10)
    rows, assignment = apply(text, encoding=encoding)
    assert [name.lower() for name in rows.columns] == ["meter", "date", "segment"]
    assert rows[:, 0].to_list() == ["007", *"bcdefg"]
    assert rows["segment"].to_list() == SEGMENTS
    assert assignment.counts.unseen == {"heating": {"Wood": 1}}
    assert "'heating' that the tree has not seen: 1 ('Wood')" in assignment.notes()[0]


def test_parquet_and_a_workbook_with_a_cover_sheet(tmp_path):
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    frame.write_parquet(tmp_path / "new.parquet")
    with xlsxwriter.Workbook(tmp_path / "new.xlsx") as book:
        pl.DataFrame({"About": ["New connections", "March"]}).write_excel(book, "Cover")
        frame.write_excel(book, "Rows")
    for name in ("new.parquet", "new.xlsx"):
        assert (
            pl.concat(Assignment(TREE, tmp_path / name).frames())["segment"].to_list() == SEGMENTS
        )


@pytest.mark.parametrize(
    ("attribute", "cells"),
    [
        (Attribute("x", "category", ("yes", "no")), ["TRUE", "1", "Y", "False", "0", "No"]),
        (Attribute("x", "category", ("01", "2")), ["01", "1", "1.0", "2", "02", "2.00"]),
        (Attribute("x", "cyclic", MONTHS), ["Jan", "JANUARY", "1", "may", "June", "12"]),
    ],
)
def test_levels_match_in_other_spellings(apply, attribute, cells):
    split = LevelSplit("x", (attribute.levels[:1], attribute.levels[1:], ()), 2, 2)
    rows, _ = apply("\n".join(["x", *cells]), tree_of([split], (attribute,)))
    assert rows.to_dict(as_series=False) == {
        "row": [1, 2, 3, 4, 5, 6],
        "segment": [1] * 3 + [2] * 3,
    }


def test_a_days_mean_is_taken_from_a_daily_column_but_not_from_an_hourly_one(apply):
    mean = Attribute("temperature (mean)")
    tree = tree_of([ThresholdSplit(mean.name, 5, 0)], (mean,))
    assert apply("date,Temperature\n2024-01-01,6\n", tree)[0]["segment"].to_list() == [2]
    with pytest.raises(InputError, match="by the time of day"):
        apply("date,Temperature\n2024-01-01 03:00,6\n", tree)


def test_holidays_come_from_the_date_and_a_country(apply):
    holiday = Attribute("holiday", "category", ("no", "yes"))
    tree = tree_of([LevelSplit("holiday", (("no",), ("yes",)), 0, 0)], (holiday,))
    text = "meter,date\na,2024-07-14\na,2024-07-15\n"
    assert apply(text, tree, holidays="FR")[0]["segment"].to_list() == [2, 1]
    with pytest.raises(InputError, match="public holidays give holiday"):
        apply(text, tree)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("meter,heating\na,Gas\n", r"new.csv lacks .* 'area \(m²\)', 'weekday'. A column of dates"),
        (CLEAN.replace("80.6", "80 m2"), "line 4: '80 m2' in 'area .*' is not a number"),
        (CLEAN.replace("03-13", "13-45"), "line 5: '2024-13-45' in 'date' is not a date"),
        (CLEAN.replace("80.6", "80,6"), "line 4: more cells"),
        ("date,heating,area (m²)\n03/04/2024,Gas,1\n", "day or the month"),
        ("date;heating;area (m²)\n2024-03-04;Gas;1.200\n", "point or a comma"),
    ],
)
def test_what_cannot_be_read_surely_is_refused(apply, text, message):
    with pytest.raises(InputError, match=message):
        apply(text)
