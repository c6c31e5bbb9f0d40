"""Every column has a role. Words propose it, the data must agree, and else it is asked."""

from itertools import accumulate

import pytest

from engine.errors import InputError
from engine.ingest import Mapping, OpenQuestion, import_dataset, propose
from engine.ingest.formats import table as tables
from tests.engine.ingest.samples import stamps, table, wavy

DAY = stamps("2024-01-15", 24, 60)
LOAD, KWH = wavy(24), sum(wavy(24))
BY_DAY = [kwh * (7 <= hour < 22) for hour, kwh in enumerate(LOAD)]
BY_NIGHT = [kwh - day for kwh, day in zip(LOAD, BY_DAY, strict=True)]
VOLTS = [229 + n * 5 % 13 / 4 for n in range(24)]


def other(shift):
    """A series that is no copy, sum or multiple of another."""
    return [round(1 + (n * n * shift + shift) % 17 / 7, 2) for n in range(24)]


def meters(found):
    return sorted({meter for meter, _ in found.curves})


def labelled(header, series):
    """Rows of time, label and reading, one label after the other."""
    labels = [label for label in series for _ in DAY]
    values = [value for own in series.values() for value in own]
    return table(header, DAY * len(series), labels, values)


@pytest.mark.parametrize(
    "header",
    [
        "time,Zuzu,Kelo",
        "time,Zuzu kWh,Kelo kWh",
        "time,Zuzu,Temperature",
        "time,L1 kW,U1 kW",
        "c0,c1,c2",
        "time,Kanal 1,Kanal 2",
        "time,1.7.0,32.7.0",
        "time,kWh,kWh",
        "time,Vaihe 1,Vaihe 2",
        "time,X1,X2",
        "time,High kW,Low kW",
    ],
)
def test_columns_that_do_not_look_like_ids_are_not_made_meters(asked, header):
    assert asked(table(header, DAY, LOAD, VOLTS), unit="kW") == "value"


def test_many_series_of_unstated_units_are_asked(read, asked):
    names = ["Talep", "Komur", "Gaz", "Ruzgar", "Baraj", "Ithalat"]
    lines = table(",".join(["time", *names]), DAY, LOAD, *map(other, range(1, 6)))
    assert asked(lines, unit="MW") == "value"
    assert read(lines, unit="MW", value=("Talep",)).energy == 1000 * KWH
    assert meters(read(lines, unit="MW", layout="meters")) == sorted(names)


def test_a_column_among_others_of_its_unit_is_not_dropped_for_a_word(read):
    names = ["Coal", "Gas", "Solar", "Wind", "Water"]
    header = ",".join(["time", *(f"{name} [MW]" for name in names)])
    assert meters(read(table(header, DAY, *map(other, range(1, 6))))) == sorted(names)


@pytest.mark.parametrize("unmetered", [0, 3])
def test_a_main_meter_beside_its_circuits_is_asked(asked, unmetered):
    circuits = [other(shift) for shift in range(1, 5)]
    main = [round(sum(parts) + unmetered, 2) for parts in zip(*circuits, strict=True)]
    assert (
        asked(table("time,Ev kW,Firin kW,Isik kW,Klima kW,Priz kW", DAY, main, *circuits))
        == "value"
    )


@pytest.mark.parametrize(
    "names",
    [
        ("M1", "M2", "M3"),
        ("MT_1801", "MT_2801", "MT_3801"),
        ("House (A)", "House (B)", "House (C)"),
    ],
)
def test_an_id_that_reads_as_a_unit_or_a_code_is_still_a_meter(read, names):
    lines = table(",".join(["time", *names]), DAY, *map(other, (1, 2, 3)))
    assert meters(read(lines, unit="kW")) == list(names)


def test_the_total_of_numbered_meters_is_no_meter(read):
    total = [a + b for a, b in zip(LOAD, other(1), strict=True)]
    lines = table("time,M01,M02,Osszes", DAY, LOAD, other(1), total)
    for layout in (None, "meters"):
        assert meters(read(lines, unit="kW", layout=layout)) == ["M01", "M02"]


