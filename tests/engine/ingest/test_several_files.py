"""What only several files together raise: members, choices for some of them, and copies."""

import json
import zipfile

import pytest

from engine.errors import InputError
from engine.ingest import FileScope, Mapping, OpenQuestion, bind_choices
from tests.engine.ingest.samples import stamps, table, wall_stamps, wavy

JANUARY, FEBRUARY = stamps("2024-01-15", 48, 60), stamps("2024-02-15", 48, 60)
HOMES = ["meter,heating", "A,gas"]
WEATHER = table("time,tt,ff,rr", JANUARY, [*range(48)], wavy(48), 0)


def month(times=JANUARY, value=1, header="meter,time,kWh"):
    return table(header, "A", times, value)


def column(found, name):
    return [values[name] for values in found.values.values()]


def options(mapping):
    return vars(Mapping.from_dict(json.loads(json.dumps(mapping))))


@pytest.fixture
def pack(tmp_path, write):
    def pack(members, kind="zip", name="all"):
        if kind == "folder":
            for member, lines in members.items():
                (tmp_path / name / member).parent.mkdir(parents=True, exist_ok=True)
                write(lines, f"{name}/{member}")
            return tmp_path / name
        if kind == "xlsx":
            import xlsxwriter

            with xlsxwriter.Workbook(tmp_path / f"{name}.xlsx") as workbook:
                for member, lines in members.items():
                    sheet = workbook.add_worksheet(member.removesuffix(".csv"))
                    for row, line in enumerate(lines):
                        sheet.write_row(row, 0, line.split(","))
        else:
            with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
                for member, lines in members.items():
                    archive.writestr(member, "\n".join(lines))
        return tmp_path / f"{name}.{kind}"

    return pack


@pytest.fixture
def question(read):
    def question(*files, **given):
        with pytest.raises(OpenQuestion) as raised:
            read(*files, **given)
        return raised.value.question

    return question


@pytest.mark.parametrize("kind", ["zip", "folder", "xlsx"])
@pytest.mark.parametrize("given", [{}, {"meter": "meter", "time": ("time",), "value": ("kWh",)}])
def test_members_describe_meters_and_days_as_files_do(read, pack, kind, given):
    members = {
        "cover.csv": ["Report,Load study", "Author,Planning"],
        "days.csv": ["date,temp", "2024-01-15,3", "2024-01-16,5"],
        "homes.csv": HOMES,
        "readings.csv": month(),
    }
    found = read(pack(members, kind), **given)
    assert (column(found, "heating"), column(found, "temp")) == (["gas"] * 2, [3, 5])
    assert sum("Passed over" in note and "cover" in note for note in found.summary["notes"]) == 1


@pytest.mark.parametrize(
    "lines",
    [
        ["Notes", "These are readings", "of one home", "for a study", "by us, you, and them"],
        ["file,exported,rows", "a.csv,2024-05-21,48", "b.csv,2024-05-21,0"],
        ["code,meaning", "E,Estimated", "A,Actual"],
    ],
)
def test_notes_manifests_and_legends_are_passed_over(read, pack, lines):
    found = read(pack({"a.csv": table("meter,time,kWh", "M1", JANUARY, 1), "more.txt": lines}))
    assert (found.energy, found.summary["joins"]) == (48, [])
    assert any(note.startswith("Passed over: all.zip/more.txt") for note in found.summary["notes"])


def test_a_member_that_cannot_be_joined_stops_the_import_until_it_is_passed_over(read, pack):
    archive = pack({"a.csv": month(), "homes.csv": [*HOMES, "A,oil"]})
    with pytest.raises(InputError, match=r"all.zip/homes.csv, lines 2 and 3.* set holds"):
        read(archive)
    own = {"scope": {"files": ["all.zip/homes.csv"]}, "options": {"holds": "nothing"}}
    assert "heating" not in read(archive, **options({"by_file": [own]})).attributes


