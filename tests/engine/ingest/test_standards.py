"""NEM12 and Green Button."""

import zipfile

import pytest

from engine.errors import InputError


def nem12_day(date, value, flag="A", points=48, updated="20240201000000"):
    return f"300,{date},{','.join([str(value)] * points)},{flag},,,{updated},"


NEM12 = [
    "100,NEM12,202402010000,FROM,TO",
    "200,6001234567,E1E2B1Q1,1,E1,N1,M1,KWH,30,",
    nem12_day(20240115, 0.5, "V"),
    "400,1,44,A,,",
    "400,45,48,S14,,",
    "200,6001234567,E1E2B1Q1,2,E2,N2,M1,Wh,15,",
    nem12_day(20240115, 250, points=96),
    nem12_day(20240116, 0, "N", 96),
    "200,6001234567,E1E2B1Q1,3,B1,N3,M1,kWh,30,",
    nem12_day(20240115, 0.25),
    "200,6001234567,E1E2B1Q1,4,Q1,,M1,kVArh,30,",
    nem12_day(20240115, 9),
    "900",
]


def test_nem12_adds_its_import_streams(read):
    found = read(NEM12)
    assert {key: curve.tolist() for key, curve in found.curves.items()} == {
        ("6001234567", "2024-01-15"): [2] * 48
    }
    assert found.counts == {"accepted": 144, "missing": 96, "other_channel": 96}
    assert (found.summary["estimated_readings"], found.summary["channels_kwh"]["export"]) == (4, 12)


def test_nem12_market_time_is_converted_to_the_zone(read):
    found = read(NEM12, timezone="Australia/Sydney")
    assert (min(found.kw), max(found.kw)) == ("2024-01-15 01:00", "2024-01-16 00:30")
    assert found.values["6001234567", "2024-01-15"]["season"] == "Summer"


def test_nem12_faults_name_their_line(read):
    with pytest.raises(InputError, match="line 3: the 300 record should hold 48 values"):
        read([*NEM12[:2], nem12_day(20240115, 1, points=46)])
    found = read([*NEM12[:3], nem12_day(20240199, 1)])
    assert [row["line"] for row in found.rejected] == ["4"]


def nem12(suffix, *days, minutes=30):
    return [NEM12[0], f"200,6001234567,{suffix},1,{suffix},N1,M1,kWh,{minutes},", *days]


@pytest.mark.parametrize(
    ("old", "points"),
    [
        (nem12("E1", nem12_day(20240115, 9, updated="20240116000000")), 48),
        (nem12("E1", nem12_day(20240115, 9, "E52")), 48),
        (nem12("E1", nem12_day(20240115, 9, points=96, updated="20240116000000"), minutes=15), 96),
        (nem12("D1", nem12_day(20240115, 9, updated="20240301000000")), 48),
        (nem12("F1", nem12_day(20240115, 9)), 48),
    ],
    ids=["earlier", "estimate", "earlier and finer", "average with check meter", "check meter"],
)
def test_nem12_keeps_the_best_version_of_a_day(read, old, points):
    new = nem12("E1", nem12_day(20240115, 0.5))
    for files in ((old, new), ([line.replace(",", ", ") for line in new], old)):
        found = read(*files)
        assert (found.energy, found.counts) == (24, {"accepted": 48, "replaced": points})


def test_nem12_average_serves_on_days_without_the_master(read):
    days = [nem12_day(20240115, 9), nem12_day(20240116, 1)]
    assert read(nem12("E1", nem12_day(20240115, 0.5)) + nem12("D1", *days)[1:]).energy == 24 + 48


def test_nem12_net_restates_import_and_export(read, asked):
    net = nem12("N1", nem12_day(20240115, 0.75), nem12_day(20240116, -1))
    both = nem12("E1", nem12_day(20240115, 1)) + nem12("B1", nem12_day(20240115, 0.25))[1:]
    assert asked(net) == "channel"
    assert read(both, net).energy == 48
    assert read(both, net, channel="net").energy == read(net, channel="net").energy == 36 - 48


def entry(href, content, *related):
    links = "".join(f'<link rel="related" href="{link}"/>' for link in related)
    return f'<entry><link rel="self" href="{href}"/>{links}<content>{content}</content></entry>\n'


