"""What values mean: units, repeats, gaps, channels, steps and registers."""

import pytest

from engine.errors import InputError
from tests.engine.ingest.samples import stamps, table, wall_stamps, wavy

TWO, THREE = stamps("2024-01-15", 2), stamps("2024-01-15", 3)


@pytest.mark.parametrize(
    ("header", "kw", "kwh"),
    [
        ("kW", [1.5, 0.5], 1),
        ("kWh", [3, 1], 2),
        ("Consumo K Wh", [3, 1], 2),
        ("kW·h", [3, 1], 2),
        ("kWh/h", [1.5, 0.5], 1),
        ("Leistung [W]", [0.0015, 0.0005], 0.001),
        ("ConsumptionMWh", [3000, 1000], 2000),
        ("KWH/hh (per half hour)", [3, 1], 2),
    ],
)
def test_power_and_energy(read, header, kw, kwh):
    found = read(table(f"time,{header}", TWO, [1.5, 0.5]))
    assert (list(found.kw.values()), found.energy) == (kw, kwh)


def test_no_unit_is_asked(read, asked):
    lines = table("time,value", TWO, [1.5, 0.5])
    assert asked(lines) == "unit"
    assert read(lines, unit="kW").energy == 1
    assert read(["Unit: kW", *lines]).energy == 1
    assert read([lines[0], ",kW", *lines[1:]]).energy == 1
    assert asked(["Contracted power,6,kW", *lines]) == "unit"


def test_the_given_unit_does_not_overrule_other_files(read):
    silent, stated = table("meter,time,value", "a", TWO, 1), table("meter,time,Wh", "b", TWO, 500)
    assert read(silent, stated, unit="kWh").energy == 3


@pytest.mark.parametrize(
    ("header", "cells"), [("kWh", []), ("value,unit", ["kWh"]), ("Energy (kWh),site", ["North"])]
)
def test_a_load_that_is_written_below_zero_is_asked_about(read, asked, header, cells):
    lines = table(f"time,{header}", stamps("2024-01-01", 24, 60), [-n for n in wavy(24)], *cells)
    assert asked(lines) == asked(lines, unit="kWh") == "unit"
    assert read(lines, unit="-1 kWh").energy == sum(wavy(24))
    assert read(lines, unit="1 kWh").energy == read(lines, channel="net").energy == -sum(wavy(24))


def test_a_register_that_counts_down_is_a_register_once_its_sign_is_turned(read):
    register = [-5000 - sum(wavy(n)) for n in range(73)]
    lines = table("time,kWh", stamps("2024-01-01", 73, 60), register)
    assert read(lines, unit="-1 kWh").energy == sum(wavy(72))


def test_one_generator_among_the_meters_keeps_its_sign(read):
    day = stamps("2024-01-01", 24, 60)
    files = [table("meter,time,kWh", *each) for each in (("a", day, 2), ("b", day, -1))]
    assert read(*files).energy == 24


def test_turning_one_files_sign_does_not_spoil_another(read):
    day = stamps("2024-01-01", 24, 60)
    debits = table("meter,time,kWh", "a", day, [-n for n in wavy(24)])
    with pytest.raises(InputError, match=r"file2\.csv are positive, and -1 kWh would make them"):
        read(debits, table("meter,time,load (kWh)", "b", day, wavy(24)), unit="-1 kWh")


@pytest.mark.parametrize("meters", [3, 40])
def test_a_meter_that_is_the_sum_of_the_others_is_asked_about(read, asked, meters):
    loads = [wavy(24 + n)[n:] for n in range(meters)]
    loads[0] = [hour / 4 for hour in range(24)][::-1]
    header = ",".join(["time", *(f"MT_{n:03} (kWh)" for n in range(meters + 1))])
    lines = table(
        header, stamps("2024-01-01", 24, 60), [*map(sum, zip(*loads, strict=True))], *loads
    )
    energy = sum(map(sum, loads))
    assert asked(lines) == "roles"
    assert read(lines, roles={"MT_000 (kWh)": "ignored"}).energy == energy
    assert read(lines, roles={"MT_000 (kWh)": "import"}).energy == 2 * energy


def test_a_repeated_row_counts_once(read):
    found = read(table("time,kWh", [*TWO, TWO[0]], [2, 1, 2]))
    assert (found.energy, found.counts) == (3, {"accepted": 2, "duplicate": 1})


def test_conflicting_rows_give_their_mean_and_every_kwh_is_accounted_for(read):
    found = read(table("time,kWh", [*TWO, TWO[0], TWO[0]], [2, 1, 4, 4]))
    assert list(found.kw.values()) == [6, 2]
    assert found.counts == {"accepted": 2, "conflicting": 1, "duplicate": 1}
    assert sum(outcome["energy_kwh"] for outcome in found.summary["outcomes"]) == 11
    assert [row["line"] for row in found.rejected] == ["4", "5"]