def test_a_forecast_is_only_set_aside_if_it_follows_the_load(read, asked):
    header, near = "time,Load MW,Forecast MW", [1.1 * kw for kw in LOAD]
    assert read(table(header, DAY, LOAD, near)).energy == 1000 * KWH
    assert asked(table(header, DAY, LOAD, VOLTS)) == "value"


def test_a_balance_and_the_power_of_the_same_energy_are_not_added(read):
    net = [round(a - b, 2) for a, b in zip(LOAD, other(1), strict=True)]
    header = "time,Profil +A [kWh],Profil -A [kWh],Szaldo [kWh],Teljesitmeny [W]"
    found = read(table(header, DAY, LOAD, other(1), net, [1000 * kwh for kwh in LOAD]))
    assert found.summary["channels_kwh"] == pytest.approx({"import": KWH, "export": sum(other(1))})


def test_a_constant_column_is_not_readings(read, asked):
    assert read(table("Platnik,time,Ilosc", 10000001, DAY, LOAD), unit="kWh").energy == KWH
    assert asked(table("Platnik,time,Q (kvar)", 10000001, DAY, LOAD), unit="kWh") == "value"


def test_the_only_load_word_does_not_hide_the_other_columns(read, asked):
    lines = table("id,time,sit,solar", 7, DAY, LOAD, "")
    assert asked(lines, unit="kW") == "value"
    assert read(lines, unit="kW", value=("sit",)).energy == KWH


def test_named_tariffs_that_take_turns_add_up_as_running_totals_too(read):
    totals = (list(accumulate(kwh, initial=5000)) for kwh in (BY_DAY, BY_NIGHT))
    assert read(table("time,HT kWh,NT kWh", DAY, BY_DAY, BY_NIGHT)).energy == KWH
    assert (
        read(table("time,HT kWh,NT kWh", stamps(DAY[0], 25, 60), *totals), cumulative=True).energy
        == KWH
    )


def test_listed_columns_that_take_turns_are_one_meter(read):
    found = read(
        table("time,vysoky,nizky", DAY, BY_DAY, BY_NIGHT), unit="kWh", value=("vysoky", "nizky")
    )
    assert (meters(found), found.energy) == (["meter"], KWH)


def test_listed_columns_that_overlap_are_meters_but_given_roles_are_asked(read, asked):
    lines = table("time,North,South", DAY, LOAD, other(1))
    assert meters(read(lines, unit="kWh", value=("North", "South"))) == ["North", "South"]
    roles = {"North": "import", "South": "import"}
    assert asked(lines, unit="kWh", roles=roles) == "layout"
    assert meters(read(lines, unit="kWh", roles=roles, layout="readings")) == ["meter"]


def test_roles_describe_a_file_of_unknown_words(read):
    header = "kto,rok,mies,dzien,godz,we,wy,u,x"
    lines = table(header, "a", 2024, 1, 15, list(range(1, 25)), LOAD, 1, VOLTS, VOLTS)
    roles = dict.fromkeys(["rok", "mies", "dzien", "godz"], "time")
    roles |= {"KTO": "meter", "we": "import", "wy": "export", "u": "attribute", "x": "ignored"}
    found = read(lines, unit="kWh", roles=roles, channel="net")
    assert found.curves["a", "2024-01-15"].tolist() == [kwh - 1 for kwh in LOAD]
    assert ("u (mean)" in found.attributes, "x (mean)" in found.attributes) == (True, False)


def test_a_net_column_is_read_as_the_net_channel(read, asked):
    lines, roles = table("time,kWh", DAY, [kwh - 1 for kwh in LOAD]), {"kWh": "net"}
    assert asked(lines, roles=roles) == "channel"
    assert read(lines, roles=roles, channel="net").energy == KWH - 24


