"""Containers, dialects, layouts and limits."""

import gzip
import io
import zipfile
from datetime import datetime, time

import polars as pl
import pytest
import xlsxwriter

from engine.errors import Cancelled, InputError
from engine.ingest import import_dataset, limits
from tests.engine.ingest.samples import stamps, table, wavy

TIMES, VALUES = stamps("2024-01-15", 4), [0.25, 1234.5, 3, 0.5]
CLEAN = table("meter,time,kW", "Zürich 1", TIMES, VALUES)
TEXT = "\n".join(CLEAN) + "\n"
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")
EXPECTED = dict(zip(TIMES, VALUES, strict=True))
CLOCKS = stamps("2024-01-15", 24, 60, "%H:%M")


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def workbook(sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


SHEET = [["Report"], [], ["meter", "time", "kW"]]
SHEET += [["Zürich 1", datetime.fromisoformat(at), kw] for at, kw in EXPECTED.items()]
DIALECTS = {
    "titles": "Load report\nCreated,2024-02-01\n\n" + TEXT,
    "padded titles": "Load report,,\n,,\n" + TEXT,
    "footer": TEXT + "\nTotal,,1238.25\nEnd of report\n",
    "blank rows": TEXT.replace("\n", "\n\n,,\n"),
    "trailing separators": TEXT.replace("\n", ",,\n"),
    "padded cells": TEXT.replace(",", " , "),
    "padded quotes": '"' + TEXT.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "repeated header": TEXT + TEXT,
    "semicolons": EUROPEAN,
    "thousands": EUROPEAN.replace("1234,5", "1.234,5"),
    "spaced thousands": EUROPEAN.replace("1234,5", "1\u202f234,5"),
    "english thousands": TEXT.replace("1234.5", '"1,234.5"'),
    "row of dashes": TEXT.replace("kW\n", "kW\n-,-,-\n"),
    "decomposed accents": TEXT.replace("ü", "u\u0308", 1),
    "tabs": TEXT.replace(",", "\t"),
    "bom": TEXT.encode("utf-8-sig"),
    "cp1252": TEXT.encode("cp1252"),
    "utf-16": TEXT.encode("utf-16"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "gzip": gzip.compress(TEXT.encode()),
    "zip": zipped({"../../a.csv": TEXT, "readme.txt": "Your data.\n", "__MACOSX/._a": "\0"}),
    "workbook": workbook({"Cover": [["Prepared for", "you"]], "Data": SHEET}),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_dialects_give_the_curves_of_the_clean_file(read, write, name):
    found = read(write(DIALECTS[name], "readings.xls"))
    assert (found.kw, list(found.curves)) == (EXPECTED, [("Zürich 1", "2024-01-15")])


def test_a_column_s_own_unit_may_be_typed_in_its_cells(read):
    typed = ["1.5 kW", "2kw", "3 kW", "4 kWh"]
    found = read(table("time,a kW,b kW", stamps("2024-01-15", 4), typed, 1))
    assert [kw for key, kw in found.kw.items() if key[0] == "a"] == [1.5, 2, 3]
    assert found.counts == {"accepted": 7, "unreadable": 1}


def test_parquet_with_a_zone_and_numbers_for_ids(read, tmp_path):
    times = pl.Series(TIMES).str.to_datetime().dt.replace_time_zone("Asia/Tokyo")
    pl.DataFrame({"id": 541448820045678901, "t": times, "kW": VALUES}).write_parquet(tmp_path / "a")
    found = read(tmp_path / "a")
    assert (found.kw, list(found.curves)) == (EXPECTED, [("541448820045678901", "2024-01-15")])


def test_a_mark_that_could_be_either_is_asked(read, asked):
    lines = ["time;kW", f"{TIMES[0]};1,234", f"{TIMES[1]};987"]
    assert asked(lines) == "decimal"
    assert list(read(lines, decimal="point").kw.values()) == [1234, 987]
    assert list(read(lines, decimal="comma").kw.values()) == [1.234, 987]


def test_a_decimal_comma_that_splits_a_cell_is_not_cut_short(read):
    found = read(table("time,kW", TIMES, [3, 1, "0,25", 2]))
    assert (list(found.kw.values()), found.rejected[0]["line"]) == ([3, 1, 2], "4")


def test_lines_are_counted_across_pieces_and_quoted_breaks(read, monkeypatch):
    monkeypatch.setattr("engine.ingest.formats.table.PIECE_BYTES", 200)
    values, notes = wavy(96), ['"two\nlines"', '5" pipe'] + ["x"] * 94
    values[80] = "oops"
    found = read(["Title", *table("time,kW,note", stamps("2024-01-15", 96), values, notes)])
    assert (len(found.kw), [row["line"] for row in found.rejected]) == (95, ["84"])


@pytest.mark.parametrize(
    "labels",
    [
        CLOCKS,
        [*CLOCKS[1:], "24:00"],
        [*CLOCKS[1:], "00:00"],
        [f"{a}-{b}" for a, b in zip(CLOCKS, [*CLOCKS[1:], "24:00"], strict=True)],
        [f"H{hour}" for hour in range(1, 25)],
        [f"hh_{hour}" for hour in range(24)],
        [f"v_{hour:02}00" for hour in range(24)],
        stamps("2024-01-15", 24, 60, "%I:%M %p"),
    ],
)
def test_a_row_per_day(read, labels):
    row = ",".join(map(str, wavy(24)))
    lines = [
        f"site code,day,{','.join(labels)},Total",
        f"a,2024-01-15,{row},9",
        f"b,2024-01-15,{row},9",
    ]
    found = read(lines, unit="kW")
    assert {key: curve.tolist() for key, curve in found.curves.items()} == {
        ("a", "2024-01-15"): wavy(24),
        ("b", "2024-01-15"): wavy(24),
    }
    assert found.attributes["Total"].left_out


def test_a_workbook_with_times_for_headers(read):
    rows = [["date", *(time(hour) for hour in range(24))], [datetime(2024, 1, 15), *wavy(24)]]
    assert list(read(workbook({"Data": rows}), unit="kW").kw.values()) == wavy(24)


def test_rows_without_a_date_are_curves_each(read):
    row = ",".join(map(str, wavy(24)))
    found = read(
        [f"home,weekday,{','.join(CLOCKS)}", *(f"a,{day},{row}" for day in ("Wed", "Mon", "Tue"))],
        unit="kW",
    )
    assert [curve.tolist() for curve in found.curves.values()] == [wavy(24)] * 3
    assert not found.dataset.schema.has_dates
    weekday = found.attributes["weekday"]
    assert (weekday.kind, weekday.levels) == ("cyclic", ("Mon", "Tue", "Wed"))


@pytest.mark.parametrize(
    "names",
    [
        ("MT_001", "MT_002"),
        ("00123", "123"),
        ("A1", "B2"),
        ("Meter 1", "Meter 2"),
        ("House A", "House B"),
    ],
)
@pytest.mark.parametrize("suffix", ["", " (kW)"])
def test_a_column_per_meter(read, names, suffix):
    header = ",".join(["time", *(name + suffix for name in names), "temperature"])
    found = read(table(header, TIMES, VALUES, [2, 1, "", 2], 5), unit="kW")
    assert {meter: energy for (meter, _), energy in found.energies.items()} == {
        names[0]: 619.125,
        names[1]: 2.5,
    }
    assert "temperature" in found.attributes


@pytest.mark.parametrize(
    "header", ["Zählpunkt;Zeitstempel;Verbrauch (kWh)", "PDL;Horodate;Consommation kWh"]
)
def test_headers_in_other_languages(read, header):
    rows = [f"{meter};{at};{kwh}" for at, kwh in zip(TIMES, "2131", strict=True) for meter in "xy"]
    assert read([header, *rows]).energies == {("x", "2024-01-15"): 7, ("y", "2024-01-15"): 7}


def test_other_dates_beside_the_stamp(read):
    day = stamps("2024-01-15", 48)
    lines = table("Start date,End date,Revised,Stamp,kW", day[0], day[-1], day[7], day, wavy(48))
    assert read(lines).kw == dict(zip(day, wavy(48), strict=True))


def test_long_numbers_are_ids_and_not_readings(read):
    assert read(table("time,product,x", TIMES, 8716867000030, VALUES), unit="kW").kw == EXPECTED


def test_the_id_that_tells_rows_apart_is_the_meter(read):
    found = read(table("building,meter,time,kW", [1] * 4 + [2] * 4, 0, TIMES * 2, VALUES * 2))
    assert [meter for meter, _ in found.curves] == ["1", "2"]


def test_meters_named_like_the_weather(read):
    lines = table("time,a_shop_Oak,b_shop_Elm,c_shop_Wind,wind_speed_avg", TIMES, VALUES, 1, 1, 1)
    assert [meter for meter, _ in read(lines, unit="kW").curves] == [
        "a_shop_Oak",
        "b_shop_Elm",
        "c_shop_Wind",
    ]


@pytest.mark.parametrize("header", ["ND,DEMAND", "Bezug kWh,Lieferung kWh"])
def test_series_that_nothing_explains_are_asked(asked, header):
    assert asked(table(f"time,{header}", stamps("2024-01-15", 12), wavy(12), wavy(12))) == "value"


def test_many_files_keep_their_own_metadata(read):
    rows = "\n".join(table("time,value", TIMES, VALUES))
    members = {
        f"{n:02}.csv": f"Meter: {n}\nUnit: {'W' if n == 11 else 'kW'}\n{rows}" for n in range(12)
    }
    energies = read(zipped(members)).energies
    assert (energies["10", "2024-01-15"], energies["11", "2024-01-15"]) == pytest.approx(
        (619.125, 0.619125)
    )


def test_a_file_without_a_header(read):
    assert read(table("", TIMES, VALUES)[1:], unit="kW").kw == EXPECTED


def test_two_loads_beside_a_meter_are_asked(read, asked):
    lines = table("meter,time,main kWh,heating kWh", "a", TIMES, [2, 1, 2, 1], 1)
    assert asked(lines) == "value"
    found = read(lines, value=("main kWh",))
    assert (found.energy, found.attributes["heating kWh"].left_out) == (6, "It restates the load.")


def test_files_that_clash_are_asked_whether_each_is_a_meter(read, asked):
    files = [table("time,kW", stamps("2024-01-15", 48), kw) for kw in (1, 2)]
    assert asked(*files) == "meter_per_file"
    assert sorted(read(*files, meter_per_file=True).energies.values()) == [24, 48]
    named = [[f"Meter number:,{n}", *lines] for n, lines in enumerate(files)]
    assert read(*named).energies == {("0", "2024-01-15"): 24, ("1", "2024-01-15"): 48}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "bad.csv is empty"),
        ("time,kW\n", "bad.csv has a header but no rows"),
        ("a,b\n1,2\n", "bad.csv has no column of dates and times"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "bad.csv is not"),
        (b"PAR1 cut short", "bad.csv is damaged"),
        (gzip.compress(TEXT.encode())[:-9], "bad.csv is damaged"),
        (zipped({"a": zipped({"b": zipped({"c": zipped({"d": TEXT})})})}), "over 3 archives"),
        ("x," * 20_001 + "\n", "The limit is 20,000"),
        ("x" * 2**21, "has a line of over"),
    ],
    ids=range(9),
)
def test_bad_files_are_named_and_leave_nothing(read, write, tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(write(content, "bad.csv"))
    assert [path.name for path in tmp_path.iterdir()] == ["bad.csv"]


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"a.csv": data})])
def test_unpacked_size_is_limited(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "RATIO_FREE_BYTES", 0)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read(pack(b"0" * 2**22))


