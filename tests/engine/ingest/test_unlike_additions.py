"""Files that join a dataset, but are not written quite as its earlier ones were."""

from dataclasses import replace
from datetime import date, datetime, timedelta

import pytest

from engine.ingest import Mapping, OpenQuestion, add_to_dataset, choices_of, import_dataset
from tests.engine.ingest.versions import assert_alike, rows_of

DMY, MDY = "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"
IDS = ("00123", "00456", "00789")


def days(first, end, kw=1.0, step=30, form="%Y-%m-%d %H:%M", ids=IDS, header="meter,time,kWh"):
    """These days since 20 March 2015, on each of which a meter uses 36 times `kw` in kWh."""
    late = step * ("end" in header)
    rows = [
        f"{meter},{datetime(2015, 3, 20) + timedelta(minutes=minute + late):{form}},"
        f"{kw * (1 + minute // 60 % 2) * step / 60}"
        for meter in ids
        for minute in range(first * 1440, end * 1440, step)
    ]
    return "\n".join([header, *rows, ""])


@pytest.fixture
def added(tmp_path, write):
    def add(earlier, later, first=None, like_one_import=True, **options):
        folder = tmp_path / f"try{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        files = [write(earlier), write(later)]
        base = import_dataset(files[:1], folder / "base", first)
        mapping = replace(choices_of(base), **options)
        version = add_to_dataset(base, files[1:], folder / "next", mapping)
        if like_one_import:
            assert_alike(version, import_dataset(files, folder / "whole", mapping))
        return version

    return add


def notes_of(dataset):
    return " ".join(dataset.origin["summary"]["notes"])


def dates_of(dataset):
    return rows_of(dataset)["date"].unique().sort().to_list()


@pytest.mark.parametrize(("form", "end", "options"), [(MDY, 26, {}), (MDY, 15, {"dates": "mdy"})])
def test_a_files_own_order_of_dates_goes_before_that_of_earlier_ones(added, form, end, options):
    version = added(days(0, 14, form=DMY), days(14, end, form=form), None, not options, **options)
    assert dates_of(version) == [date(2015, 3, 20) + timedelta(day) for day in range(end)]


def test_one_doubtful_day_follows_the_earlier_files(added):
    version = added(days(0, 14, form=DMY), days(14, 15, form=DMY))
    assert (version.last_date, version.n_curves) == (date(2015, 4, 3), 45)


@pytest.mark.parametrize("first", [None, Mapping(dates="dmy")])
def test_one_day_that_follows_on_only_in_the_other_order_is_asked_about(added, first):
    files = days(0, 14, form=DMY), days(14, 15, form=MDY), first, False
    with pytest.raises(OpenQuestion, match="04/03/2015, can be read either way"):
        added(*files)
    assert dates_of(added(*files, dates="mdy"))[-2:] == [date(2015, 4, 2), date(2015, 4, 3)]
    assert dates_of(added(*files, dates="dmy"))[0] == date(2015, 3, 4)


def test_one_day_keeps_the_short_year_first(added):
    files = (days(*span, form="%y/%m/%d %H:%M") for span in ((0, 14), (14, 15)))
    assert added(*files, Mapping(dates="ymd"), False).last_date == date(2015, 4, 3)


def test_a_day_that_comes_late_is_no_question(added):
    earlier = days(0, 16, form=DMY) + days(17, 18, form=DMY).partition("\n")[2]
    assert added(earlier, days(16, 17, form=DMY)).n_curves == 3 * 18


def test_an_order_that_was_given_yields_to_a_file_that_shows_the_other(added, read):
    files = days(12, 14, form=DMY), days(14, 26, form=MDY)
    expected = [date(2015, 4, day) for day in range(1, 15)]
    assert dates_of(added(*files, Mapping(dates="dmy"), False)) == expected
    assert dates_of(read(*files, dates="dmy").dataset) == expected


def test_an_order_that_was_given_stands_against_a_slip_and_full_stops(added, read):
    slip = days(12, 20, form=DMY) + f"{IDS[0]},04/13/2015 00:00,1\n"
    assert dates_of(read(slip, dates="dmy").dataset)[-1] == date(2015, 4, 8)
    files = (days(*span, form="%m.%d.%Y %H:%M") for span in ((12, 14), (14, 16)))
    assert added(*files, Mapping(dates="mdy"), False).last_date == date(2015, 4, 4)


def test_an_earlier_table_of_attributes_keeps_its_order_of_dates(read, write, tmp_path):
    weather = ["date,temp", "01/04/2015,5", "02/04/2015,7"]
    base = read(days(12, 14, form=DMY), attributes=[weather], dates="dmy").dataset
    mapping = replace(choices_of(base), dates="mdy")
    version = add_to_dataset(base, [write(days(14, 15, form=MDY))], tmp_path / "next", mapping)
    assert rows_of(version).filter(meter=IDS[0])["_temp"].to_list()[:2] == [5, 7]


def stamped(first, end, as_ends, **options):
    """Days under a header that does not say whether the stamps are starts or ends."""
    content = days(first, end, header="meter,end,kWh" if as_ends else "meter,time,kWh", **options)
    return content.replace("end", "time")


