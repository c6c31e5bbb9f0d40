"""Attributes from the readings' own columns, from tables and from the calendar."""

import polars as pl
import pytest

from engine.apply.assign import Assignment
from engine.errors import InputError
from engine.ingest import Mapping, limits
from engine.tree import ThresholdSplit
from tests.engine.ingest.samples import stamps, table, wavy
from tests.engine.trees_by_hand import tree_of

HOURS = stamps("2024-12-24", 48, 60)
READINGS = table("meter,time,kW", ["007"] * 48 + ["7"] * 48 + ["c"] * 48, HOURS * 3, wavy(144))
HOMES = ["id,site,heating,area", "007,North,Gas,80", "7,South,gas ,NA", "c,North,GAS,120"]
FIRST = ("007", "2024-12-24")


def column(found, name):
    return [values[name] for values in found.values.values()]


def test_table_by_meter(read):
    found = read(READINGS, attributes=[HOMES])
    assert column(found, "area") == [80, 80, None, None, 120, 120]
    area, heating = found.attributes["area"], found.attributes["heating"]
    assert (area.kind, area.varies_by, area.has_missing) == ("numeric", "meter", True)
    assert (heating.levels, column(found, "heating")) == (("Gas",), ["Gas"] * 6)
    assert "In 'heating', 'Gas', 'gas', 'GAS' are one level: 'Gas'." in found.summary["notes"]


def test_table_by_date_and_site_in_any_order(read):
    weather = ["site;date;temp", "north;24.12.2024;1,5", "North;25.12.2024;2", "South;24.12.2024;9"]
    found = read(READINGS, attributes=[weather, HOMES])
    assert column(found, "temp") == [1.5, 2, 9, None, 1.5, 2]
    assert found.attributes["temp"].varies_by == "row"
    assert found.summary["joins"][1] == {
        "file": "file1.csv",
        "on": ["date", "site"],
        "unmatched_curves": 1,
        "examples": ["South, 2024-12-25"],
    }


@pytest.mark.parametrize("in_table", [False, True])
@pytest.mark.parametrize("ending", [False, True])
def test_sub_daily_numbers_and_text(read, in_table, ending):
    temperature, band = list(range(48)), (["Low"] * 18 + ["High"] * 6) * 2
    times, header = stamps(f"2024-12-24 0{int(ending)}:00", 48, 60), "end" if ending else "time"
    if in_table:
        found = read(READINGS, attributes=[table(f"{header},temp,band", times, temperature, band)])
    else:
        found = read(
            table(f"meter,{header},kW,temp,band", "007", times, wavy(48), temperature, band)
        )
    expected = {"temp (mean)": 11.5, "temp (min)": 0, "temp (max)": 23}
    assert (
        found.values[FIRST].items()
        >= (expected | {"band (hours High)": 6, "band (hours Low)": 18}).items()
    )
    assert found.attributes["temp (mean)"].varies_by == "date"


@pytest.mark.parametrize("code", [-99.9, -9999, 999.9])
def test_a_code_for_missing_weather_does_not_spoil_the_day(read, code):
    found = read(READINGS, attributes=[table("time,temp", HOURS, [code, *[5] * 47])])
    assert [found.values[FIRST][f"temp ({part})"] for part in ("mean", "min", "max")] == [5, 5, 5]


def test_a_code_in_daily_weather_is_no_temperature_but_may_be_a_longitude(read):
    weather = ["date,TAVG,longitude", "2024-12-24,-99.9,-99.9", "2024-12-25,-3,-99.9"]
    found = read(READINGS, attributes=[weather])
    assert column(found, "TAVG") == [None, -3] * 3
    assert column(found, "longitude") == pytest.approx([-99.9] * 6)


@pytest.mark.parametrize(
    "cells",
    [
        ("80 m2", "1200.5m²", "120 M2"),
        ("80 sq. ft", "1 200,5 sq ft", "120"),
        ("£80", "£1,200.50", "£ 120"),
        ("80 %", "1200,5 %", "120 %"),
    ],
)
def test_a_unit_in_the_cells_leaves_them_numbers(read, cells):
    homes = [
        "id;size",
        *(f"{id};{cell}" for id, cell in zip(("007", "7", "c"), cells, strict=True)),
    ]
    assert column(read(READINGS, attributes=[homes]), "size")[::2] == [80, 1200.5, 120]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (("80 m2", "900 sq ft", "120 m2"), [80, None, 120]),
        (("80", "900 sq ft", "120"), [80, None, 120]),
        (("1W", "2W", "3W"), ["1W", "2W", "3W"]),
        (("3 kVA", "6 kVA", "9+ kVA"), ["3 kVA", "6 kVA", "9+ kVA"]),
        (("80", "-999", "120"), [80, None, 120]),
        (("80 m2", "-999 m2", "120 m2"), [80, None, 120]),
        (("-80 %", "-99", "120 %"), [-80, -99, 120]),
        (("-80", "-99", "120"), [-80, -99, 120]),
    ],
)
def test_other_units_and_codes_are_not_taken_for_numbers(read, cells, values):
    homes = table("id,size", ["007", "7", "c"], list(cells))
    assert column(read(READINGS, attributes=[homes]), "size")[::2] == values


