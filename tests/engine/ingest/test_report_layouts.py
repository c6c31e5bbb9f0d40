"""Files that are laid out for people: sections, dates above their times, and slots of any name."""

import pytest

from tests.engine.ingest.samples import stamps, table, wavy

DAYS, CLOCKS = ("2024-01-15", "2024-01-16"), stamps("2024-01-15", 24, 60, "%H:%M")
TIMES, LOAD = stamps(DAYS[0], 48, 60), wavy(48)
EXPECTED = dict(zip(TIMES, LOAD, strict=True))
EACH_DAY = {DAYS[0]: LOAD[:24], DAYS[1]: LOAD[24:]}


def day_rows(*keys, after=()):
    return [",".join(map(str, [*keys, day, *kw, *after])) for day, kw in EACH_DAY.items()]


def test_blocks_under_headers_that_name_their_channel(read):
    exports, imports = table("Time,Export (kWh)", TIMES, 9), table("TIME,IMPORT (KWH)", TIMES, LOAD)
    lines = ["Report", *exports, "", "Next part", *imports]
    assert (read(lines).kw, read(lines, channel="export").energy) == (EXPECTED, 9 * 48)


def test_blocks_that_nothing_explains_are_asked(read, asked):
    lines = [*table("Time,kWh", TIMES, 9), "", *table("Time,kWh", TIMES, LOAD)]
    assert asked(lines) == "imports"
    assert read(lines, imports=("block 2",)).kw == EXPECTED


def test_blocks_whose_titles_name_their_meter(read):
    lines = [
        line for n in (71, 72) for line in [f"Meter: {n}", *table("Time,kW", TIMES, n), "Total,99"]
    ]
    assert read(lines).energies == {(str(n), day): 24 * n for n in (71, 72) for day in DAYS}


def test_rows_in_blocks_keep_their_line_numbers(read):
    broken = table("Time,Import kWh", TIMES, [*LOAD[:2], "oops", *LOAD[3:]])
    found = read([*table("Time,Export kWh", TIMES, 9), "", *broken])
    assert [row["line"] for row in found.rejected] == ["54"]


@pytest.mark.parametrize("form", ["own row", "title", "first row"])
def test_a_date_that_stands_once_for_its_times(read, form):
    lines = {"own row": ["Ora,kW"], "title": [], "first row": ["Nap,Ora,kW"]}[form]
    for day, kw in EACH_DAY.items():
        lines += {
            "own row": [f"{day},", *table("", CLOCKS, kw)[1:]],
            "title": [f"Day {day}", *table("Ora,kW", CLOCKS, kw)],
            "first row": table("", [day, *[""] * 23], CLOCKS, kw)[1:],
        }[form]
    assert read(lines).kw == EXPECTED


def test_the_date_of_a_report_is_not_given_to_its_times(asked):
    assert asked(["Created on date 2024-02-01", *table("Ora,kW", CLOCKS, LOAD[:24])]) == "layout"


def test_a_column_for_each_stamp(read):
    rows = [["meter", "unit", *TIMES], ["a", "kW", *LOAD], ["b", "kW", "x", *[1] * 47]]
    found = read([",".join(map(str, row)) for row in rows])
    assert {key[2:]: kw for key, kw in found.kw.items() if key[0] == "a"} == EXPECTED
    assert [(row["line"], row["text"][:6]) for row in found.rejected] == [("3", "b,kW,x")]


@pytest.mark.parametrize("times", [CLOCKS, list(range(1, 25))])
def test_a_column_for_each_date(read, times):
    days = stamps(DAYS[0], 4, 1440, "%Y-%m-%d")
    lines = table(",".join(["Ora", *days]), times, *EACH_DAY.values(), *EACH_DAY.values())
    assert read(lines, unit="kW").kw == dict(zip(stamps(DAYS[0], 96, 60), LOAD * 2, strict=True))


def test_slots_without_a_header(read):
    assert read(day_rows(5001, "X1"), unit="kW").kw == EXPECTED


def test_slots_under_any_headers_are_asked(read, asked):
    lines = [
        ",".join(["nap", *(f"{letter}x" for letter in "abcdefghijklmnopqrstuvwy")]),
        *day_rows(),
    ]
    assert asked(lines, unit="kW") == "layout"
    assert read(lines, unit="kW", layout="days").kw == EXPECTED


def test_slots_as_hhmm_with_a_spare_hour(read):
    header = ",".join(["date", *(f"HR{hour:02}00_QTY" for hour in range(1, 26)), "peak"])
    assert read([header, *day_rows(after=["", 3])], unit="kW").kw == EXPECTED


def test_two_runs_of_slots_in_a_row(read, asked):
    def lines(first, second):
        names = [f"{word} {clock}" for word in (first, second) for clock in CLOCKS]
        return [",".join(["date", *names]), *day_rows(after=[1] * 24)]

    assert read(lines("Import", "Export"), unit="kW", channel="net").energy == sum(LOAD) - 48
    assert asked(lines("Be", "Ki"), unit="kW") == "value"
    assert read(lines("Be", "Ki"), unit="kW", value=("Be 00:00",)).kw == EXPECTED
