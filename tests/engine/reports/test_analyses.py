"""What follows from every analysis's declaration: JSON, blocks, a command and a report section."""

import json
import sys

import pytest

from engine.cli import main
from engine.reports import Privacy
from engine.reports.analyses import ANALYSES
from engine.reports.analyses.study import Study
from engine.reports.document import printed
from engine.tree.storage import save_tree
from tests.engine.reports.homes import ID, fit

PARAMETERS = {"meter": {"id": f"{ID}03"}}
# Fitting on every fold is slow, and has tests of its own.
QUICK = [name for name in ANALYSES if name not in ("ensembles", "approaches")]


@pytest.fixture(scope="module")
def studies(homes):
    asked = {"question": "customers"}, {"target": "peak time", "use": ("heating", "weekday")}
    asked += {"question": "habits"}, {"question": "habits", "target": "heating"}
    return [Study(tree=fit(homes, leaves=3, folds=2, **each), dataset=homes) for each in asked]


@pytest.fixture
def run(monkeypatch, capsys, tree, homes, tmp_path):
    save_tree(tree, tmp_path / "tree.json")

    def run(name, *options, dataset=homes.location):
        monkeypatch.setattr(
            sys, "argv", ["loadtree", name, str(tmp_path / "tree.json"), dataset, *options]
        )
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("name", QUICK)
def test_a_result_that_was_kept_as_json_shows_the_same(name, studies, homes):
    parameters = PARAMETERS.get(name, {}) | ({"dataset": homes.location} if name == "drift" else {})
    analysis, adapter = ANALYSES[name].parse(parameters), ANALYSES[name].result_adapter()
    suited = [study for study in studies if analysis.applies(study)]
    assert suited
    for study in suited:
        analysis = analysis.completed(study)
        if not analysis.obstacle(study):
            kept = adapter.validate_json(adapter.dump_json(study.result(analysis)))
            assert repr(list(printed(analysis.blocks(kept, study)))) == repr(
                list(printed(study.blocks(analysis)))
            )
            assert isinstance(json.loads(analysis.to_json(kept)), dict)


def test_no_protected_result_holds_a_meters_id(studies):
    for study in (each.protected(Privacy()) for each in studies):
        for analysis in (ANALYSES[name]() for name in QUICK if ANALYSES[name].can_be_published()):
            if analysis.applies(study) and not analysis.obstacle(study):
                assert ID.encode() not in analysis.to_json(study.result(analysis))


def test_an_analysis_is_a_command_that_prints_tables_or_json(run, tree):
    code, out, _ = run("metrics", "--json")
    assert (code, json.loads(out)["overall"]["energy_kwh"]) == (
        0,
        pytest.approx(tree.root.energy_kwh),
    )
    code, out, _ = run("metrics")
    assert code == 0
    assert "All together" in out
    code, out, _ = run(
        "compare", "--attribute", "heating", "--first", "gas", "--second", "oil", "--json"
    )
    assert json.loads(out)["meters"] == [23, 6]
    assert "folded for privacy" in run("privacy", "--floor", "7")[1]


def test_a_command_names_what_is_wrong(run, tmp_path):
    for arguments, cause in {
        ("splits", "--node", "first"): "node: Input should be a valid integer",
        ("classes",): "does not apply to this kind of tree",
        ("drift",): "Choose another dataset",
        ("metrics", "--unit", "volts"): "choose shape or kw",
    }.items():
        code, out, error = run(*arguments)
        assert (code, out) == (2, "")
        assert cause in error