@pytest.mark.parametrize(
    ("members", "meters"),
    [
        (["x/north.csv", "x/south.csv"], {"north", "south"}),
        (["x/north/load.csv", "x/south/load.csv"], {"north", "south"}),
    ],
)
@pytest.mark.parametrize("kind", ["zip", "folder"])
def test_a_member_names_its_meter_as_a_file_does(read, pack, members, meters, kind):
    files = {name: table("time,kWh", JANUARY, at + 1) for at, name in enumerate(members)}
    assert {meter for meter, _ in read(pack(files, kind), meter_per_file=True).curves} == meters


def test_series_unlike_the_readings_are_asked_about(read, question):
    asked = question(month(), WEATHER, unit="kWh")
    assert (asked.field, "file2.csv" in asked.text) == ("holds", True)
    found = read(month(), WEATHER, **vars(Mapping().answered(asked, "attributes")))
    assert (found.dataset.n_meters, column(found, "tt (mean)")) == (1, [11.5, 35.5])


def test_weather_that_says_so_needs_no_question(read):
    found = read(table("time,temperature,humidity", JANUARY, [*range(48)], 80), month())
    assert (found.energy, column(found, "temperature (max)")) == (48, [23, 47])


def test_a_corrected_unit_stays_with_the_files_that_it_corrected(read, question):
    saved = options(read(month(value=1000), unit="Wh").dataset.origin["mapping"])
    unnamed = month(FEBRUARY, 2, "meter,time,value")
    assert question(month(value=1000), unnamed, **saved).field == "unit"
    assert read(month(value=1000), unnamed, **saved | {"unit": "kWh"}).energy == 48 + 96
    assert read(month(FEBRUARY, 1000), **saved).energy == 48
    assert read(month(FEBRUARY, 1000), **saved | {"unit": "kWh"}).energy == 48_000


def test_a_unit_that_filled_a_gap_corrects_no_later_header(read):
    first = read(month(value=1000, header="meter,time,value"), unit="W")
    assert read(month(FEBRUARY), **options(first.dataset.origin["mapping"])).energy == 48


def test_a_unit_corrects_a_column_of_units(read):
    lines = table("meter,time,value,unit", "A", JANUARY, 1000, "kWh")
    assert (read(lines).energy, read(lines, unit="Wh").energy) == (48_000, 48)


def test_columns_are_chosen_for_one_header(read):
    first = table("a,time,kWh,b", "A", JANUARY, 1, "x")
    second = table("c,time,kWh", "B", FEBRUARY, 1)
    mapping = Mapping()
    for name, meter in (("file1.csv", "a"), ("file2.csv", "c")):
        mapping = mapping.with_choices(FileScope(files=(name,)), Mapping(meter=meter))
    assert {meter for meter, _ in read(first, second, **vars(mapping)).curves} == {"A", "B"}


@pytest.mark.parametrize(("answer", "kwh"), [("last", 48), ("first", 50), ("both", 49)])
def test_a_corrected_copy_is_asked_about(read, write, question, answer, kwh):
    files = [write(month(value=[3] + [1] * 47), "jan.csv"), write(month(), "fixed.csv")]
    asked = question(*files)
    assert asked.options[0] == ("last", "fixed.csv replaces jan.csv")
    answered = vars(Mapping().answered(asked, answer))
    assert read(*files, **answered).energy == kwh
    assert question(*files, month(value=5), **answered).field == "copies"


def test_a_copy_in_another_unit_or_with_one_shared_slip_is_no_question(read):
    assert read(month(), month(value=1000, header="meter,time,Wh")).energy == 48
    assert read(month(JANUARY[:25]), month(JANUARY[24:], 3)).counts["conflicting"] == 1


def test_a_corrected_copy_replaces_both_passes_of_the_repeated_hour(read):
    times = sorted([*stamps("2024-10-27", 24, 60), "2024-10-27 01:00"])
    wrong, right = month(times, [*range(100, 125)]), month(times, [*range(25)])
    found = read(wrong, right, timezone="Europe/London", copies="last", cumulative=False)
    assert found.energy == sum(range(25))


def test_copies_of_a_register_are_still_a_register(read):
    wrong, right = ([start + n + n % 3 / 4 for n in range(48)] for start in (9000, 5000))
    assert read(month(value=wrong), month(value=right), copies="last").energy == 47.5


