"""NEM12 and Green Button."""

import pytest

from engine.errors import InputError


def nem12_day(date, value, flag="A", points=48):
    return f"300,{date},{','.join([str(value)] * points)},{flag},,,20240201000000,"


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


def entry(href, content, *related):
    links = "".join(f'<link rel="related" href="{link}"/>' for link in related)
    return f'<entry><link rel="self" href="{href}"/>{links}<content>{content}</content></entry>\n'


def stream(number, direction, value):
    """The 25 hours of 3 November 2024 in New York."""
    href = f"/UsagePoint/7/MeterReading/{number}"
    readings = "".join(
        f"<e:IntervalReading><e:timePeriod><e:duration>3600</e:duration><e:start>"
        f"{1730606400 + 3600 * hour}</e:start></e:timePeriod><e:value>{value}</e:value>"
        "</e:IntervalReading>"
        for hour in range(25)
    )
    kind = (
        f"<e:ReadingType><e:flowDirection>{direction}</e:flowDirection><e:uom>72</e:uom>"
        "<e:powerOfTenMultiplier>1</e:powerOfTenMultiplier></e:ReadingType>"
    )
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