def test_a_role_for_a_column_that_is_not_there_is_refused(read):
    with pytest.raises(InputError, match="No file has a column 'kw h'"):
        read(table("time,kWh", DAY, LOAD), roles={"kw h": "export"})


def test_a_plain_table_takes_roles(write, tmp_path):
    lines = table("who,size,note,class", ["a", "a", "b"], [1, 2, 3], "x", ["u", "v", "u"])
    mapping = Mapping(roles={"who": "meter", "note": "ignored"})
    found = import_dataset([write(lines)], tmp_path / "table", mapping)
    assert (found.n_meters, [each.name for each in found.schema.attributes]) == (
        2,
        ["size", "class"],
    )


@pytest.mark.parametrize("header", ["Irany", "name"])
def test_a_label_with_two_values_is_not_taken_for_the_meter(read, asked, header):
    lines = labelled(f"time,{header},kWh", {"vetel": LOAD, "betap": other(1)})
    assert (asked(lines), asked(lines, meter="")) == ("meter", "imports")
    assert read(lines, imports=("vetel",)).energy == KWH
    assert meters(read(lines, meter=header)) == ["betap", "vetel"]


def test_long_numbers_under_an_unknown_header_are_meters(read):
    lines = labelled("time,Fogyaszto,kWh", {"HU0001234": LOAD, "HU0001235": other(1)})
    assert meters(read(lines)) == ["HU0001234", "HU0001235"]


def test_named_directions_need_no_meter_column(read):
    assert read(labelled("time,Irany,kWh", {"Import": LOAD, "Export": other(1)})).energy == KWH


def test_exports_are_asked_for_label_by_label(read, asked):
    lines = labelled("time,channel,kWh", {"be": LOAD, "ki": BY_DAY, "meddo": other(1)})
    assert asked(lines, imports=("be",), channel="net") == "labels"
    labels = {"channel": {"be": "import", "ki": "export", "meddo": "ignored"}}
    assert read(lines, labels=labels, channel="net").energy == sum(BY_NIGHT)


def test_two_versions_of_one_channel_are_not_added(read, asked):
    header = "time,type,kWh"
    assert asked(labelled(header, {"Import": LOAD, "Import netted": BY_DAY})) == "imports"
    assert read(labelled(header, {"Import a": BY_NIGHT, "Import b": BY_DAY})).energy == KWH


@pytest.mark.parametrize(("header", "field"), [("channel", "imports"), ("Irany", "roles")])
def test_a_label_that_first_comes_after_the_first_rows_is_asked(read, asked, header, field):
    times = stamps("2024-01-15", 6000)
    labels = ["be"] * 6000 + ["ki"] * 1000
    lines = table(
        f"meter,time,{header},kWh", "a", times + times[-1000:], labels, [*wavy(6000), *[9] * 1000]
    )
    assert len("".join(lines[:6000])) > tables.HEAD_BYTES
    assert asked(lines) == field
    assert read(lines, imports=("be",)).energy == sum(wavy(6000))


def test_a_footer_s_words_are_no_label(read):
    lines = labelled("time,channel,kWh", {"Import": LOAD, "Export": other(1)})
    assert read([*lines, "Osszesen,mind,99"]).energy == KWH


def test_a_later_version_replaces_an_earlier_one(read):
    assert read(labelled("time,version,kWh", {2: LOAD, 1: other(1)})).energy == KWH


def test_a_row_s_own_key_is_not_the_meter(read):
    header = ",".join(["ID,Date,Site", *stamps(DAY[0], 24, 60, "%H:%M")])
    days, places = ["2024-01-15", "2024-01-16"] * 2, ["Hall 1"] * 2 + ["Hall 2"] * 2
    lines = table(header, ["k7", "q2", "z9", "b4"], days, places, *LOAD)
    assert meters(read(lines, unit="kWh")) == ["Hall 1", "Hall 2"]


