import json
import sqlite3
import sys

import numpy as np
import polars as pl
import pytest

from engine.cli import main
from engine.growth import fit_tree
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from engine.tree.routing import assign
from engine.tree.storage import load_tree, save_tree


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    data = simulate_households(folder / "data", n_homes=60, n_days=28)
    settings = TreeSettings(leaves=12, folds=0, use=("heating", "occupants", "weekday"))
    save_tree(fit_tree(data.schema, data.shards, settings).tree, folder / "tree.json")
    return folder, data


@pytest.fixture
def loadtree(demo, monkeypatch, capfd):
    monkeypatch.chdir(demo[0])

    def loadtree(command, status=0):
        monkeypatch.setattr(sys, "argv", ["loadtree", *command.split()])
        with pytest.raises(SystemExit) as exit:
            main()
        assert exit.value.code == status
        return capfd.readouterr()

    return loadtree


def test_a_dataset_a_table_of_it_and_the_sql_agree(loadtree, demo):
    tree, shards = load_tree("tree.json"), [source.load() for source in demo[1].shards]
    segments = np.concatenate([assign(tree, shard) for shard in shards]).tolist()
    printed = loadtree("apply tree.json data").out
    rows = pl.read_csv(printed.encode())
    assert (rows.columns, rows["segment"].to_list()) == (["meter", "date", "segment"], segments)
    loadtree("apply tree.json data --out rows.parquet")
    assert pl.read_parquet("rows.parquet")["segment"].to_list() == segments

    table = pl.concat(pl.DataFrame(shard.attributes) for shard in shards).fill_nan(None)
    rows.drop("segment").hstack(table["heating", "occupants"]).write_csv("table.csv")
    assert loadtree("apply tree.json table.csv").out == printed

    result = json.loads(loadtree("export tree.json --out rules.sql --json").out)
    assert result == {"path": "rules.sql", "customer_data": False, "notes": []}
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (heating, occupants, weekday)")
    database.executemany(
        "INSERT INTO t VALUES (?, ?, ?)", table["heating", "occupants", "weekday"].rows()
    )
    found = database.execute(f"SELECT {(demo[0] / 'rules.sql').read_text()} FROM t")
    assert [row[0] for row in found] == segments


def test_one_row_for_each_meter_in_a_file_or_a_folder(loadtree, demo):
    rows = pl.read_csv(loadtree("apply tree.json data --numbers").out.encode())
    assert set(rows["segment", "number"].rows()) == set(load_tree("tree.json").numbers.items())
    printed = loadtree("apply tree.json data --per-meter")
    meters = pl.read_csv(printed.out.encode())
    assert meters["meter"].to_list() == rows["meter"].unique(maintain_order=True).to_list()
    for meter, segment, share in meters.rows():
        counts = rows.filter(meter=meter)["segment"].value_counts(sort=True)
        assert (segment, share) == (counts[0, 0], round(counts[0, 1] / counts["count"].sum(), 6))
    assert f"several segments: {(meters['share'] < 1).sum()}." in printed.err
    loadtree("apply tree.json data --per-meter --out-folder meters")
    assert pl.read_parquet("meters/*.parquet").equals(meters)


def test_sql_takes_the_weekday_from_a_date(loadtree, demo):
    rows = pl.read_csv(loadtree("apply tree.json data").out.encode())
    table = pl.concat(pl.DataFrame(source.load().attributes) for source in demo[1].shards)
    loadtree("export tree.json --out dated.sql --dialect sqlite --date-column date")
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (heating, occupants, date)")
    cells = table["heating", "occupants"].with_columns(rows["date"]).rows()
    database.executemany("INSERT INTO t VALUES (?, ?, ?)", cells)
    found = database.execute(f"SELECT {(demo[0] / 'dated.sql').read_text()} FROM t")
    assert [row[0] for row in found] == rows["segment"].to_list()


def test_profiles_add_up_and_new_levels_are_counted(loadtree, demo):
    (demo[0] / "new.csv").write_text("id,heating,occupants,annual kWh\na,peat,2,3000\nb,gas,,900\n")
    command = "profiles tree.json new.csv --year 2028 --dataset data"
    assert "Give --same-pattern" in loadtree(command, status=2).err
    result = loadtree(f"{command} --same-pattern")
    rows = pl.read_csv(result.out.encode())
    assert (len(rows), rows["kwh"].sum()) == (366 * 48, pytest.approx(3900))
    assert "has not seen: 1 ('peat')" in result.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("apply tree.json bad.csv", "bad.csv lacks columns that the tree splits on: 'occupants'"),
        ("apply tree.json bad.csv --out bad.csv", "bad.csv is also an input"),
        ("export tree.json --out report.docx", "must end in .html, .pdf"),
        ("export tree.json --out nowhere/report.pdf", "existing folder"),
        ("export tree.json --out rules.sql --max-share 15", "at most 1, not 15"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(loadtree, demo, command, message):
    (demo[0] / "bad.csv").write_text("heating,weekday\ngas,Mon\n")
    before = set(demo[0].iterdir())
    result = loadtree(command, status=2)
    assert (result.out, set(demo[0].iterdir())) == ("", before)
    assert message in result.err


@pytest.mark.spark
def test_workers_write_the_segments_that_one_process_does(loadtree):
    printed = loadtree("apply tree.json data").out
    assert loadtree("apply tree.json data --backend spark --master local[2]").out == printed
    command = "apply tree.json data --per-meter --numbers"
    assert loadtree(f"{command} --backend spark --master local[2]").out == loadtree(command).out
    loadtree("apply tree.json data --out-folder parts")
    assert pl.read_parquet("parts/*.parquet").write_csv() == printed
    assert "already exists" in loadtree("apply tree.json data --out-folder parts", 2).err