def stream(number, direction, value, seconds=3600, point="/UsagePoint/7", **fields):
    """The 25 hours of 3 November 2024 in New York."""
    href = f"{point}/MeterReading/{number}"
    readings = "".join(
        f"<e:IntervalReading><e:timePeriod><e:duration>{seconds}</e:duration><e:start>"
        f"{1730606400 + start}</e:start></e:timePeriod><e:value>{value}</e:value>"
        "</e:IntervalReading>"
        for start in range(0, 25 * 3600, seconds)
    )
    fields = {"flowDirection": direction, "uom": 72, "powerOfTenMultiplier": 1, **fields}
    kind = "".join(f"<e:{name}>{code}</e:{name}>" for name, code in fields.items())
    kind = f"<e:ReadingType>{kind}</e:ReadingType>"
    return [
        entry(f"{href}/IntervalBlock/1", f"<e:IntervalBlock>{readings}</e:IntervalBlock>"),
        entry(href, "<e:MeterReading/>", f"{href}/IntervalBlock", f"/ReadingType/{number}"),
        entry(f"/ReadingType/{number}", kind),
    ]


def feed(*entries):
    return f'<feed xmlns="http://www.w3.org/2005/Atom" xmlns:e="http://naesb.org/espi">{"".join(entries)}</feed>'


POINT = entry("/UsagePoint/7", "<e:UsagePoint/>", "/UsagePoint/7/MeterReading")
NEW_YORK = entry(
    "/LocalTimeParameters/1",
    "<e:LocalTimeParameters><e:dstEndRule>B40E2000</e:dstEndRule><e:dstOffset>3600</e:dstOffset>"
    "<e:dstStartRule>360E2000</e:dstStartRule><e:tzOffset>-18000</e:tzOffset>"
    "</e:LocalTimeParameters>",
)


def test_green_button_follows_its_links_and_its_clock(read):
    found = read(feed(POINT, NEW_YORK, *stream(1, 1, 100), *stream(2, 19, 20)))
    assert {key: curve.tolist() for key, curve in found.curves.items()} == {
        ("/UsagePoint/7", "2024-11-03"): [1] * 24
    }
    assert found.summary["channels_kwh"] == pytest.approx({"import": 25, "export": 5})


def test_green_button_without_a_clock_asks_for_the_zone(read, asked):
    content = feed(POINT, *stream(1, 1, 100))
    assert asked(content) == "timezone"
    assert read(content, timezone="America/New_York").energies == {
        ("/UsagePoint/7", "2024-11-03"): 25
    }


@pytest.mark.parametrize(
    ("other", "points"),
    [
        (stream(2, 4, 80), 24),
        (stream(2, 20, 120), 24),
        (stream(2, 1, 170, uom=38), 24),
        (stream(2, 1, 50_000, accumulationBehaviour=1), 24),
        (stream(2, 1, 40, phase=128), 24),
        (stream(2, 1, 2500, 25 * 3600), 24),
        (stream(2, 1, 25, 900), 96),
    ],
    ids=["net", "total", "demand", "register", "one phase", "daily", "finer"],
)
def test_green_button_streams_that_restate_each_other_are_not_added(read, other, points):
    found = read(feed(POINT, NEW_YORK, *stream(1, 1, 100), *other))
    assert (found.energy, found.dataset.schema.points) == (25, points)


def test_green_button_phases_add_up_where_there_is_no_whole(read):
    phases = (*stream(1, 1, 60, phase=128), *stream(2, 1, 40, phase=64))
    assert read(feed(POINT, NEW_YORK, *phases)).energy == pytest.approx(25)


def test_green_button_meters_are_whole_links(read):
    links = [f"/RetailCustomer/{customer}/UsagePoint/1" for customer in (3, 4)]
    feeds = [
        feed(entry(link, "<e:UsagePoint/>"), NEW_YORK, *stream(1, 1, 100, point=link))
        for link in links
    ]
    assert read(*feeds).energies == {(link, "2024-11-03"): 25 for link in links}


def test_green_button_default_quality_holds_where_a_reading_has_none(read):
    content = feed(POINT, NEW_YORK, *stream(1, 1, 100, defaultQuality=8))
    valid = "<e:ReadingQuality><e:quality>0</e:quality></e:ReadingQuality><e:value>"
    assert read(content.replace("<e:value>", valid, 5)).summary["estimated_readings"] == 20


def test_pages_and_other_xml_in_an_archive_are_passed_over(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        archive.writestr("usage.xml", feed(POINT, NEW_YORK, *stream(1, 1, 100)))
        archive.writestr("customer.xml", feed())
        archive.writestr("usage.html", "<!DOCTYPE html><html><p>Usage<br></html>")
    found = read(tmp_path / "download.zip")
    assert found.energy == 25
    assert sum(note.startswith("Passed over") for note in found.summary["notes"]) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE feed [<!ENTITY a "text">]><feed>&a;</feed>', "declares XML entities"),
        ("<a>" * 40 + "</a>" * 40, "nests over 32 deep"),
        ("<feed>\n<entry></feed>", "line 2: the XML is broken"),
        ("<feed/>", "no interval readings"),
    ],
)
def test_bad_xml(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