def test_a_sheet_with_a_far_corner_is_refused(read):
    rows = [["time"], *[[]] * 99_999, [*[None] * 9_999, 1]]
    with pytest.raises(InputError, match="limit for workbooks"):
        read(workbook({"Data": rows}))


def test_points_are_limited(asked):
    assert asked(table("time,kW", stamps("2024-01-15", 9, 1), wavy(9)), period="week") == "step"


def test_cancelling_leaves_nothing(write, tmp_path):
    def cancel(stage, done):
        if done >= 0.7:
            raise Cancelled

    with pytest.raises(Cancelled):
        import_dataset([write(TEXT, "a.csv")], tmp_path / "out", progress=cancel)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize(
    "form", ["{epoch},{watts}", "{epoch} {watts}", "{stamp} {watts}", "{epoch:>12} {watts:>6}"]
)
def test_a_log_without_a_header_keeps_its_first_row(read, form):
    times = stamps("2024-01-15", 48)
    lines = [
        form.format(epoch=1705276800 + 1800 * at, stamp=times[at], watts=int(1000 * kw))
        for at, kw in enumerate(wavy(48))
    ]
    found = read(lines, unit="W", timezone="Europe/London")
    assert found.kw == dict(zip(times, wavy(48), strict=True))


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
@pytest.mark.parametrize("was_swapped", [True, False])
@pytest.mark.parametrize(("first", "days"), [("2024-03-05", 14), ("2024-01-01", 366)])
def test_dates_that_a_spreadsheet_has_swapped_are_put_back(read, form, was_swapped, first, days):
    times = stamps(first, 24 * days, 60)
    kw = [100 + at // 24 + at % 3 * 16 for at in range(len(times))]

    def cell(at):
        if at.day > 12:
            return at.strftime(form)
        return at.replace(month=at.day, day=at.month) if was_swapped else at

    rows = zip(map(cell, map(datetime.fromisoformat, times)), kw, strict=True)
    found = read(workbook({"Data": [["time", "kW"], *rows]}))
    assert found.kw == dict(zip(times, kw, strict=True))


@pytest.mark.parametrize("top", [["date time kW"], ["My home", "", "date time kW"]])
def test_columns_parted_by_spaces_may_have_a_title_and_gaps(read, top):
    times, kw = stamps("2024-01-15", 48), wavy(48)
    rows = [f"{time} {value}" for time, value in zip(times, ["NA", *kw[1:]], strict=True)]
    assert read([*top, *rows]).kw == dict(zip(times[1:], kw[1:], strict=True))


@pytest.mark.parametrize(("usual", "other"), [",.", ".,"])
def test_rows_with_the_other_decimal_mark_have_no_thousands(read, usual, other):
    times, kw = stamps("2024-01-15", 144), [(at % 24 * 4 + 1) / 40 for at in range(144)]
    cells = [str(each).replace(".", usual if at < 120 else other) for at, each in enumerate(kw)]
    found = read(
        ["time;kW", *map(";".join, zip(times, cells, strict=True))],
        decimal="comma" if usual == "," else "point",
    )
    assert found.kw == dict(zip(times, kw, strict=True))
