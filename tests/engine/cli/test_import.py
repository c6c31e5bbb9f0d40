import json
import sys

import pytest

from engine.cli import main

READINGS = (
    "meter,time,value\n=a,2024-01-15 00:00,1.5\n=a,2024-01-15 12:00,\n=a,2024-01-15 06:00,0.5\n"
)


@pytest.fixture
def loadtree(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(READINGS)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["loadtree", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return (stopped.value.code, *capsys.readouterr())

    return run


def test_import_then_curves(loadtree):
    code, out, _ = loadtree("import", "a.csv", "--out", "d", "--unit", "kW", "--json")
    assert code == 0
    assert (
        json.loads(out).items() >= {"meters": 1, "curves": 1, "points": 4, "energy_kwh": 12}.items()
    )
    assert (
        loadtree("curves", "d")[1]
        == "meter,date,00:00,06:00,12:00,18:00\n'=a,2024-01-15,1.5,0.5,,\n"
    )


def test_a_question_names_its_option_and_leaves_nothing(loadtree, tmp_path):
    code, out, error = loadtree("import", "a.csv", "--out", "d")
    assert (code, out) == (2, "")
    assert "a.csv" in error
    assert "--unit W|kW|MW|Wh|kWh|MWh" in error
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_a_mapping_is_reused_and_options_go_before_it(loadtree, tmp_path):
    printed = loadtree("import", "a.csv", "--out", "d", "--unit", "kW", "--not-personal", "--json")
    (tmp_path / "m.json").write_text(printed[1])
    again = json.loads(
        loadtree("import", "a.csv", "--out", "e", "--mapping", "m.json", "--json")[1]
    )
    assert (again["energy_kwh"], again["mapping"]["personal"]) == (12, False)
    assert (
        "2.000 kWh"
        in loadtree("import", "a.csv", "--out", "f", "--mapping", "d", "--unit", "kWh")[1]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.csv", "--value", "kwh"], "a.csv has no column 'kwh'. Its columns are 'meter', 'time'"),
        (["a.csv", "--time", "meter"], "the column 'meter' holds no dates"),
        (["a.csv", "--unit", "kW", "--kind", "x=ordered"], "There is no attribute 'x'"),
        (["a.csv", "--mapping", "a.csv"], "a.csv is not a mapping in JSON"),
        (["b.csv"], "b.csv is not there"),
    ],
)
def test_bad_input_exits_with_its_cause(loadtree, arguments, message):
    code, _, error = loadtree("import", "--out", "d", *arguments)
    assert code == 2
    assert message in error


def test_curves_are_printed_with_the_digits_that_were_read(loadtree, tmp_path):
    (tmp_path / "a.csv").write_text(READINGS.replace("1.5", "0.49"))
    loadtree("import", "a.csv", "--out", "d", "--unit", "kW")
    assert loadtree("curves", "d")[1].endswith("2024-01-15,0.49,0.5,,\n")
