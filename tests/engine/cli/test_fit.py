import json
import subprocess
import sys
from pathlib import Path

import pytest

from engine import CurveTree
from engine.dataset import Dataset
from engine.simulate.households import simulate_households


def loadtree(*arguments):
    command = [Path(sys.executable).with_name("loadtree"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_generate_then_fit(tmp_path, monkeypatch):
    monkeypatch.setenv("LOADTREE_SHARD_BYTES", "100000")
    data, out = tmp_path / "data", tmp_path / "tree.json"
    shape = ["--curves", 4000, "--points", 24, "--numeric", 2, "--categorical", 3, "--levels", 6]
    assert loadtree("generate", "--out", data, *shape, "--depth", 2).returncode == 0
    assert len(Dataset.open(data).shards) > 4

    result = json.loads(loadtree("fit", data, "--out", out, "--json", "--leaves", 4).stdout)
    planted = CurveTree.load(data / "planted.json").explained_
    assert result["explained_heldout"] == pytest.approx(planted, rel=0.03)
    assert (result["scale"], result["held_out"]) == ("none", "rows")
    assert sum(segment["curves"] for segment in result["segments"]) == 4000
    assert [len(segment["mean_kw"]) for segment in result["segments"]] == [24] * 4
    assert CurveTree.load(out).rules() == [
        f"Segment {segment['id']}: {segment['rule']}" for segment in result["segments"]
    ]


def test_fit_takes_a_filter_and_a_question(tmp_path):
    simulate_households(tmp_path / "homes", n_homes=40, n_days=30)
    first_date = Dataset.open(tmp_path / "homes").first_date
    options = ["--question", "customers", "--to", first_date, "--folds", 0, "--leaves", 3]
    run = loadtree("fit", tmp_path / "homes", "--out", tmp_path / "tree.json", "--json", *options)
    result = json.loads(run.stdout)
    assert (result["scale"], result["explained_heldout"]) == ("meter", None)
    assert [s["meters"] for s in result["segments"]] == [s["curves"] for s in result["segments"]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "nowhere", "--out", "tree.json"], "nowhere is not a dataset"),
        (["generate", "--out", "data", "--levels", 1], "number of levels"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = loadtree(*arguments)
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr
    assert "Traceback" not in run.stderr
    assert not list(tmp_path.iterdir())
