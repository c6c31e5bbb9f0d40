"""What stamps mean: ends of intervals, periods, offsets and changes of the clock."""

from datetime import UTC

import numpy as np
import pytest

from engine.errors import InputError
from engine.ingest import OpenQuestion
from tests.engine.ingest.samples import local_times, stamps, table, wall_stamps, wavy
from tests.engine.ingest.versions import rows_of

PARIS, LONDON = "Europe/Paris", "Europe/London"


def test_header_says_that_stamps_are_ends(read):
    found = read(table("Interval end,kW", stamps("2024-01-15 09:00", 2), [1, 2]))
    assert found.kw == {"2024-01-15 08:30": 1, "2024-01-15 09:00": 2}


def test_series_that_starts_a_step_after_midnight_has_ending_stamps(read):
    found = read(table("time,kW", stamps("2024-01-15 00:30", 48), wavy(48)))
    assert list(found.curves) == [("meter", "2024-01-15")]
    assert list(found.kw.values()) == wavy(48)


def test_the_user_overrules_the_guess_about_stamps(read):
    found = read(table("time,kW", stamps("2024-01-15 00:30", 2), [1, 2]), stamps="start")
    assert found.kw == {"2024-01-15 00:30": 1, "2024-01-15 01:00": 2}


def test_midnight_closes_the_day_before_and_2400_the_stated_day(read):
    expected = {"2024-01-15 23:00": 1, "2024-01-15 23:30": 2}
    assert read(table("end,kW", ["2024-01-15 23:30", "2024-01-16 00:00"], [1, 2])).kw == expected
    assert read(table("time,kW", ["2024-01-15 23:30", "2024-01-15 24:00"], [1, 2])).kw == expected
    assert read(table("date,time,kW", "2024-01-15", ["23:30", "24:00"], [1, 2])).kw == expected


@pytest.mark.parametrize(
    "lines",
    [
        ["start,end,kWh", "2024-01-15 01:00,2024-01-15 02:00,2"],
        ["end,start,kWh", "2024-01-15 02:00,2024-01-15 01:00,2"],
        ["time,kWh", "15.01.2024 01:00 - 15.01.2024 02:00,2"],
        ["time,kWh", "2024-01-15T01:00/2024-01-15T02:00,2"],
        ["date,time,kWh", "2024-01-15,01:00-02:00,2"],
        ["date,hour,kWh", "2024-01-15,01-02,2"],
        ["DATE,START TIME,END TIME,USAGE,UNITS", "2024-01-15,01:00,01:59,2,kWh"],
    ],
)
def test_the_start_of_a_span_is_used(read, lines):
    assert read(lines).kw == {"2024-01-15 01:00": 2}


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S.000",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%d-%b-%Y %H:%M",
        '"%A, %B %d, %Y %H:%M"',
        "%Y%m%d%H%M",
        "%Y/%m/%d %Hh%M",
        "%d.%m.%Y klo %H.%M",
        "%H:%M %m/%d/%Y",
        "%F %H.%M",
        "%F-%H.%M.%S.000000",
        "%F_%H-%M-%S",
        "%Y%m%d_%H%M",
        "%d-%b-%y %I.%M.%S.000000000 %p",
        "%d%b%Y:%H:%M:%S",
        "%d/%b/%Y:%H:%M:%S",
        "%Y年%m月%d日 %H時%M分",
        "%Y년 %m월 %d일 %H시 %M분",
        "%H:%M %d-%b-%y",
        "%I:%M%p %dth %B %Y",
        "%a %b %d %H:%M:%S EST %Y",
        "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Standard Time)",
    ],
)
def test_forms_of_stamps(read, form):
    found = read(table("time,kW", stamps("2024-01-15 11:30", 4, form=form), [4, 1, 3, 2]))
    assert found.kw == dict(zip(stamps("2024-01-15 11:30", 4), [4, 1, 3, 2], strict=True))