def test_an_id_is_not_taken_for_a_count_of_days(read):
    lines = table("mp,nap,ora,kWh", 45000, "2024-01-15", stamps(DAY[0], 24, 60, "%H:%M"), LOAD)
    assert read(lines).kw == dict(zip(DAY, LOAD, strict=True))


def test_hours_are_found_by_their_numbers(read):
    lines = table("paiva,jakso,kWh", "2024-01-15", list(range(1, 25)), LOAD)
    assert read(lines).kw == dict(zip(DAY, LOAD, strict=True))


def test_other_commodities_are_not_electricity(read, asked):
    with pytest.raises(InputError, match="unit is not one of electricity"):
        read(table("time,Usage,Egyseg", DAY, LOAD, "m³"), unit="kWh")
    assert asked(table("time,Usage (m3)", DAY, LOAD), unit="kWh") == "value"
    assert asked(table("time,Gas kWh", DAY, LOAD)) == "value"
    both = read(labelled("time,Unit,Usage", {"kWh": LOAD, "m3": other(1), "V": VOLTS}))
    assert (both.energy, both.counts["other_channel"]) == (KWH, 48)


def test_the_chosen_unit_corrects_a_unit_column(read):
    assert read(table("time,Usage,Unit", DAY, LOAD, "kWh"), unit="Wh").energy == pytest.approx(
        KWH / 1000
    )


def test_a_multiple_of_a_unit_is_asked_and_can_be_given(read, asked):
    lines = table("time,Load (1000 kW)", DAY, LOAD)
    assert asked(lines) == "unit"
    assert read(lines, unit="1000 kW").energy == 1000 * KWH


@pytest.mark.parametrize(
    "unit",
    [
        *("kWh x 1000", "(1/100 kWh)", "('000 kWh)", "(thousand kWh)", "(千kWh)", "kWh/100"),
        *("(10^3 kWh)", "(kWh/day)", "kWh per m2", "(mW)", "(W-min)", "(W*s)", "watt seconds"),
    ],
)
def test_a_qualified_unit_is_not_taken_for_the_plain_one(read, asked, unit):
    lines = table(f"time,Load {unit}", DAY, LOAD)
    assert asked(lines) == asked(["Readings in kWh", *lines]) == "unit"
    assert read(lines, unit="0.01 kW").energy == pytest.approx(KWH / 100)


@pytest.mark.parametrize(
    "unit",
    ["kW-hr", "kW hours", "Kilowatt-Stunden", "kilowatt-heures", "kWh/10min", "Box 100 (kWh)"],
)
def test_spellings_of_kilowatt_hours(read, unit):
    assert read(table(f"time,{unit}", DAY, LOAD)).energy == sum(LOAD)


def test_a_multiplier_is_asked_about_unless_it_is_one(read, asked):
    in_column = table("time,kW,Meter multiplier", DAY, LOAD, 40)
    for lines in (in_column, ["CT ratio,40", *table("time,kW", DAY, LOAD)]):
        assert asked(lines) == "unit"
        assert (read(lines, unit="kW").energy, read(lines, unit="40 kW").energy) == (KWH, 40 * KWH)
    assert read(in_column, roles={"Meter multiplier": "ignored"}).energy == KWH
    assert read(table("time,kW,Meter multiplier", DAY, LOAD, "1.0")).energy == KWH


@pytest.mark.parametrize("stray", ["T2M", "NO1"])
def test_a_stray_code_among_ids_is_not_taken_for_a_meter(read, asked, stray):
    ids = [f"MAC{number:03}" for number in range(6)]
    lines = table(",".join(["time", *ids, stray]), DAY, *(other(at) for at in range(7)))
    assert asked(lines, unit="kW") == "value"
    assert len(read(lines, unit="kW", value=tuple(ids)).curves) == 6


