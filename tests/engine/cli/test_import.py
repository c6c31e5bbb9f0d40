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


def test_roles_and_labels_answer_the_questions_and_the_outcome_is_printed(loadtree, tmp_path):
    rows = [
        f"2024-01-15 {h:02}:00,{way},{kwh}"
        for h in range(24)
        for way, kwh in (("be", 3), ("ki", 1))
    ]
    (tmp_path / "b.csv").write_text("\n".join(["Ido,Irany,kWh", *rows]))
    options = ["import", "b.csv", "--out", "d", "--channel", "net"]
    assert "--meter Irany" in loadtree(*options)[2]
    options += ["--role", "Irany=label", "--label", "Irany:be=import"]
    assert "--label Irany:ki=FLOW" in loadtree(*options)[2]
    printed = loadtree(*options, "--label", "Irany:ki=export")[1]
    assert "1 meter, in steps of 60 minutes, with 48 kWh a meter and day." in printed


def test_a_mapping_that_the_first_version_saved_gives_the_same_meters(loadtree, tmp_path):
    rows = [f"2024-01-15 {hour:02}:00,{hour % 3 + 1},{hour % 2 + 1}" for hour in range(24)]
    (tmp_path / "b.csv").write_text("\n".join(["when,North,South", *rows]))
    (tmp_path / "m.json").write_text(
        '{"layout": null, "meter": null, "meter_per_file": null, "time": ["when"], '
        '"value": ["North", "South"], "weight": null, "unit": "kW", "timezone": null, '
        '"source_timezone": null, "stamps": null, "dates": null, "decimal": null, '
        '"channel": null, "imports": [], "cumulative": null, "step": null, "period": "day", '
        '"holidays": null, "personal": true, "drop_estimated": false, "leave_out": [], '
        '"kinds": {}, "orders": {}, "uncertain": {}, "samples_by": null}'
    )
    found = json.loads(
        loadtree("import", "b.csv", "--out", "d", "--mapping", "m.json", "--json")[1]
    )
    assert (found["meters"], found["energy_kwh"]) == (2, 84)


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
        (["a.csv", "--role", "value=gas"], "The role of 'value' cannot be 'gas'"),
        (["a.csv", "--label", "x=import"], "--label takes COLUMN:LABEL=FLOW"),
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


def test_a_dataset_is_added_to_without_its_files(loadtree, tmp_path):
    loadtree("import", "a.csv", "--out", "d", "--unit", "kW")
    (tmp_path / "a.csv").write_text(READINGS.replace("-15", "-16").replace("=a", "b"))
    code, out, _ = loadtree("import", "a.csv", "--add-to", "d", "--out", "e", "--json")
    assert (code, json.loads(out)["energy_kwh"]) == (0, 24)
    assert json.loads(out)["files"] == ["a.csv", "a.csv (2)"]
    assert loadtree("import", "--add-to", "e", "--out", "f", "--leave-out", "=a")[0] == 0
    lines = [len(loadtree("curves", name)[1].splitlines()) - 1 for name in "def"]
    assert lines == [1, 2, 1]
    code, _, error = loadtree("import", "--add-to", "e", "--out", "g", "--channel", "export")
    assert (code, "cannot change the channel" in error) == (2, True)
    assert loadtree("import", "--out", "g")[0] == 2
    assert not list(tmp_path.glob("g*"))
