"""MSCONS load profiles."""

from itertools import pairwise

import pytest

from engine.errors import InputError
from engine.ingest import NeedsFiles, add_to_dataset, propose
from tests.engine.ingest.samples import stamps

TIMES = stamps("2024-01-15", 97, 15, "%Y%m%d%H%M")


def item(obis, value, qualifier="220", offset="?+01"):
    segments = ["LIN+1", f"PIA+5+1-1?:{obis}:SRW"]
    for start, end in pairwise(TIMES):
        dates = [f"DTM+163:{start}{offset}:303", f"DTM+164:{end}{offset}:303"]
        segments += [f"QTY+{qualifier}:{value}", *dates]
    return segments


def message(*segments, location="LOC+172+51234567890", sent="202401160600"):
    head = ["UNH+1+MSCONS:D:04B:UN:2.4c", "BGM+7+D?'1+9", f"DTM+137:{sent}?+00:303", "UNS+D"]
    return [*head, "NAD+DP", location, *segments, "UNT+9+1"]


def interchange(*segments, advice="UNA:+.? '", between=""):
    every = ["UNB+UNOC:3+1:500+2:500+240116:0600+R", *segments, "UNZ+1+R"]
    return advice + between + "".join(f"{segment}'{between}" for segment in every)


@pytest.mark.parametrize(
    ("value", "form"),
    [("0.25", {}), ("0,25", {"advice": "UNA:+,? '", "between": "\r\n"}), ("1:KWT", {"advice": ""})],
)
def test_a_load_profile_with_its_export_and_reactive_energy(read, write, value, form):
    items = (*item("1.29.0", value), *item("2.29.0", 0.1), *item("5.29.0", 7))
    content = interchange(*message(*items), **form)
    found = read(content)
    assert {key: set(kw) for key, kw in found.curves.items()} == {
        ("51234567890", "2024-01-15"): {1}
    }
    assert found.summary["channels_kwh"] == pytest.approx({"import": 24, "export": 9.6})
    assert found.counts == {"accepted": 96, "other_channel": 192}
    assert propose([write(content)]).files[0].layout == "mscons"


def test_stamps_in_utc_need_the_zone(read, asked):
    content = interchange(*message(*item("1.29.0", 0.25, offset="?+00")))
    assert asked(content) == "timezone"
    assert min(read(content, timezone="Europe/Berlin").kw) == "2024-01-15 01:00"


def test_substitutes_are_estimates_until_a_later_message_replaces_them(read):
    first = message(*item("1.29.0", 1, "67"))
    later = message(*item("1.29.0", 0.25), sent="202401200600")
    assert read(interchange(*first)).summary["estimated_readings"] == 96
    found = read(interchange(*later, *first))
    assert (found.energy, found.counts) == (24, {"accepted": 96, "replaced": 96})


def test_unusable_values_and_restatements_add_nothing(read):
    register = ["LIN+2", "PIA+5+1-1?:1.8.0:SRW", "QTY+220:5200", "DTM+7:202401150000?+01:303"]
    own = message(*item("1.29.0", 0.25), *item("1.29.1", 0.2), *item("1.5.0", 1), *register)
    other = message(*item("1.29.0", 9, "20"), location="LOC+172+51234567891")
    found = read(interchange(*own, *other))
    assert (found.energy, found.counts["missing"]) == (24, 96)


def test_quantities_may_follow_from_a_start_and_a_step(read):
    dates = ["DTM+163:202401150000?+01:303", "DTM+672:15:806", "LIN+1", "PIA+5+1-1?:1.29.0*255"]
    quantities = [f"QTY+46:{n}:KWH" for n in range(96)]
    found = read(interchange(*message(*dates, *quantities, location="LOC+172+::87:CH10")))
    assert found.curves["CH10", "2024-01-15"].tolist() == [4 * n for n in range(96)]


@pytest.mark.parametrize(
    ("segments", "problem"),
    [
        (message(*item("1.29.0", 1))[:-1], "is cut short"),
        (message("LIN+1", "PIA+5+1-1?:1.29.0", "QTY+220:1", "DTM+163:x"), "segment 10: 'x' is not"),
        (message("LIN+1", "QTY+220:1"), "no OBIS code"),
        (message("DTM"), "segment 8: DTM lacks a part"),
        (message(*item("3.29.0", 1)), "no load profile of electricity"),
        (["UNH+1+UTILMD:D:11A", "UNT+2+1"], "is EDIFACT UTILMD, not MSCONS"),
    ],
)
def test_faults_are_named(read, segments, problem):
    with pytest.raises(InputError, match=problem):
        read(interchange(*segments))


def document(number, *segments, function=9, sender="990", sent="202401160600"):
    head = ["UNH+1+MSCONS:D:04B:UN:2.4c", f"BGM+7+{number}+{function}", f"DTM+137:{sent}?+00:303"]
    return [*head, f"NAD+MS+{sender}::293", "UNS+D", *segments, "UNT+9+1"]


def profile(number, meter, kwh, **header):
    return document(number, "NAD+DP", f"LOC+172+{meter}", *item("1.29.0", kwh / 96), **header)


def cancellation(number):
    return document("S1", f"RFF+ACW:{number}", "NAD+DP", "LOC+172", function=1, sent="202401170600")


def kwh_by_meter(found):
    return {meter: kwh for (meter, _), kwh in found.energies.items()}


FIRST, SECOND = profile("A", "m1", 24), profile("B", "m2", 48)


@pytest.mark.parametrize(
    "files",
    [
        [FIRST + SECOND + cancellation("A")],
        [FIRST + SECOND, cancellation("A")],
        [cancellation("A"), FIRST, SECOND],
        [FIRST, FIRST, cancellation("A") + SECOND],
        [FIRST, SECOND, profile("A", "m1", 24, function=1)],
    ],
)
def test_a_cancelled_message_gives_no_readings(read, files):
    found = read(*(interchange(*segments) for segments in files))
    assert kwh_by_meter(found) == {"m2": 48}
    assert "1 cancelled message are left out" in " ".join(found.summary["notes"])


def test_a_cancellation_spares_other_senders_and_later_messages(read):
    other, again = profile("A", "m2", 48, sender="991"), profile("A", "m1", 12, sent="202401180600")
    found = read(interchange(*FIRST, *other, *again), interchange(*cancellation("A")))
    assert (kwh_by_meter(found), found.counts) == ({"m1": 12, "m2": 48}, {"accepted": 192})


def test_nothing_but_cancelled_messages(read):
    with pytest.raises(InputError, match="Their messages are cancelled"):
        read(interchange(*FIRST), interchange(*cancellation("A")))


def test_a_message_that_is_added_after_its_cancellation_stays_out(read, write, tmp_path):
    base = read(interchange(*SECOND, *cancellation("A")))
    assert "cancels A from 990, which none of the files holds" in " ".join(base.summary["notes"])
    later = write(interchange(*FIRST, *profile("C", "m3", 12)))
    assert add_to_dataset(base.dataset, [later], tmp_path / "next").energy_kwh == 60


def test_an_added_cancellation_is_not_passed_over(read, write, tmp_path):
    base, later = read(interchange(*FIRST)), write(interchange(*cancellation("A")), "storno.txt")
    with pytest.raises(NeedsFiles, match=r"storno\.txt cancels the message A from 990"):
        add_to_dataset(base.dataset, [later], tmp_path / "next")