def test_ids_that_a_spreadsheet_has_lost_are_named(read):
    kw = [each for at in range(6) for each in other(at)]
    rounded = [f"1.2000{max(1, at)}E+12" for at in range(6) for _ in DAY]
    with pytest.raises(InputError, match="spreadsheet has rounded"):
        read(table("mpan,time,kW", rounded, DAY * 6, kw))
    merged = [f"MAC00{at}" * (time == DAY[0]) for at in range(6) for time in DAY]
    with pytest.raises(InputError, match="as when cells are merged"):
        read(table("meter,time,kW", merged, DAY * 6, kw))


def test_a_total_among_the_meters_is_asked_about(read, asked):
    ids = [meter for meter in ("M01", "M02", "M03", "M04", "M05", "Total") for _ in DAY]
    kw = [*LOAD * 5, *(5 * each for each in LOAD)]
    lines = table("meter,time,kW", ids, DAY * 6, kw)
    assert asked(lines) == "leave_out"
    assert read(lines, leave_out=("Total",)).energy == 5 * KWH
    assert read(lines, meter="meter").energy == 10 * KWH
    assert read([*lines[: -len(DAY)], "Total,,99"]).energy == 5 * KWH


def test_each_series_has_its_own_unit_column(read):
    lines = table("time,a,Unit,b,Unit", DAY, other(1), "kvarh", LOAD, "Wh")
    assert read(lines).energy == pytest.approx(KWH / 1000)


def test_each_series_has_its_own_time_column(read, asked):
    later = stamps("2024-02-01", 24, 60)
    lines = table("time,A1 kW,time,A2 kW", DAY, other(1), later, LOAD)
    assert asked(lines) == "value"
    assert read(lines, value=("A2 kW",)).kw == dict(zip(later, LOAD, strict=True))


def test_daily_totals_beside_the_readings_keep_their_own_dates(read):
    days = stamps("2024-01-01", 5, 1440) + [""] * 19
    totals = [31, 35, 32, 38, 30] + [""] * 19
    lines = table("from,sum kWh,from,part kWh", days, totals, DAY, LOAD)
    with pytest.raises(OpenQuestion, match="'sum kWh' has its own dates") as raised:
        read(lines, value=("sum kWh",))
    assert list(raised.value.question.choices) == ["part kWh"]
    found = read(lines, value=("part kWh",))
    assert found.kw == dict(zip(DAY, LOAD, strict=True))
    assert not [name for name in found.attributes if name.startswith(("sum", "from"))]


def test_the_proposal_has_each_role_and_the_outcome(write):
    rows = labelled("time,Irany,kWh", {"be": LOAD, "ki": other(1)})
    path = write([f"meter,{rows[0]},kvarh", *(f"a,{row},1" for row in rows[1:])])
    asking = propose([path])
    (question,) = asking.questions
    assert (asking.files[0].roles[2].labels, asking.outcome) == ({"be": None, "ki": None}, ())

    ready = propose([path], mapping=Mapping().answered(question, ["be"]))
    roles = ready.files[0].roles
    assert [each.role for each in roles] == ["meter", "time", "label", "import", "ignored"]
    assert roles[2].labels == {"be": "import", "ki": "ignored"}
    assert ready.outcome[:5] == (
        f"1 meter, in steps of 60 minutes, with {KWH:.3g} kWh a meter and day.",
        "Meters are told apart by 'meter'.",
        "Readings are from 'kWh', in kWh.",
        "Columns that are left out: 'kvarh'.",
        "Rows that are left out have 'ki' in 'Irany'.",
    )


def test_an_answer_of_several_columns_is_followed_by_the_question_of_what_they_are(read):
    lines, mapping = table("time,Zuzu kW,Kelo kW", DAY, LOAD, other(1)), Mapping()
    for answer in (["Zuzu kW", "Kelo kW"], "meters"):
        with pytest.raises(OpenQuestion) as raised:
            read(lines, **vars(mapping))
        mapping = mapping.answered(raised.value.question, answer)
    assert meters(read(lines, **vars(mapping))) == ["Kelo", "Zuzu"]
