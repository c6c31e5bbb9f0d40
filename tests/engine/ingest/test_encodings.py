"""Each text file is decoded in one encoding."""

import pytest

from engine.errors import InputError
from engine.ingest import Mapping
from tests.engine.ingest.samples import stamps, table, wavy


def text(*towns):
    meters = [f"m{n}" for n in range(len(towns)) for _ in range(48)]
    places = [town for town in towns for _ in range(48)]
    times, kwh = stamps("2024-01-15", 48) * len(towns), wavy(48 * len(towns))
    return "\n".join(table("meter,time,kWh,town", meters, times, kwh, places)) + "\n"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("engine.ingest.formats.table.PIECE_BYTES", 500)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_usual_encodings_need_no_option(read, encoding):
    found = read(text("Bern", "Basel", "Chur", "Zürich").encode(encoding))
    assert "Zürich" in found.attributes["town"].levels


def test_a_stray_byte_is_a_question_and_then_spoils_only_its_cell(read, asked):
    content = text("Zürich", "Zürich", "Bern").encode().replace(b"Bern", b"B\xe4rn", 48)
    assert asked(content) == "encoding"
    assert set(read(content, encoding="utf-8").attributes["town"].levels) == {"Zürich", "B�rn"}


@pytest.mark.parametrize(
    ("encoding", "town"), [("shift_jis", "仙台"), ("cp1250", "Łódź"), ("utf-16-le", "Łódź")]
)
def test_other_encodings_are_given_and_leave_utf8_tables_alone(read, encoding, town):
    sites = f"town,coast\n{town},yes\nBern,no\n"
    found = read(text(town, "Bern").encode(encoding), attributes=[sites], encoding=encoding)
    assert found.values["m0", "2024-01-15"].items() >= {"town": town, "coast": "yes"}.items()


def test_an_unknown_encoding_is_asked_for_or_refused(asked):
    assert asked(text("仙台").encode("shift_jis")) == "encoding"
    with pytest.raises(InputError, match="'zip' is not an encoding"):
        Mapping(encoding="zip")