def test_a_row_of_totals_does_not_hide_a_code(read):
    homes = ["id,rooms", "007,2", "7,-999", "c,3", "Total,-994"]
    assert column(read(READINGS, attributes=[homes]), "rooms")[::2] == [2, None, 3]


def test_a_point_that_may_group_thousands_follows_its_file_or_is_asked_about(read, asked):
    homes = ["id;budget", "007;850", "7;3.500", "c;12.000"]
    assert asked(READINGS, attributes=[homes]) == "decimal"
    for mark, budgets in (("comma", [850, 3500, 12000]), ("point", [850, 3.5, 12])):
        assert column(read(READINGS, attributes=[homes], decimal=mark), "budget")[::2] == budgets
    proven = [f"{line};{more}" for line, more in zip(homes, ("area", "80,5", 90, 7), strict=True)]
    assert column(read(READINGS, attributes=[proven]), "budget")[::2] == [850, 3500, 12000]
    beside = [
        "meter;time;kW;budget",
        *(f"a;{time};0,{n % 7};3.500" for n, time in enumerate(HOURS)),
    ]
    assert column(read(beside), "budget") == [3500] * 2


def test_a_table_is_joined_on_numbers_with_a_unit(read):
    homes = ["id,subscribed", "007,6 kVA", "7,9 kVA", "c,6 kVA"]
    found = read(READINGS, attributes=[homes, ["subscribed,plan", "6 kVA,small", "9 kVA,large"]])
    assert column(found, "plan")[::2] == ["small", "large", "small"]


def test_a_tree_reads_the_table_that_it_was_grown_on_as_the_import_did(read, write):
    homes = write(["id,size,rooms", "007,80 m2,2", "7,90 m2,-999", "c,120 m2,2"])
    attributes = read(READINGS, attributes=[homes]).attributes
    splits = [ThresholdSplit("size", 85, 0), ThresholdSplit("rooms", 3, 1)]
    tree = tree_of(splits, (attributes["size"], attributes["rooms"]))
    assert pl.concat(Assignment(tree, homes, Mapping()).frames())["segment"].to_list() == [1, 4, 3]
    with pytest.raises(InputError, match="'900 sq ft' in 'size' is not a number"):
        list(Assignment(tree, write(["id,size,rooms", "d,900 sq ft,2"]), Mapping()).frames())


def test_a_row_of_units_does_not_replace_the_weathers_header(read):
    weather = ["date,temp,cloud", ",°C,%", "2024-12-24,2,50", "2024-12-25,3,60"]
    found = read(READINGS, attributes=[weather])
    assert found.values[FIRST].items() >= {"temp °C": 2, "cloud %": 50}.items()


def test_a_daily_column_stays_one_attribute_with_ending_stamps(read):
    times = stamps("2024-12-24 01:00", 48, 60)
    found = read(table("time,kW,school", times, wavy(48), ["TRUE"] * 24 + ["FALSE"] * 24))
    assert column(found, "school") == ["yes", "no"]


def test_daily_table_on_weekly_curves(read):
    found = read(
        READINGS, attributes=[["date,temp", "2024-12-24,2", "2024-12-25,4"]], period="week"
    )
    assert column(found, "temp (mean)") == [3, 3, 3]


def test_numbers_with_slips_bands_and_codes(read):
    homes = [
        "meter,level,area,rooms,zip",
        "007,−1.5,80,1,0123",
        "7,#DIV/0!,big,2,4567",
        "c,3,60,3+,89",
    ]
    found = read(READINGS, attributes=[homes])
    assert (column(found, "level")[::2], column(found, "area")[::2]) == (
        [-1.5, None, 3],
        [80, None, 60],
    )
    assert "In 'area', text among the numbers is taken as missing: 'big'." in found.summary["notes"]
    assert (found.attributes["rooms"].levels, column(found, "zip")[0]) == (("1", "2", "3+"), "0123")


