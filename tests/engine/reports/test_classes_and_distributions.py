import sqlite3

import numpy as np
import openpyxl
import polars as pl
import pytest
from typer.testing import CliRunner

from engine.cli import app
from engine.growth import fit_tree
from engine.reports import export_tree
from engine.reports.colours import segment_colours
from engine.tree import TreeSettings
from engine.tree.routing import assign
from engine.tree.storage import save_tree
from engine.tree.uncertain_routing import likeliest, predict
from tests.engine.plain_tables import CLASSES, write_survey


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return write_survey(tmp_path_factory.mktemp("survey") / "table")


@pytest.fixture(scope="module")
def spread_tree(survey):
    settings = TreeSettings(target="heating", leaves=8, folds=2, ignore=("age",))
    return fit_tree(survey.schema, survey.shards, settings).tree


def test_sql_routes_by_mean_values_and_says_so(survey, spread_tree, tmp_path):
    export = export_tree(spread_tree, tmp_path / "rules.sql")
    rules, shard = export.path.read_text(), survey.shards[0].load()
    assert rules.startswith("-- These rules route each row by its mean values")
    assert "mean values" in export.notes[0]
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE t (area, region)")
    rows = pl.DataFrame(shard.attributes).select("area", "region").rows()
    connection.executemany("INSERT INTO t VALUES (?, ?)", rows)
    found = [segment for (segment,) in connection.execute(f"SELECT {rules} FROM t")]
    connection.close()
    assert found == assign(spread_tree, shard).tolist()


@pytest.mark.parametrize("as_table", [False, True])
def test_apply_gives_the_likeliest_segment_and_the_class(survey, spread_tree, tmp_path, as_table):
    shard, source = survey.shards[0].load(), survey.location
    if as_table:
        source = str(tmp_path / "homes.csv")
        pl.DataFrame(shard.attributes).drop("heating").write_csv(source)
    save_tree(spread_tree, tree := tmp_path / "tree.json")
    out = tmp_path / "rows.csv"
    assert CliRunner().invoke(app, ["apply", str(tree), source, "--out", str(out)]).exit_code == 0
    rows, mixes = pl.read_csv(out), predict(spread_tree, shard)
    assert rows["segment"].to_list() == likeliest(spread_tree, shard).tolist()
    assert rows["segment"].to_list() != assign(spread_tree, shard).tolist()
    assert rows["class"].to_list() == np.take(CLASSES, mixes.argmax(axis=1)).tolist()
    assert rows["probability"].to_numpy() == pytest.approx(mixes.max(axis=1), abs=1e-5)


def test_a_plain_tables_report_speaks_of_rows_and_classes(survey, spread_tree, tmp_path):
    other = write_survey(tmp_path / "other", seed=1)
    path = export_tree(spread_tree, tmp_path / "report.xlsx", survey, other=other).path
    book = openpyxl.load_workbook(path)
    cells = {cell for sheet in book for row in sheet.values for cell in row}
    assert not cells & {"Meters", "Curves", "Energy, kWh", "Kinds of day"}
    assert {"Rows", "Distribution-based", "Accuracy on the other data"} <= cells
    confusion = {row[0]: row[1:5] for row in book["Validation"].values}
    held_out = spread_tree.validation.confusion[-1][0]
    assert confusion["gas"] == pytest.approx([held_out.sum(), *held_out / held_out.sum()])


def test_a_multiway_trees_segments_differ_in_colour(survey):
    settings = TreeSettings(target="heating", leaves=6, folds=0, multiway=True)
    tree = fit_tree(survey.schema, survey.shards, settings).tree
    colours = segment_colours(tree)
    assert len(tree.root.children) == 3
    assert len({colours[leaf.id] for leaf in tree.leaves}) == 6