def test_missing_is_never_zero_and_zero_is_kept(read):
    header, *rows = table(
        "time,kW", stamps("2024-01-15", 9), [0, "", "Null", "NA", "?", "-", 7, 7, -2]
    )
    found = read([header, *rows[:6], *rows[7:]])
    assert found.kw == {"2024-01-15 00:00": 0, "2024-01-15 03:30": 7, "2024-01-15 04:00": -2}
    assert found.counts == {"accepted": 3, "missing": 5}


def test_text_among_the_numbers_is_listed_safely(read):
    found = read(["kW,time", f"2,{THREE[0]}", f"=1+1,{THREE[1]}", f"1,{THREE[2]}"])
    assert found.rejected == [
        {
            "file": "file1.csv",
            "line": "3",
            "reason": "The value is not a number",
            "text": f"'=1+1,{THREE[1]}",
        }
    ]


def test_text_in_the_first_row_does_not_shift_the_others(read):
    found = read(table("time,kW", THREE, ["error", 2, 1]))
    assert found.kw == {THREE[1]: 2, THREE[2]: 1}


def test_mostly_text_is_refused(read):
    with pytest.raises(InputError, match=r"file1.csv, line 3: The value is not a number"):
        read(table("time,kW", stamps("2024-01-15", 9), [1, *"abcdefgh"]), value=("kW",))


@pytest.mark.parametrize(
    "lines",
    [
        table(
            "time,Import day kWh,Import night kWh,Export kWh,kvarh", TWO, [2, 0], [1, 2], [1, 3], 9
        ),
        table(
            "time,register,value,unit",
            TWO * 4,
            ["Offtake day"] * 2 + ["Offtake night"] * 2 + ["Injection"] * 2 + ["Q1"] * 2,
            [2, 0, 1, 2, 1, 3, 9, 9],
            ["kWh"] * 6 + ["kvarh"] * 2,
        ),
    ],
)
def test_registers_add_up_by_direction(read, lines):
    assert list(read(lines).kw.values()) == [6, 4]
    assert list(read(lines, channel="export").kw.values()) == [2, 6]
    net = read(lines, channel="net")
    assert (list(net.kw.values()), net.energy) == ([4, -2], 1)
    assert net.summary["channels_kwh"] == {"import": 5, "export": 4}
    listed = "Columns that are left out: 'kvarh'." in net.summary["notes"]
    assert listed or net.counts["other_channel"] == 2


def test_registers_that_take_turns_within_a_slot(read):
    lines = table(
        "time,register,kW", stamps("2024-01-15", 4, 15), ["night"] * 2 + ["day"] * 2, [1, 1, 3, 3]
    )
    assert read(lines, step=60).kw == {"2024-01-15 00:00": 2}


@pytest.mark.parametrize("header", ["direction", "category"])
def test_channels_with_unknown_labels_are_asked_before_they_are_added(read, asked, header):
    lines = table(
        f"meter,time,{header},kWh", "a", TWO * 3, sorted(["CL", "GC", "GG"] * 2), [2, 1, 4, 3, 9, 9]
    )
    assert asked(lines) == "imports"
    found = read(lines, imports=("GC", "CL"))
    assert (found.energy, found.counts["other_channel"]) == (10, 2)


def test_a_label_with_both_channel_and_unit(read):
    labels = ["Active Import (kW)"] * 2 + ["Active Export (kW)"] * 2
    found = read(table("time,Read Type,Read Value", TWO * 2, labels, [2, 1, 4, 4]))
    assert found.summary["channels_kwh"] == {"import": 1.5, "export": 4}


def test_only_export_asks_for_the_channel(asked):
    assert asked(table("time,Export kWh", TWO, [2, 1])) == "channel"


