"""MSCONS load profiles."""

from itertools import pairwise

import pytest

from engine.errors import InputError
from engine.ingest import propose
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
