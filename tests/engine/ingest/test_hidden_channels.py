"""Channels that pass for attributes or for meters are asked about, in whatever words."""

import random

import pytest

from engine.ingest import Mapping, OpenQuestion
from engine.ingest.formats import table as tables
from tests.engine.ingest.samples import stamps, table

TIMES = stamps("2024-05-13", 72, 60)


def load(seed, hours=range(24), count=72):
    draw = random.Random(seed)
    return [draw.randint(100, 900) / 1000 * (n % 24 in hours) for n in range(count)]


LOAD, SUN = load(0), load(1, range(9, 16))
NET = [out or taken for taken, out in zip(LOAD, SUN, strict=True)]
TAKEN = sum(NET) - sum(SUN)


def stacked(header, series, times=TIMES):
    labels = [label for label in series for _ in times]
    return table(header, times * len(series), labels, [v for own in series.values() for v in own])


def answering(read, lines, **answers):
    """Import with these answers, each of which must be asked for."""
    mapping = Mapping()
    for field, answer in answers.items():
        with pytest.raises(OpenQuestion) as raised:
            read(lines, **vars(mapping))
        assert raised.value.question.field == field
        mapping = mapping.answered(raised.value.question, answer)
    return read(lines, **vars(mapping))


@pytest.mark.parametrize(
    ("header", "taken", "given"),
    [
        ("Suunta", "osto", "myynti"),
        ("Kod", "180", "280"),
        ("Laji", "T1 osto", "T1 myynti"),
        ("Status", "osto", "myynti"),
    ],
)
def test_exports_that_never_share_a_time_with_imports(read, header, taken, given):
    lines = table(f"time,{header},kWh", TIMES, [given if out else taken for out in SUN], NET)
    assert answering(read, lines, roles="label", imports=[taken]).energy == pytest.approx(TAKEN)
    kept = answering(read, lines, roles="attribute")
    assert kept.energy == pytest.approx(sum(NET))


def test_exports_that_alone_have_a_mark(read):
    lines = table("time,Jel,kWh", TIMES, ["V" if out else "" for out in SUN], NET)
    assert answering(read, lines, roles="label", labels="export").energy == pytest.approx(TAKEN)


def test_a_minus_is_a_label_and_not_a_missing_cell(read, asked):
    lines = table("time,Jel,kWh", TIMES, ["-" if out else "+" for out in SUN], NET)
    assert (asked(lines), asked(lines, labels={"Jel": {"+": "import"}})) == ("roles", "labels")
    found = read(lines, labels={"Jel": {"+": "import", "-": "export"}})
    assert found.energy == pytest.approx(TAKEN)


def test_exports_at_any_hour_that_begin_after_the_first_rows(read, asked):
    values, labels = load(2, count=7200), ["osto"] * 7000 + ["myynti", "osto"] * 100
    lines = table("time,Suunta,kWh", stamps(TIMES[0], 7200, 60), labels, values)
    assert len("".join(lines[:7000])) > tables.HEAD_BYTES
    assert asked(lines) == "roles"
    found = read(lines, labels={"Suunta": {"osto": "import", "myynti": "export"}})
    assert found.energy == pytest.approx(sum(values) - sum(values[7000::2]))


@pytest.mark.parametrize(("high", "hours"), [("vysoky", range(6, 22)), ("Peak", range(16, 19))])
def test_tariffs_are_not_asked_about(read, high, hours):
    labels = [high if n % 24 in hours else "nizky" for n in range(72)]
    assert read(table("time,Pasmo,kWh", TIMES, labels, LOAD)).energy == pytest.approx(sum(LOAD))


def test_a_customer_s_meter_of_gas_in_kwh(read):
    series = {"85910000011,elektrina": LOAD, "85910000028,plyn": load(2)}
    lines = stacked("time,meter,Komodita,kWh", series)
    found = answering(read, lines, roles="label", imports=["elektrina"])
    assert (found.dataset.n_meters, found.energy) == (1, pytest.approx(sum(LOAD)))


@pytest.mark.parametrize(
    ("header", "others"),
    [
        ("Stream ID", {2: load(2)}),
        ("Meter ID", {2: SUN}),
        ("Meter ID", {2: load(2), 3: [a - b for a, b in zip(LOAD, load(2), strict=True)]}),
    ],
)
def test_a_few_numbers_under_the_header_of_an_id(read, header, others):
    lines = stacked(f"time,{header},kWh", {1: LOAD, **others})
    assert answering(read, lines, meter="", imports=["1"]).energy == pytest.approx(sum(LOAD))
    assert answering(read, lines, meter=header).dataset.n_meters == 1 + len(others)


def test_numbers_that_take_turns_under_the_header_of_an_id(read):
    lines = table("time,meter,kWh", TIMES, [1 + (7 <= n % 24 < 23) for n in range(72)], LOAD)
    found = answering(read, lines, meter="")
    assert (found.dataset.n_meters, found.energy) == (1, pytest.approx(sum(LOAD)))


def test_a_numbered_export_that_comes_after_the_first_rows(asked):
    series = {1: load(2, count=7200), 2: load(3, range(9, 16), 7200)}
    assert asked(stacked("time,meter,kWh", series, stamps(TIMES[0], 7200, 60))) == "meter"


@pytest.mark.parametrize(("header", "count"), [("meter", 2), ("site_id", 3), ("id", 5)])
def test_unrelated_meters_are_not_asked_about(read, header, count):
    lines = stacked(f"time,{header},kWh", {n: load(n) for n in range(1, count + 1)})
    assert read(lines).dataset.n_meters == count


@pytest.mark.parametrize(
    ("names", "unit", "last"),
    [
        (["Halozat", "Akku", "Szivattyu", "Auto", "Sauna"], "kW", load(5)),
        ([f"Csatorna {n}" for n in range(1, 6)], "kW", SUN),
        (["Vetel", "Kemence", "Malom", "Daru", "Akku"], "MW", [kw - 0.5 for kw in load(5)]),
    ],
)
def test_five_channels_in_one_unit(read, names, unit, last):
    columns = [f"{name} ({unit})" for name in names]
    lines = table(",".join(["time", *columns]), TIMES, LOAD, *map(load, (2, 3, 4)), last)
    found = answering(read, lines, value=columns[:1])
    assert found.energy == pytest.approx(sum(LOAD) * {"kW": 1, "MW": 1000}[unit])
    assert read(lines, layout="meters").dataset.n_meters == 5


@pytest.mark.parametrize("other", [[11] * 48 + [16] * 24, SUN])
def test_a_unit_does_not_make_a_limit_or_an_export_the_load(read, other):
    lines = table("time,Jauda (kW),Paterins", TIMES, other, LOAD)
    found = answering(read, lines, value=["Paterins"], unit="kWh")
    assert found.energy == pytest.approx(sum(LOAD))
