import json

import pytest

from engine.errors import InputError
from engine.ingest import Mapping, propose, split_files
from engine.ingest.formats import containers
from tests.engine.ingest.samples import stamps, table, wavy

DAY = stamps("2024-01-15", 48)


def test_a_clear_file_has_no_questions_and_a_preview(write, read):
    path = write(table("Meter,Time,Usage kW", "a", DAY, wavy(48)), "a.csv")
    proposal = propose([path], [write(["Meter,area", "a,1"])])
    (file,) = proposal.files
    assert (file.name, file.layout, file.rows[0]) == ("a.csv", "readings", ("a", DAY[0], "0.25"))
    mapping = proposal.mapping
    assert (mapping.meter, mapping.time, mapping.value, mapping.unit) == (
        "Meter",
        ("Time",),
        ("Usage kW",),
        "kW",
    )
    assert (proposal.questions, proposal.attribute_files[0].columns) == ((), ("Meter", "area"))
    assert list(proposal.preview.curves[0].kw) == wavy(48)
    assert read(path, **vars(mapping)).kw == read(path).kw


def test_all_open_questions_come_at_once_and_their_choices_answer_them(write):
    path = write(
        table("meter,time,x,y", "a", stamps("2024-01-02", 4, form="%d/%m/%Y %H:%MZ"), wavy(4), 1)
    )
    proposal = propose([path])
    assert [question.field for question in proposal.questions] == [
        "value",
        "unit",
        "dates",
        "timezone",
    ]
    assert (proposal.preview, proposal.mapping.unit, proposal.mapping.value) == (None, None, ())
    answers = {question.field: (*question.choices, "UTC")[0] for question in proposal.questions}
    answered = propose([path], mapping=Mapping.from_dict(proposal.mapping.to_dict() | answers))
    assert (answered.questions, answered.preview.curves[0].date) == ((), "2024-01-02")


def test_only_the_start_is_read_and_the_rest_may_settle_the_dates(write, monkeypatch):
    monkeypatch.setattr(containers, "SAMPLE_BYTES", 4000)
    times = stamps("2024-01-01", 48 * 14, form="%m/%d/%Y %H:%M")
    proposal = propose([write([*table("time,kW", times, wavy(len(times))), "x" * 2**21])])
    assert (proposal.questions, proposal.mapping.dates) == ((), None)
    assert [curve.date for curve in proposal.preview.curves[:2]] == ["2024-01-01", "2024-01-02"]


def test_a_file_in_no_order_is_not_refused_for_its_start(write, read, monkeypatch):
    monkeypatch.setattr(containers, "SAMPLE_BYTES", 1000)
    times = stamps("2024-01-01", 48 * 60)
    rows = table("time,kW", times, wavy(len(times)))[1:]
    path = write(["time,kW", *(row for slot in reversed(range(48)) for row in rows[slot::48])])
    proposal = propose([path])
    assert (proposal.questions, proposal.preview, proposal.mapping.unit) == ((), None, "kW")
    assert read(path).dataset.n_curves == 60


def test_readings_are_told_from_attributes(write):
    readings = [write(table("time,value", DAY, 1)), write("")]
    attributes = [
        write(["meter,annual kWh,installed", "a,3000,2020-01-15"]),
        write(["date,temp", "2024-01-15,3"]),
        write(table("time,temperature,humidity,band", DAY, 3, 80, "low")),
    ]
    assert split_files(attributes + readings) == (readings, attributes)


def test_a_mapping_survives_json():
    mapping = Mapping(
        time=("a", "b"), meter="", step=30, kinds={"x": "ordered"}, orders={"x": ("s", "m")}
    )
    assert Mapping.from_dict(json.loads(json.dumps(mapping.to_dict()))) == mapping


@pytest.mark.parametrize(
    "data",
    [
        {"unit": "kJ"},
        {"timezone": "Paris"},
        {"timezone": "../x"},
        {"step": 7},
        {"units": "W"},
        {"time": 3},
        [],
    ],
)
def test_bad_mappings(data):
    with pytest.raises(InputError):
        Mapping.from_dict(data)