@pytest.mark.parametrize("coarse_first", [False, True])
@pytest.mark.parametrize("ending", [False, True])
def test_step_that_changes_within_a_file(read, coarse_first, ending):
    steps = (30, 15) if coarse_first else (15, 30)
    times, values = [], []
    for day, step in zip(("2024-01-15", "2024-01-16"), steps, strict=True):
        times += stamps(f"{day} 00:{step * ending:02}", 1440 // step, step)
        values += [step / 60] * (1440 // step)
    found = read(table("time,kWh", times, values))
    assert (list(found.kw.values()), found.energy) == ([1] * 96, 48)


def test_steps_that_differ_between_meters(read):
    fine = table("meter,time,kWh", "a", stamps("2024-01-15", 12, 10), 1)
    coarse = table("meter,time,kWh", "b", stamps("2024-01-15", 8, 15), 1)
    found = read(fine, coarse)
    assert (found.dataset.schema.step_minutes, found.energy) == (30, 20)
    assert (found.kw["a 2024-01-15 01:30"], found.kw["b 2024-01-15 01:30"]) == (6, 4)
    assert read(fine, coarse, step=5).energy == pytest.approx(20)


def test_a_gap_is_not_a_longer_step(read):
    times = stamps("2024-01-15", 48)
    gappy = table("meter,time,kWh", "a", times[:10] + times[10:20:2] + times[30:], 1)
    sparse = table("meter,time,kWh", "b", [times[0], times[4]], 1)
    found = read(gappy, sparse)
    assert (found.dataset.schema.points, set(found.kw.values()), len(found.kw)) == (48, {2}, 35)


@pytest.mark.parametrize("slip", ["02:30", "00:59:10", "00:47"])
def test_one_wrong_end_does_not_change_the_step(read, slip):
    ends = stamps("2024-01-15 00:30", 6, form="%H:%M")
    ends[1] = slip
    found = read(table("start,end,kWh", stamps("2024-01-15", 6), ends, wavy(6)))
    assert (found.dataset.schema.points, found.energy) == (48, sum(wavy(6)))


def test_daily_readings_are_refused(read):
    with pytest.raises(InputError, match="no times of day"):
        read(table("date,kWh", stamps("2024-01-15", 5, 1440), wavy(5)))


@pytest.mark.parametrize(
    ("register", "kw", "counts"),
    [
        ([100.0, 100.4, 101.0], {"00:00": 0.8, "00:30": 1.2}, {"accepted": 3}),
        ([5200.5, 0, 5201.5], {"00:00": 1, "00:30": 1}, {"accepted": 2, "unreadable": 1}),
        ([5200.5, 0.2, 0.9], {"00:30": 1.4}, {"accepted": 2, "missing": 1}),
    ],
)
def test_cumulative_registers(read, asked, register, kw, counts):
    lines = table("time,kWh", THREE, register)
    assert asked(lines) == "cumulative"
    found = read(lines, cumulative=True)
    assert {key[-5:]: value for key, value in found.kw.items()} == kw
    assert found.counts == counts


@pytest.mark.parametrize(
    "register",
    [
        [500, 501, 99999, 503, 504],
        [500, 0, 0, 0, 504],
        [0, 500, 501, 502, 504],
        [500, 501, "", "", 504],
    ],
)
def test_registers_keep_their_total_through_spikes_and_gaps(read, register):
    found = read(table("time,kWh", stamps("2024-01-15", 6), [*register, 505]), cumulative=True)
    assert found.energy == 5
    assert max(found.kw.values()) <= 4


def test_a_long_register_is_recognised_through_the_autumn_change(read):
    times = wall_stamps("2024-10-26", 50, "Europe/Paris")
    found = read(table("time,kWh", times, list(range(9000, 9050))), timezone="Europe/Paris")
    assert (list(found.kw.values()), found.energy) == ([1] * 48, 49)


def test_estimated_readings_are_kept_counted_and_can_be_left_out(read):
    lines = table("time,kWh,status", THREE, [4, 1, 2], ["Actual", "Estimated", "Actual"])
    kept, dropped = read(lines), read(lines, drop_estimated=True)
    assert (kept.energy, kept.summary["estimated_readings"]) == (7, 1)
    assert (dropped.energy, dropped.counts) == (6, {"accepted": 2, "left_out": 1})


def test_order_and_number_of_files_make_no_difference(read):
    header, *rows = table("meter,time,kWh", "a", stamps("2024-01-15", 96), wavy(96))
    expected = read([header, *rows]).kw
    assert read([header, *rows[::-1]]).kw == expected
    assert read([header, *rows[1::2]], [header, *rows[::2]]).kw == expected


def test_meter_ids_are_exact_text(read):
    ids = ["00123", "123", '="00456"', "541448820045678901", "NA"]
    found = read(table("meter,time,kW", ids * 2, sorted(TWO * 5), wavy(10)))
    assert {meter for meter, _ in found.curves} == {
        "00123",
        "123",
        "00456",
        "541448820045678901",
        "NA",
    }


def test_odd_meters_are_flagged_and_can_be_left_out(read):
    day = stamps("2024-01-15", 48)
    sizes = {**{f"m{n}": 1 + n / 10 for n in range(8)}, "zero": 0, "huge": 500}
    files = [table("meter,time,kW", meter, day, size) for meter, size in sizes.items()]
    files.append(table("meter,time,kW", "few", day[:2], 1))
    flags = {flag["flag"]: flag["meters"] for flag in read(*files).summary["flags"]}
    assert flags == {"all_zero": ["zero"], "near_empty": ["few"], "extreme": ["huge"]}
    found = read(*files, leave_out=("zero", "few", "huge"))
    assert (found.dataset.n_meters, found.counts["left_out"]) == (8, 98)
