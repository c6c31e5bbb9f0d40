import json
import sys

import numpy as np
import pytest

from engine.cli import main
from engine.reports.analyses import peaks
from engine.tree.storage import save_tree
from tests.engine.analysis.decisions.studies import study_of, write
from tests.engine.reports.homes import text_of


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    kw = np.ones((4, 4, 4)) * np.array([1, 1, 3, 3])[:, None, None]
    kw[:2, 2:, 3] = 0.5
    save_tree(study_of(write(tmp_path, kw, [*"aabb"]), leaves=2).tree, tmp_path / "tree.json")
    (tmp_path / "new.json").write_text('{"price": 2}')
    (tmp_path / "old.json").write_text('{"price": 1}')
    (tmp_path / "bad.json").write_text('{"price": 1,')
    monkeypatch.chdir(tmp_path)

    def run(line):
        peaks._latest.clear()
        monkeypatch.setattr(sys, "argv", ["loadtree", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        out, error = capsys.readouterr()
        return out if ended.value.code == 0 else (ended.value.code, out, error)

    return run


PEAKS = "peaks tree.json data --meters 1=10 2=10 --json"
BILLS = "bills tree.json data --tariff new.json --against old.json"
EFFECT = "effect data --group kind=a --since 2024-01-03 --hours 18:00-24:00 --json"


def test_the_three_commands(run):
    assert json.loads(run(PEAKS))["p50_kw"] == 40
    assert json.loads(run(f"{BILLS} --json"))["change"] == 1
    assert run(f"{BILLS} --revenue-neutral --each").splitlines()[:2] == [
        "meter,segment,bill,old_bill",
        "m0,1,90,90",
    ]
    assert json.loads(run(EFFECT))["effect"] == -0.5
    assert len(json.loads(run(f"{EFFECT} tree.json"))["segments"]) == 2


def test_bad_input_exits_with_its_cause(run):
    for line, cause in {
        "peaks tree.json data --meters -3": "not '-3'",
        BILLS.replace("new", "bad"): "bad.json is not JSON",
        "metrics tree.json data --each": "no row for each meter",
    }.items():
        code, out, error = run(line)
        assert (code, out) == (2, "")
        assert cause in error


def test_spark_gives_what_threads_give(run):
    for line in (PEAKS, f"{BILLS} --json", EFFECT):
        assert json.loads(run(f"{line} --backend spark --master local[2]")) == json.loads(run(line))


def test_each_has_a_report_with_its_question_and_its_charts(run, tmp_path):
    for line, words, charts in (
        (f"{PEAKS} --rating 35", "35 kW", 2),
        (BILLS, "New: 2 a kWh. Old: 1 a kWh.", 1),
        (EFFECT, "From 2024-01-03", 3),
    ):
        run(f"{line} --out report.html")
        text = text_of(tmp_path / "report.html")
        assert (words in text, "customer data" in text, text.count("<svg")) == (True, True, charts)