@pytest.mark.parametrize(
    ("header", "form"),
    [("year,month,day,hour,minute", "%Y,%m,%d,%H,%M"), ("date,time", "%Y%m%d,%H%M")],
)
def test_stamps_in_parts(read, header, form):
    found = read(table(f"{header},kW", stamps("2024-01-15", 48, form=form), wavy(48)))
    assert found.kw == dict(zip(stamps("2024-01-15", 48), wavy(48), strict=True))


@pytest.mark.parametrize(
    ("header", "first", "count"), [("hour", 1, 24), ("hour", 0, 24), ("period", 1, 48)]
)
def test_hours_and_periods_count_from_midnight(read, header, first, count):
    numbers = list(range(first, first + count))
    found = read(table(f"date,{header},kW", "2024-01-15", numbers, wavy(count)))
    assert found.curves["meter", "2024-01-15"].tolist() == wavy(count)


@pytest.mark.parametrize("form", ["{} {}.m.", "{}:00 {}. m."])
def test_halves_of_the_day_with_full_stops(read, form):
    clocks = [form.format(hour % 12 or 12, "ap"[hour // 12]) for hour in range(24)]
    found = read(table("date,time,kW", "2024-01-15", clocks, wavy(24)))
    assert found.curves["meter", "2024-01-15"].tolist() == wavy(24)


@pytest.mark.parametrize(
    ("header", "form", "halves"),
    [
        ("time", "2024. 1. 15. {half} {hour}:{minute:02}:00", ("오전", "오후")),
        ("time", "2024/1/15 {half} {hour:02}:{minute:02}", ("上午", "下午")),
        ("date,time", "2024/1/15,{half}{hour}時{minute:02}分", ("午前", "午後")),
        ("time", "15/1/2024 {hour}:{minute:02}:00 {half}", ("πμ", "μμ")),
        ("time", "15/01/2024 {hour}:{minute:02} {half}", ("ص", "م")),
        ("time,", "2024-01-15 {hour}:{minute:02},{half}", ("AM", "PM")),
        ("date,time,half", "2024-01-15,{hour}:{minute:02},{half}", ("a.m.", "p.m.")),
        ("date,hour,minute,half", "2024-01-15,{hour},{minute},{half}", ("am", "pm")),
    ],
)
def test_clocks_of_twelve_hours(read, header, form, halves):
    times = [
        form.format(hour=hour % 12 or 12, minute=minute, half=halves[hour // 12])
        for hour in range(24)
        for minute in (0, 30)
    ]
    found = read(table(f"{header},kW", times, wavy(48)))
    assert found.kw == dict(zip(stamps("2024-01-15", 48), wavy(48), strict=True))


@pytest.mark.parametrize("meters", [["m1"], ["m1", "m2", "m3", "m4", "m5"]])
def test_a_clock_of_twelve_hours_without_its_halves_is_named(read, meters):
    times = stamps("2024-01-15", 96, form="%F %I:%M") * len(meters)
    ids = [meter for meter in meters for _ in range(96)]
    kw = np.random.default_rng(0).random(len(ids)).round(3).tolist()
    with pytest.raises(InputError, match="clock of twelve hours"):
        read(table("meter,time,kW", ids, times, kw))


@pytest.mark.parametrize("step", [10, 15, 30])
@pytest.mark.parametrize(
    "written",
    [
        lambda minutes: f"{minutes // 60}{minutes % 60:02}",
        lambda minutes: f"{minutes // 60:02}{minutes % 60:02}00",
        lambda minutes: f"{minutes // 60}.{minutes % 60:02}",
        lambda minutes: minutes // 60 + minutes % 60 / 100,
        lambda minutes: round(minutes / 1440, 5),
        lambda minutes: round(minutes / 60, 2),
        lambda minutes: minutes,
        lambda minutes: minutes * 60,
    ],
)
def test_a_time_of_day_may_be_a_bare_number(read, written, step):
    clocks = [str(written(minutes)) for minutes in range(0, 1440, step)]
    found = read(table("date,time,kW", "2024-01-15", clocks, wavy(len(clocks))))
    assert found.curves["meter", "2024-01-15"].tolist() == wavy(len(clocks))


@pytest.mark.parametrize("form", ["%y/%m/%d", "%y-%m-%d", "%y.%m.%d", "%y-%b-%d", "%y/%-m/%-d"])
@pytest.mark.parametrize("files", [1, 3])
def test_a_short_year_may_come_first(read, asked, form, files):
    header, *rows = table("time,kW", stamps("2024-01-15", 144, form=f"{form} %H:%M"), wavy(144))
    parts = [[header, *part] for part in np.split(np.array(rows), files)]
    assert asked(*parts) == "dates"
    found = read(*parts, dates="ymd")
    assert found.kw == dict(zip(stamps("2024-01-15", 144), wavy(144), strict=True))


def test_a_short_year_first_does_not_turn_other_tables_round(read):
    lines = table("time,kW", stamps("2024-01-08", 96, form="%y/%-m/%-d %H:%M"), wavy(96))
    weather = ["date,temp", "08/01/24,5", "09/01/24,7", "13/01/24,9", "14/01/24,9"]
    found = read(lines, attributes=[weather], dates="ymd")
    assert rows_of(found.dataset)["_temp"].to_list() == [5, 7]


def test_a_doubtful_date_after_its_time_is_asked_about(asked):
    assert asked(table("time,kW", stamps("2024-04-03", 48, form="%H:%M %m/%d/%Y"), 1)) == "dates"


@pytest.mark.parametrize("ends", [False, True])
def test_a_total_under_a_bare_date_is_no_midnight(read, ends):
    lines = ["time,kW"]
    for day in ("2024-01-15", "2024-01-16"):
        lines += [f"{day} {hour + ends:02}:00,{kw}" for hour, kw in enumerate(wavy(24))]
        lines.append(f"{day},{sum(wavy(24))}")
    assert read(lines).kw == dict(zip(stamps("2024-01-15", 48, 60), wavy(24) * 2, strict=True))


@pytest.mark.parametrize("title", ["All times are UTC", "Time zone,UTC", ""])
def test_utc_may_be_stated_apart_from_the_stamps(read, asked, title):
    times = stamps("2024-01-14 23:00", 48)
    lines = [title, *table("time,kW", times, wavy(48))]
    lines = lines if title else table("time,timezone,kW", times, "UTC", wavy(48))
    assert asked(lines) == "timezone"
    assert read(lines, timezone=PARIS).curves["meter", "2024-01-15"].tolist() == wavy(48)


@pytest.mark.parametrize(
    "title", ["Export time 2024-02-01 10:00 UTC", "Time zone,(UTC+01:00) Paris", "Leeds UTC"]
)
def test_other_titles_with_utc_move_no_stamp(read, title):
    lines = [title, *table("time,kW", stamps("2024-01-15", 48), wavy(48))]
    assert read(lines, timezone=PARIS).curves["meter", "2024-01-15"].tolist() == wavy(48)


def test_a_span_may_have_a_tilde(read):
    spans = [f"{hour}:00～{hour + 1}:00" for hour in range(24)]
    found = read(table("date,time,kW", "2024/1/15", spans, wavy(24)))
    assert found.curves["meter", "2024-01-15"].tolist() == wavy(24)


def test_a_day_may_start_at_hour_24(read):
    times = [time.replace(" 00:", " 24:") for time in stamps("2024-01-15", 96)]
    found = read(table("time,kW", times, wavy(96)))
    assert found.kw == dict(zip(stamps("2024-01-15", 96), wavy(96), strict=True))


def test_a_total_under_the_hours(read):
    lines = table("date,hour,kW", "2024-01-15", list(range(1, 25)), wavy(24))
    assert list(read([*lines, "Total,900,36"]).kw.values()) == wavy(24)


def test_46_and_50_periods(read, asked):
    spring = table("date,period,kW", "2024-03-31", list(range(1, 47)), list(range(1, 47)))
    autumn = table("date,period,kW", "2024-10-27", list(range(1, 51)), list(range(1, 51)))
    assert asked(spring) == asked(autumn) == "timezone"
    found = read(spring, autumn, timezone=LONDON)
    short, long = found.curves.values()
    np.testing.assert_equal(short, [1, 2, np.nan, np.nan, *range(3, 47)])
    np.testing.assert_equal(long, [1, 2, 4, 5, *range(7, 51)])
    assert found.energy == (sum(range(47)) + sum(range(51))) / 2
    assert found.summary["incomplete_curves"] == 0


def test_hours_numbered_by_the_wall_clock_in_spring(read):
    hours = [1, 2, *range(4, 25)]
    found = read(table("Fecha,Hora,kW", "2024-03-31", hours, hours), timezone="Europe/Madrid")
    np.testing.assert_equal(found.curves["meter", "2024-03-31"], [1, 2, np.nan, *range(4, 25)])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("night", [[1, 3], [1, 2], [1, 2, "2A", 3], [1, 2, 3, 3]])
def test_hours_are_numbered_by_their_end_on_either_clock(read, asked, order, night):
    day, hours = "2024-03-31" if len(night) == 2 else "2024-10-27", [*night, *range(4, 25)]
    header, *rows = table("date,hour,kW", day, hours, wavy(len(hours)))
    assert asked([header, *rows[::order]]) == "timezone"
    found = read([header, *rows[::order]], timezone=PARIS)
    times = [time.isoformat() for time in local_times(day, len(hours), PARIS)]
    plain = read(table("time,kW", times, wavy(len(hours))))
    assert (found.kw, found.energy) == (plain.kw, plain.energy)


def test_spring_day_lacks_the_skipped_slots_and_is_complete(read):
    found = read(table("time,kW", wall_stamps("2024-03-31", 46, PARIS, 30), 1), timezone=PARIS)
    assert np.flatnonzero(np.isnan(found.curves["meter", "2024-03-31"])).tolist() == [4, 5]
    assert (found.energy, found.summary["incomplete_curves"]) == (23, 0)


def test_autumn_day_of_1_kw_is_flat_and_has_25_kwh(read, asked):
    lines = table("time,kW", wall_stamps("2024-10-27", 50, PARIS, 30), 1)
    found = read(lines, timezone=PARIS)
    assert found.curves["meter", "2024-10-27"].tolist() == [1] * 48
    assert found.energies["meter", "2024-10-27"] == 25
    assert found.counts == {"accepted": 50}
    assert asked(lines) == "timezone"
    assert read(lines, lines, timezone=PARIS).energy == 25


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("old_clock", [False, True])
def test_ending_stamps_through_the_repeated_hour(read, newest_first, old_clock):
    ends = ["01:00", "02:00", "03:00" if old_clock else "02:00", "03:00", "04:00"]
    header, *rows = table("date,end,kWh", "2024-10-27", ends, [5, 1, 2, 4, 3])
    found = read([header, *(rows[::-1] if newest_first else rows)], timezone=PARIS)
    assert (list(found.kw.values()), found.energy) == ([5, 1, 3, 3], 15)


LONG_DAY = [*wavy(24), 1, 2, 4, *wavy(22)]


def assert_long_day(found):
    assert found.curves["meter", "2024-11-02"].tolist() == wavy(24)
    assert found.curves["meter", "2024-11-03"].tolist() == [1, 3, *wavy(22)]
    assert found.energy == sum(LONG_DAY)


@pytest.mark.parametrize(
    ("form", "passes"),
    [
        ("{:02}:00", ("02:00", "02:00 DST")),
        ("{:02}:00", ("02A:00", "02B:00")),
        ("{:02}", ("02", "02X")),
        ("{}", ("2", "2*")),
        ("{}", ("2", "25")),
    ],
)
def test_a_repeated_hour_with_a_mark_counts_twice(read, asked, form, passes):
    hours = [form.format(hour) for hour in range(1, 25)]
    days = ["2024-11-02"] * 24 + ["2024-11-03"] * 25
    lines = table("date,hour,kW", days, [*hours, hours[0], *passes, *hours[2:]], LONG_DAY)
    assert asked(lines) == "timezone"
    assert_long_day(read(lines, timezone="America/New_York"))


@pytest.mark.parametrize("filler", ["", 0])
@pytest.mark.parametrize(
    ("form", "passes"),
    [("HE{}", ("HE2", "HE2*")), ("{}", ("2A", "2B")), ("{}", "22"), ("{:02}:00", ["02:00"] * 2)],
)
def test_a_column_for_the_repeated_hour_counts_on_its_day(read, asked, form, passes, filler):
    hours = [form.format(hour) for hour in range(1, 25)]
    rows = [
        ["date", hours[0], *passes, *hours[2:]],
        ["2024-11-02", *LONG_DAY[:2], filler, *LONG_DAY[2:24]],
        ["2024-11-03", *LONG_DAY[24:]],
    ]
    lines = [",".join(map(str, row)) for row in rows]
    assert asked(lines, unit="kW") == "timezone"
    assert_long_day(read(lines, unit="kW", timezone="America/New_York"))


def test_an_unknown_zone_on_every_stamp_is_no_mark(read):
    with pytest.raises(InputError):
        read(table("time,kW", stamps("2024-01-15", 48, form="%F %H:%M XYZ"), wavy(48)))


@pytest.mark.parametrize("first_hour", [0, 1])
@pytest.mark.parametrize(("day", "count"), [("2024-03-09", 188), ("2024-11-02", 196)])
def test_quarters_may_be_numbered_within_their_hour(read, first_hour, day, count):
    zone = "America/Chicago"
    times = local_times(day, count, zone, 15)
    parts = [f"{at:%F},{at.hour + first_hour},{at.minute // 15 + 1}" for at in times]
    found = read(table("date,hour,interval,kW", parts, wavy(count)), timezone=zone)
    plain = read(table("time,kW", [at.isoformat() for at in times], wavy(count)))
    assert (found.kw, found.energy) == (plain.kw, sum(wavy(count)) / 4)


def test_offsets_keep_their_own_wall_clock(read):
    ends = ["01:00:00+01:00", "01:30:00+01:00", "03:00:00+02:00", "03:30:00+02:00"]
    found = read(table("end,kW", [f"2024-03-31T{end}" for end in ends], [1, 2, 3, 4]))
    assert {key[-5:]: kw for key, kw in found.kw.items()} == {
        "00:30": 1,
        "01:00": 2,
        "01:30": 3,
        "03:00": 4,
    }


def test_british_offsets_are_not_taken_for_utc(read):
    times = [time.isoformat() for time in local_times("2024-10-27", 25, LONDON)]
    found = read(table("time,kW", times, 1))
    assert (len(found.curves), found.energy) == (1, 25)


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("time", ["2024-07-01T00:00:00Z", "2024-07-01T01:00:00Z"]),
        ("time", [1719792000, 1719795600]),
        ("time", [1719792000000, 1719795600000]),
        ("time (UTC)", ["2024-07-01 00:00", "2024-07-01 01:00"]),
    ],
)
def test_utc_is_converted_to_the_zone(read, asked, header, times):
    lines = table(f"{header},kW", times, [1, 2])
    assert asked(lines) == "timezone"
    assert read(lines, timezone=LONDON).kw == {"2024-07-01 01:00": 1, "2024-07-01 02:00": 2}


@pytest.mark.parametrize(
    ("clock", "zone", "answer", "local"),
    [
        ("UTC+1", PARIS, "Etc/GMT-1", "11:00"),
        ("GMT-05:00", "America/New_York", "Etc/GMT+5", "11:00"),
        ("AEST", "Australia/Perth", "Etc/GMT-10", "08:00"),
        ("CET/CEST", LONDON, "CET", "09:00"),
    ],
)
def test_a_header_that_names_another_clock_is_asked_about(read, clock, zone, answer, local):
    lines = table(f"time ({clock}),kW", stamps("2024-07-01 10:00", 2), [1, 2])
    with pytest.raises(OpenQuestion) as raised:
        read(lines, timezone=zone)
    question = raised.value.question
    assert (question.field, tuple(question.choices)) == ("source_timezone", (answer, zone))
    assert read(lines, timezone=zone, source_timezone=answer).kw[f"2024-07-01 {local}"] == 1
    assert read(lines, timezone=zone, source_timezone=zone).kw["2024-07-01 10:00"] == 1


@pytest.mark.parametrize(
    ("clock", "zone", "day"),
    [("UTC+1", PARIS, "01-15"), ("CET", PARIS, "07-01"), ("GMT/BST", LONDON, "07-01")],
)
def test_a_header_that_names_the_zones_own_clock_moves_nothing(read, clock, zone, day):
    lines = table(f"time ({clock}),kW", stamps(f"2024-{day} 10:00", 2), [1, 2])
    assert read(lines, timezone=zone).kw[f"2024-{day} 10:00"] == 1


def test_stamps_that_follow_the_clocks_are_local_whatever_the_offset_in_the_header(read):
    times = [time for time in stamps("2024-03-31", 48) if " 02:" not in time]
    found = read(table("time (UTC+1),kW", times, wavy(46)), timezone=PARIS)
    assert found.kw == dict(zip(times, wavy(46), strict=True))


def test_stamps_without_offset_stay_as_written(read):
    lines = table("time,kW", stamps("2024-07-01 10:00", 2), [1, 2])
    expected = {"2024-07-01 10:00": 1, "2024-07-01 10:30": 2}
    assert read(lines).kw == read(lines, timezone="Asia/Tokyo").kw == expected


@pytest.mark.parametrize(("day", "noon"), [("2024-03-31", "13:00"), ("2024-10-27", "12:00")])
def test_fixed_clock_asks_for_its_zone_and_is_converted(read, asked, day, noon):
    lines = table("time,kW", stamps(day, 24, 60), [9 if hour == 12 else 1 for hour in range(24)])
    assert asked(lines, timezone=LONDON) == "source_timezone"
    found = read(lines, timezone=LONDON, source_timezone="UTC")
    assert (found.kw[f"{day} {noon}"], found.energy) == (9, 32)


def test_order_of_day_and_month(read, asked):
    doubtful = ["time,kW", "03/04/2024 00:00,1", "03/04/2024 01:00,2"]
    assert asked(doubtful) == "dates"
    assert "2024-03-04 00:00" in read(doubtful, dates="mdy").kw
    assert "2024-04-03 00:00" in read([*doubtful, "13/04/2024 00:00,1"]).kw
    assert "2024-03-04 00:00" in read([*doubtful, "03/14/2024 00:00,1"]).kw
    assert "2024-04-03 00:00" in read(doubtful, ["time,kW", "13/04/2024 00:00,1"]).kw
    assert asked([*doubtful, "13/04/2024 00:00,1", "03/14/2024 00:00,1"]) == "dates"


def test_dates_are_settled_by_rows_far_into_the_file(read):
    times = stamps("2024-04-01", 13 * 1440, 1, "%d/%m/%Y %H:%M")
    found = read(table("time,kW", times, wavy(len(times))))
    assert str(found.dataset.last_date) == "2024-04-13"


@pytest.mark.parametrize("stray", ["1900-01-01 00:00", "9999-12-31 23:30", "2024-02-30 00:00"])
def test_a_stray_stamp_is_unreadable(read, stray):
    found = read(table("time,kW", ["2024-01-15 00:00", stray, "2024-01-15 00:30"], [1, 5, 2]))
    assert list(found.kw.values()) == [1, 2]
    assert [(row["line"], row["text"]) for row in found.rejected] == [("3", f"{stray},5")]


@pytest.mark.parametrize("first_on_new_clock", ["03:00", "03:15"])
def test_ends_without_a_zone_skip_the_spring_hour(read, first_on_new_clock):
    before = 7 if first_on_new_clock == "03:00" else 8
    ends = stamps("2025-03-30 00:15", before, 15)
    ends += stamps(f"2025-03-30 {first_on_new_clock}", 24 - before, 15)
    slots = stamps("2025-03-30", 8, 15) + stamps("2025-03-30 03:00", 16, 15)
    assert read(table("time,kW", ends, wavy(24))).kw == dict(zip(slots, wavy(24), strict=True))


@pytest.mark.parametrize("lacking", ["02:00", "03:00"])
@pytest.mark.parametrize("has_empty_row", [False, True])
def test_hourly_ends_that_skip_the_spring_hour_need_the_zone(read, lacking, has_empty_row):
    ends, kw = stamps("2025-03-30 01:00", 24, 60), wavy(23)
    at = ends.index(f"2025-03-30 {lacking}")
    lines = table("time,kW", ends, [*kw[:at], "", *kw[at:]])
    lines = lines if has_empty_row else [line for line in lines if not line.endswith(",")]
    with pytest.raises(OpenQuestion, match="a skipped hour on 2025-03-30") as raised:
        read(lines)
    assert raised.value.question.choices[0] == PARIS
    found = read(lines, timezone=PARIS)
    assert found.kw == dict(zip(wall_stamps("2025-03-30", 23, PARIS), kw, strict=True))


def test_an_hourly_register_that_skips_the_spring_hour_needs_the_zone(read, asked):
    lines = table("time,kWh", wall_stamps("2025-03-29", 48, PARIS), list(range(100, 148)))
    assert asked(lines) == "timezone"
    assert set(read(lines, timezone=PARIS).kw.values()) == {1}


def test_a_skipped_hour_is_no_question_for_starts_or_for_one_meter_of_many(read):
    assert len(read(table("time,kW", wall_stamps("2025-03-30", 23, PARIS), wavy(23))).kw) == 23
    meters = [f"home {n}" for n in range(20) for _ in range(24)]
    lines = table("meter,time,kW", meters, stamps("2025-03-30 01:00", 24, 60) * 20, wavy(480))
    del lines[2]
    assert len(read(lines).kw) == 479


@pytest.mark.parametrize(
    ("zone", "day", "among"),
    [
        ("America/New_York", "2024-11-03", 1),
        ("America/Chicago", "2024-11-03", 2),
        ("America/Denver", "2024-11-03", 9),
        ("America/Los_Angeles", "2024-11-03", 9),
        (LONDON, "2024-10-27", 1),
        (PARIS, "2024-10-27", 1),
        ("Australia/Sydney", "2024-04-07", 1),
        ("Pacific/Auckland", "2024-04-07", 3),
    ],
)
def test_the_zones_that_most_people_mean_are_offered_first(read, zone, day, among):
    with pytest.raises(OpenQuestion) as raised:
        read(table("time,kW", wall_stamps(day, 25, zone), wavy(25)))
    assert zone in raised.value.question.choices[:among]


def test_an_hour_lost_on_another_night_moves_no_end(read):
    ends = stamps("2025-03-29 00:15", 7, 15) + stamps("2025-03-29 03:00", 17, 15)
    slots = stamps("2025-03-29", 7, 15) + stamps("2025-03-29 02:45", 17, 15)
    assert read(table("time,kW", ends, wavy(24))).kw == dict(zip(slots, wavy(24), strict=True))


def test_stamps_a_few_seconds_off(read):
    times = [f"2024-01-15 {time}" for time in ("00:00:02", "00:29:59", "01:00:01", "01:30:00")]
    assert list(read(table("time,kWh", times, [2, 1, 4, 3])).kw.values()) == [4, 2, 8, 6]


def test_weekly_curves_start_on_monday(read):
    found = read(table("time,kW", stamps("2024-01-14", 48, 60), wavy(48)), period="week")
    assert list(found.curves) == [("meter", "2024-01-08"), ("meter", "2024-01-15")]
    assert found.kw["2024-01-08 Sun 00:00"] == wavy(48)[0]
    assert found.kw["2024-01-15 Mon 01:00"] == wavy(48)[25]
    assert "weekday" not in found.attributes


ZONES = ("America/New_York", "Europe/London")


def in_two_zones(stamp):
    """1 kW for nine days, in which first London's clocks go back and then New York's."""
    times = [local_times("2024-10-26", 9 * 24 + 1, zone) for zone in ZONES]
    zones = [zone for zone, own in zip(ZONES, times, strict=True) for _ in own]
    meters = [zone[:2] for zone in zones]
    return table("meter,tz,time,kWh", meters, zones, [stamp(t) for own in times for t in own], 1)


@pytest.mark.parametrize(
    ("stamp", "options"),
    [
        (lambda time: f"{time:%F %H:%M}", {}),
        (lambda time: f"{time:%F %H:%M}", {"timezone": ZONES[0], "source_timezone": ZONES[0]}),
        (lambda time: f"{time.astimezone(UTC):%FT%H:%M}Z", {}),
        (lambda time: f"{time.astimezone(UTC):%F %H:%M}", {"source_timezone": "UTC"}),
    ],
)
def test_each_meter_keeps_the_clock_of_its_own_zone(read, stamp, options):
    found = read(in_two_zones(stamp), **options)
    assert len(found.energies) == 18
    assert {key: kwh for key, kwh in found.energies.items() if kwh != 24} == {
        ("Am", "2024-11-03"): 25,
        ("Eu", "2024-10-27"): 25,
    }


def test_a_zone_that_is_lacking_or_unknown_is_not_guessed(read, asked):
    lines = in_two_zones(lambda time: f"{time:%F %H:%M}")
    lacking = [line.replace(ZONES[1], "") for line in lines]
    assert asked(lacking) == "timezone"
    assert read(lacking, timezone=ZONES[1]).energies["Eu", "2024-10-27"] == 25
    with pytest.raises(InputError, match="'Europe/Londres' in 'tz' is not a time zone"):
        read([line.replace("London", "Londres") for line in lines], roles={"tz": "zone"})


@pytest.mark.parametrize("order", [1, -1])
def test_a_midnight_that_keeps_its_date_closes_that_day(read, order):
    days = [day[:10] for day in stamps("2024-01-15", 48, 60)]
    header, *rows = table(
        "date,time,kW", days, stamps("2024-01-15 01:00", 48, 60, "%H:%M"), wavy(48)
    )
    found = read([header, *rows[::order]])
    assert found.kw == dict(zip(stamps("2024-01-15", 48, 60), wavy(48), strict=True))


def test_days_of_ends_that_come_newest_first_keep_their_midnights(read):
    header, *rows = table("time,kW", stamps("2024-01-15 01:00", 96, 60), wavy(96))
    found = read([header, *(row for at in (72, 48, 24, 0) for row in rows[at : at + 24])])
    assert found.kw == dict(zip(stamps("2024-01-15", 96, 60), wavy(96), strict=True))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("offset", ["+01:00", "+02:00"])
def test_a_repeated_hour_with_one_offset_keeps_both_passes(read, offset, order):
    times = [time.isoformat() for time in local_times("2024-10-27", 50, "Europe/Paris", 30)]
    sloppy = [time[:-6] + offset if "T02" in time else time for time in times]
    header, *rows = table("time,kWh", sloppy, wavy(50))
    found, clean = read([header, *rows[::order]]), read(table("time,kWh", times, wavy(50)))
    assert (found.kw, found.energy, found.counts) == (clean.kw, sum(wavy(50)), {"accepted": 50})


def test_clocks_up_to_25_count_the_long_day(read):
    days = ["2024-10-26"] * 24 + ["2024-10-27"] * 25
    hours = [f"{hour:02}:00" for hour in (*range(1, 25), *range(1, 26))]
    found = read(table("date,hour,kW", days, hours, list(range(49))), timezone="Europe/Madrid")
    assert found.curves["meter", "2024-10-26"].tolist() == list(range(24))
    assert found.curves["meter", "2024-10-27"].tolist() == [24, 25, 26.5, *range(28, 49)]