def test_two_exports_with_the_same_repeated_hour_ask_only_for_the_zone(read, question):
    lines = month(sorted([*stamps("2024-10-27", 24, 60), "2024-10-27 01:00"]), wavy(25))
    assert question(lines, lines).field == "timezone"
    assert read(lines, lines, timezone="Europe/London").energy == sum(wavy(25))


def test_files_of_one_name_are_told_apart(pack, question):
    old, new = (pack({"jan.csv": month(value=n)}, "folder", f"v{n}") / "jan.csv" for n in (1, 2))
    assert question(old, new).options[0][1] == "jan.csv (2) replaces jan.csv"


def test_a_corrected_attribute_table_is_asked_about(read, write, question):
    tables = [
        write(["meter,area,heating", "A,80,gas"], "homes.csv"),
        write(["meter,area,heating", "B,1,oil", "A,80.0,oil"], "fixed.csv"),
    ]
    asked = question(month(), attributes=tables)
    assert "'heating' is 'gas' in homes.csv, line 2, but 'oil' in fixed.csv, line 3" in asked.text
    last, first, both = (
        read(month(), attributes=tables, **vars(Mapping().answered(asked, answer)))
        for answer in asked.choices
    )
    assert (column(last, "heating")[0], column(first, "heating")[0]) == ("oil", "gas")
    assert "heating (fixed.csv)" not in last.attributes
    assert (column(both, "heating")[0], column(both, "heating (fixed.csv)")[0]) == ("gas", "oil")


def test_next_months_weather_may_have_other_columns_and_dates(read):
    weather = [
        ["date,temp", "2024-01-15,1", "2024-01-16,2"],
        ["Day;Temp;wind", "16.01.2024;2;9", "15.02.2024;3;7", "16.02.2024;4;8"],
    ]
    found = read(month(), month(FEBRUARY), attributes=weather)
    assert (column(found, "temp"), column(found, "wind")) == ([1, 2, 3, 4], [None, 9, 7, 8])
    assert len(found.summary["joins"]) == 1


@pytest.mark.parametrize(
    ("hour", "fitting", "other"),
    [("01", "Europe/London", "Europe/Paris"), ("02", "Europe/Paris", "Europe/London")],
)
def test_a_zone_must_fit_the_repeated_hour(read, question, hour, fitting, other):
    lines = month(sorted([*stamps("2024-10-27", 24, 60), f"2024-10-27 {hour}:00"]))
    zones = question(lines).choices
    assert (fitting in zones, other in zones, "Asia/Singapore" in zones) == (True, False, False)
    for zone in (other, "Asia/Singapore"):
        again = question(lines, timezone=zone)
        assert (again.field, f"does not fit {zone}" in again.text) == ("timezone", True)
    assert read(lines, timezone=fitting).energy == 25
    assert read(lines, source_timezone="Asia/Singapore").energy == 24


def test_the_skipped_hour_narrows_the_zones_that_fit(question):
    # Mexico put its clocks back at the same hour that year, but forward a week later.
    times = wall_stamps("2015-03-28", 24 * 215, "Europe/London")
    zones = question(month(times, wavy(len(times)))).choices
    assert "Europe/London" in zones
    assert not [zone for zone in zones if zone.startswith("America/")]


def test_the_stamps_zone_stays_with_the_files_that_it_was_chosen_for(read, write):
    in_gmt = write(month(stamps("2024-07-01", 2, 60), [1, 2]))
    local = month(stamps("2024-07-02", 2, 60), [3, 4], "meter,date,kWh")
    bound = bind_choices([in_gmt], [], Mapping(timezone="Europe/London", source_timezone="UTC"))
    expected = {"01 01:00": 1, "01 02:00": 2, "02 00:00": 3, "02 01:00": 4}
    assert read(in_gmt, local, **vars(bound)).kw == {
        f"2024-07-{at}": kw for at, kw in expected.items()
    }


def test_a_zone_must_fit_a_long_day(question):
    lines = table("date,period,kWh", "2024-10-27", [*range(1, 51)], wavy(50))
    assert "Europe/London" in question(lines, timezone="Asia/Singapore").choices
