"""Random curves, written in random ways, are read back the same."""

import gzip
import random
from collections import defaultdict
from datetime import UTC, timedelta

import numpy as np
import pytest

from engine.ingest.readings import spill
from tests.engine.ingest.samples import local_times, stamps, table, wavy

# Each starts the day before a change of the clocks, if the zone has any.
STARTS = [
    ("Europe/Paris", "2024-03-30"),
    ("Europe/London", "2024-10-26"),
    ("America/New_York", "2024-03-09"),
    ("America/Chicago", "2021-11-06"),
    ("Australia/Adelaide", "2024-04-06"),
    ("Asia/Kolkata", "2024-02-28"),
]
PER_KW = {"W": 1000, "kW": 1, "MW": 0.001}


def write_stamp(time, style, order):
    if style == "offset":
        return time.isoformat()
    if style == "utc":
        return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    if style == "epoch":
        return str(int(time.timestamp()))
    return f"{time:{'%d/%m/%Y' if order == 'dmy' else '%m/%d/%Y'} %H:%M}"


def by_day(times, cells, step):
    """A row a meter and day, with periods counted from midnight."""
    periods = 1500 // step
    rows = [["meter", "date", *(f"P{n}" for n in range(1, periods + 1))]]
    for meter, values in cells.items():
        days = defaultdict(list)
        for time, value in zip(times, values, strict=True):
            days[str(time.date())].append(value)
        rows += [[meter, day, *own, *[""] * (periods - len(own))] for day, own in days.items()]
    return rows


@pytest.mark.parametrize("seed", range(60))
def test_round_trip(read, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr("engine.ingest.formats.table.PIECE_BYTES", draw.choice([4000, 2**20]))
    monkeypatch.setattr(spill, "PARTITION_READINGS", draw.choice([100, 10**6]))
    (zone, start), step = draw.choice(STARTS), draw.choice([15, 30, 60])
    times = local_times(start, 4 * 1440 // step, zone, step)
    times = [time for time in times if (time.date() - times[0].date()).days < 3]
    meters = ["0012", "12", "Müller 3"][: draw.randint(2, 3)]
    kw = {
        meter: [
            None if draw.random() < 0.05 and 0 < time.hour < 22 else draw.randint(-8, 400) / 16
            for time in times
        ]
        for meter in meters
    }
    for values in kw.values():
        # Within the repeated hour, only the order of the rows tells the two apart.
        for at, time in enumerate(times):
            if values[at] is None and time.hour < 4:
                values[at] = 1.0

    power, energy = draw.choice(list(PER_KW)), draw.random() < 0.5
    delimiter, mark = draw.choice([(",", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")])
    scale, gap = PER_KW[power] * (step / 60 if energy else 1), draw.choice(["", "NA", "Null"])
    cells = {
        meter: [
            gap if value is None else f"{value * scale:.12f}".replace(".", mark) for value in values
        ]
        for meter, values in kw.items()
    }
    layout, ending = draw.choice(["readings", "meters", "days"]), draw.random() < 0.5
    style, order = draw.choice(["wall", "offset", "utc", "epoch"]), draw.choice(["dmy", "mdy"])
    shift = timedelta(minutes=step * ending)
    written = [
        write_stamp((time.astimezone(UTC) + shift).astimezone(time.tzinfo), style, order)
        for time in times
    ]
    header = "period end" if ending else "time"
    if layout == "days":
        rows = by_day(times, cells, step)
    elif layout == "meters":
        rows = [[header, *meters], *zip(written, *cells.values(), strict=True)]
    else:
        rows = [["meter", header, "value"]]
        rows += [
            [meter, *row] for meter in meters for row in zip(written, cells[meter], strict=True)
        ]
    body = rows[1:] if draw.random() < 0.5 else rows[:0:-1]
    lines = [
        f"Export in {power}{'h' * energy}",
        "",
        *(delimiter.join(row) for row in [rows[0], *body]),
    ]
    content = (
        draw.choice(["\n", "\r\n"])
        .join(lines)
        .encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    )
    found = read(
        gzip.compress(content) if draw.random() < 0.2 else content, timezone=zone, dates=order
    )

    slots = defaultdict(list)
    for meter, values in kw.items():
        for time, value in zip(times, values, strict=True):
            if value is not None:
                slots[f"{meter} {time:%Y-%m-%d %H:%M}"].append(value)
    assert found.kw == pytest.approx(
        {key: np.mean(values) for key, values in slots.items()}, abs=1e-3
    )
    assert found.energy == pytest.approx(sum(map(sum, slots.values())) * step / 60)


def test_spark_gives_what_threads_give(read, monkeypatch, cluster_backend):
    monkeypatch.setattr("engine.ingest.formats.table.PIECE_BYTES", 4000)
    monkeypatch.setattr(spill, "PARTITION_READINGS", 50)
    meters = [f"m{n}" for n in range(6)]
    lines = table(
        "meter,time,kW,temp",
        sorted(meters * 96),
        stamps("2024-01-15", 96) * 6,
        wavy(576),
        wavy(576),
    )
    files = {"attributes": [table("meter,area", meters, list(range(6)))]}
    here, there = (
        read([*lines, "Total"], backend=backend, **files) for backend in (None, cluster_backend)
    )
    assert len(there.dataset.shards) > 1
    assert (there.kw, there.values, there.counts) == (here.kw, here.values, here.counts)
    assert there.dataset.schema == here.dataset.schema