@pytest.mark.parametrize("were_ends", [False, True])
@pytest.mark.parametrize("was_given", [False, True])
@pytest.mark.parametrize("first_day", [12, 14, 16])
def test_starts_and_ends_may_follow_each_other(added, were_ends, was_given, first_day):
    ids = (*IDS, "00912", "00345")
    files = stamped(0, 14, were_ends, ids=ids), stamped(first_day, 18, not were_ends, ids=ids)
    first = Mapping(stamps="end" if were_ends else "start") if was_given else None
    version = added(*files, first, **({"copies": "last"} if first_day < 14 else {}))
    assert rows_of(version)["kw"].to_list() == [[1, 1, 2, 2] * 12] * 5 * (32 - max(14, first_day))
    assert "Stamps are ends in" in notes_of(version)


def test_files_that_are_cut_beside_midnight_stay_one_series(read):
    header, *rows = days(0, 3, ids=IDS[:1]).splitlines()
    found = read(*([header, *part] for part in (rows[:48], rows[48:49], rows[49:97], rows[97:])))
    assert [kw.tolist() for kw in found.curves.values()] == [[1, 1, 2, 2] * 12] * 3


def test_days_are_not_scattered_over_months_without_asking(added):
    with pytest.raises(OpenQuestion, match="04/03/2015, can be read either way"):
        added(days(0, 14, form=DMY), days(14, 17, form=MDY))


def test_a_corrected_unit_is_not_lost_with_the_headers_case(added):
    files = days(0, 14, 1000), days(14, 15, 1000, header="Meter,Time,KWH"), Mapping(unit="Wh")
    with pytest.raises(OpenQuestion, match="corrected to Wh"):
        added(*files)
    assert added(*files, False, unit="Wh").energy_kwh == pytest.approx(45 * 36)


@pytest.mark.parametrize("header", ["meter,time,kWh", "meter,interval_end,kWh"])
@pytest.mark.parametrize("span", [(6, 8), (13, 15)])
@pytest.mark.parametrize("steps", [(15, 30), (60, 15)])
@pytest.mark.parametrize("copies", ["first", "last", "both"])
def test_files_of_two_steps_count_the_time_that_they_share_once(added, header, span, steps, copies):
    earlier, later = (
        days(0, 14, 1, steps[0], header=header),
        days(*span, 2, steps[1], header=header),
    )
    rows = rows_of(added(earlier, later, copies=copies)).filter(meter=IDS[0])
    later_counts = copies == "last" or (copies == "both" and steps[1] < steps[0])
    doubled = [day for day in range(*span) if later_counts or day >= 14]
    expected = [72 if day in doubled else 36 for day in range(max(14, span[1]))]
    assert rows["kwh"].to_list() == pytest.approx(expected)
    assert (24 * rows["kw"].to_numpy().mean(axis=1)).tolist() == pytest.approx(expected)


def test_ids_that_look_like_numbers_are_not_merged(added):
    files = days(0, 30), days(30, 31, ids=("123.0", "456.0", "789.0"))
    with pytest.raises(OpenQuestion, match="Which column holds the ids there"):
        added(*files)
    version = added(*files, meter="meter")
    assert version.energy_kwh == pytest.approx(93 * 36)
    assert "6 ids differ from another only in case or in zeros" in notes_of(version)


@pytest.mark.parametrize(("was", "now"), [("00123", "123"), ("AB1", "ab1")])
def test_an_id_in_another_spelling_is_pointed_out(added, was, now):
    version = added(days(0, 14, ids=[was, "1230"]), days(14, 15, ids=[now, "1230"]))
    assert "2 ids differ" in notes_of(version)
    assert f"such as {was!r} and {now!r}" in notes_of(version)


def test_a_file_without_ids_is_pointed_out(added):
    later = days(14, 15, ids=[""], header=",time,kWh").replace("\n,", "\n")[1:]
    assert "names no meter" in notes_of(added(days(0, 14), later))


@pytest.mark.parametrize(("kw", "shown"), [(100, "3,600.00"), (0.01, "0.36"), (-1, "-36.00")])
def test_new_days_of_another_size_are_pointed_out(added, kw, shown):
    warning = added(days(0, 14), days(14, 21, kw)).origin["warning"]
    assert f"add {shown} kWh a curve, where the earlier curves have 36.00" in warning
    assert "warning" not in added(days(0, 14), days(14, 21, 5)).origin


@pytest.mark.parametrize(("kw", "unit"), [(1000, "Wh"), (0.001, "MWh")])
def test_new_days_a_thousand_times_off_are_asked_about(added, kw, unit):
    files = days(0, 14), days(14, 21, kw)
    with pytest.raises(OpenQuestion, match="What unit are they in"):
        added(*files)
    corrected = added(*files, like_one_import=False, unit=unit)
    assert corrected.energy_kwh == pytest.approx(21 * 3 * 36)
    assert "warning" not in corrected.origin
    assert "warning" in added(*files, like_one_import=False, unit="kWh").origin


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_metadata_may_outnumber_the_readings_of_a_short_file(added, n_rows):
    above = "Meter id;Kind;From;Until;Unit\n4711;Load;01/03/2015;30/04/2015;kWh\n"
    above += "Tariff;Standard\nRegion;North\n"
    lines = days(0, 15, ids=[""], header=",time,value").replace(",", ";").splitlines(True)
    header, *rows = (line[1:] for line in lines)
    earlier, later = "".join(rows[:672]), "".join(rows[672 : 672 + n_rows])
    version = added(above + header + earlier, above + header + later)
    assert version.energy_kwh == pytest.approx(14 * 36 + sum([0.5, 0.5, 1][:n_rows]))