def test_calendar(read):
    north, south = read(READINGS, holidays="GB"), read(READINGS, timezone="Pacific/Auckland")
    assert north.values["c", "2024-12-25"] == {
        "weekday": "Wed",
        "month": "Dec",
        "season": "Winter",
        "holiday": "yes",
    }
    assert north.values[FIRST]["holiday"] == "no"
    assert south.values[FIRST] == {"weekday": "Tue", "month": "Dec", "season": "Summer"}
    with pytest.raises(InputError, match="No public holidays are known for 'XX'"):
        read(READINGS, holidays="XX")


@pytest.mark.parametrize(
    ("january", "july", "options", "season"),
    [
        ("+11:00", "+10:00", {}, "Summer"),
        ("+10:00", "+10:00", {}, "Summer"),
        ("-03:00", "-04:00", {}, "Summer"),
        ("-04:00", "-03:00", {}, "Winter"),
        ("+00:00", "+01:00", {}, "Winter"),
        ("+09:00", "+09:00", {}, "Dec–Feb"),
        ("+02:00", "+02:00", {}, "Dec–Feb"),
        ("", "", {}, "Dec–Feb"),
        ("", "", {"timezone": "UTC"}, "Dec–Feb"),
        ("", "", {"timezone": "CET"}, "Winter"),
        ("", "", {"timezone": "Africa/Johannesburg"}, "Summer"),
        ("+10:00", "+10:00", {"timezone": "Asia/Vladivostok"}, "Winter"),
        ("", "", {"holidays": "AU"}, "Summer"),
    ],
)
def test_the_hemisphere_is_found_and_remembered(read, january, july, options, season):
    rows = [
        f"a,2024-{month}-15T{hour:02}:00{offset},{hour % 3}"
        for month, offset in (("01", january), ("07", july))
        for hour in range(24)
    ]
    found = read(["meter,time,kWh", *rows], **options)
    assert found.values["a", "2024-01-15"]["season"] == season
    assert found.dataset.schema.southern == {"Summer": True, "Winter": False}.get(season)


def test_what_trees_leave_out(read):
    homes = table(
        "meter,name,annual_kwh,bill,contracted kW,installed",
        ["007", "7", "c"],
        list("xyz"),
        1,
        2,
        6,
        "2019-05-17",
    )
    found = read(READINGS, attributes=[homes])
    assert {name for name, a in found.attributes.items() if a.left_out} == {
        "name",
        "annual_kwh",
        "bill",
    }


def test_kinds_orders_and_weights(read):
    homes = ["meter,size,floors,w", "007,small,10,2", "7,large,2,1", "c,medium,2,0.5"]
    order = ("small", "medium", "large")
    found = read(
        READINGS,
        attributes=[homes],
        kinds={"floors": "category"},
        orders={"size": order},
        weight="w",
    )
    size, floors = found.attributes["size"], found.attributes["floors"]
    assert (size.kind, size.levels, floors.kind, floors.levels) == (
        "ordered",
        order,
        "category",
        ("2", "10"),
    )
    assert found.dataset.shards[0].load().weights.tolist() == [2, 2, 1, 1, 0.5, 0.5]
    assert "w" not in found.attributes
    with pytest.raises(InputError, match="weight 'w' of meter 'c' is missing"):
        read(READINGS, attributes=[homes[:-1]], weight="w")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*HOMES, "7,South,Oil,50"], "lines 3 and 5: two different rows have the same 'id'"),
        (["site,date,temp", "N,2024-12-24,1", "S,2024-12-24,2"], "would multiply curves"),
        (["code,area", "x,1"], "cannot be joined"),
        (["date,temp", "2020-01-15,1"], "matches no curve"),
    ],
)
def test_joins_that_are_refused(read, lines, message):
    with pytest.raises(InputError, match=message):
        read(READINGS, attributes=[lines])


def test_a_row_repeated_exactly_does_not_multiply(read):
    assert read(READINGS, attributes=[[*HOMES, HOMES[1]]]).dataset.n_curves == 6


def test_levels_are_limited(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEVELS", 1)
    found = read(READINGS, attributes=[HOMES])
    assert "site" not in found.attributes
    assert "Not kept: 'site' has over 1 levels, the limit." in found.summary["notes"]
    with pytest.raises(InputError, match="over 1 levels"):
        read(READINGS, attributes=[HOMES], kinds={"site": "category"})


def test_a_stray_nul_makes_no_level(read):
    found = read(table("time,kW,heating", HOURS, wavy(48), ["gas\0"] + ["gas"] * 47))
    assert found.attributes["heating"].levels == ("gas",)
