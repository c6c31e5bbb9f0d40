"""Any sequence of additions and corrections gives the curves, ledger and tree of one import."""

import os
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from engine.growth import fit_tree
from engine.ingest import FileScope, Mapping, OpenQuestion, add_to_dataset, import_dataset
from engine.ingest.readings import spill
from engine.settings import TreeSettings
from tests.engine.ingest.versions import assert_alike

SEEDS = range(*map(int, os.environ.get("LOADTREE_ADDITION_SEEDS", "0 8").split()))
ZONE = ZoneInfo("Europe/Paris")


class Utility:
    """Sends its meters' readings in the way that a seed chooses, with the faults of real ones."""

    def __init__(self, seed, folder):
        self.draw = draw = Random(seed)
        self.folder, self.n_files = folder, 0
        self.minutes = draw.choice([30, 60])
        self.a_day = 1440 // self.minutes
        # The clocks change on the 15th to 20th day.
        change = draw.choice([datetime(2024, 3, 31), datetime(2024, 10, 27)])
        self.origin = (
            (change - timedelta(draw.randint(15, 20))).replace(tzinfo=ZONE).astimezone(UTC)
        )
        self.is_register = seed % 4 == 1
        self.is_ending = not self.is_register and draw.random() < 0.3
        self.clock = draw.choice(["naive", "offset", "utc"])
        self.directions = draw.choice([[""], [""], ["import", "export"]])
        self.has_tariff, self.has_flags = draw.random() < 0.4, draw.random() < 0.3
        self.is_newest_first = draw.random() < 0.15
        self.meters = [f"MAC{number:04}" for number in range(12)]
        self.sizes = {f"MAC{n:04}": draw.choice([0.3, 0.3, 1, 1, 60, 0]) for n in range(40)}
        self.mapping = Mapping(
            timezone="Europe/Paris",
            period="week" if draw.random() < 0.15 else "day",
            channel=draw.choice([None, "net"]) if self.directions[0] else None,
            cumulative=self.is_register or None,
            drop_estimated=self.has_flags and draw.random() < 0.5,
            holidays=draw.choice([None, "FR"]),
        )
        self.totals = {}

    def kwh(self, meter, direction, slot, revision):
        if not self.is_register:
            noise = Random(f"{meter}{direction}{slot}{revision}").random()
            return self.sizes[meter] * (
                noise + (slot % self.a_day > self.a_day / 2) * int(meter[-1]) / 9
            )
        totals = self.totals.setdefault((meter, direction), [5000.0 * bool(self.sizes[meter])])
        while len(totals) <= slot + 300:
            totals.append(totals[-1] + self.sizes[meter] * (0.1 + self.draw.random()))
        return totals[slot + 300] + 0.01 * revision * bool(self.sizes[meter])

    def stamp(self, slot):
        moment = self.origin + timedelta(minutes=self.minutes * (slot + self.is_ending))
        if self.clock == "utc":
            return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
        local = moment.astimezone(ZONE)
        return local.isoformat() if self.clock == "offset" else f"{local:%Y-%m-%d %H:%M}"

    def readings(self, meters, slots, revision=0, faults=0.002):
        draw, rows = self.draw, []
        header = ["meter", "time", "kWh"] + ["direction"] * bool(self.directions[0])
        header += ["tariff"] * self.has_tariff + ["quality"] * self.has_flags
        for meter in meters:
            for direction in self.directions:
                for slot in slots:
                    value = f"{self.kwh(meter, direction, slot, revision):.3f}"
                    if draw.random() < faults:
                        value = draw.choice(["", "", None, None, "x", "0", "99999", "4000"])
                    row = [meter, self.stamp(slot), value] + [direction] * bool(direction)
                    row += ["AB"[int(meter[-1]) % 2 or slot > 22 * self.a_day]] * self.has_tariff
                    row += ["estimated" if draw.random() < 0.03 else "actual"] * self.has_flags
                    rows += [row] * (value is not None) * (1 + (draw.random() < faults))
        return self.file([header, *rows[:: -1 if self.is_newest_first else 1]])

    def homes(self, meters, column):
        return self.file([["meter", column], *([m, "ABC"[int(m[-2:]) % 3]] for m in meters)])

    def weather(self, days):
        dates = [(self.origin + timedelta(day, 43200)).date() for day in days]
        return self.file(
            [["date", "temperature"], *([str(d), f"{d.day * 0.7:.1f}"] for d in dates)]
        )

    def file(self, rows):
        self.n_files += 1
        path = self.folder / f"{self.n_files}.csv"
        path.write_text("".join(",".join(row) + "\n" for row in rows))
        return path


def changes(utility):
    """The files, the tables and the mapping of the first import, and then of each addition."""
    draw, a_day, meters, mapping = utility.draw, utility.a_day, utility.meters, utility.mapping
    start, end, weather_end = 0, 14 * a_day, 13
    sent = [utility.readings(meters, range(end))]
    tables = [utility.homes(meters, "heating"), utility.weather(range(weather_end))]
    yield sent[:], tables[: draw.randint(0, 2)], mapping
    for number in range(1, 11):
        files, tables = [], []
        kind = draw.choice(
            ["day"] * 5 + ["part", "again", "fix", "fix", "meter", "past", "table", "out"]
        )
        if kind in ("day", "part"):
            end += a_day * draw.choice([0, 0, 0, 0, 0, 5])
            length = a_day * draw.choice([1, 1, 2]) if kind == "day" else draw.randint(3, a_day)
            some = [meter for meter in meters if draw.random() < 0.93]
            files, end = [utility.readings(some, range(end, end + length))], end + length
            if draw.random() < 0.3 and end // a_day > weather_end + 1:
                tables, weather_end = (
                    [utility.weather(range(weather_end, end // a_day))],
                    end // a_day,
                )
        elif kind == "again":
            files = [utility.file([draw.choice(sent).read_text().strip().split(",")])]
        elif kind == "fix":
            first = draw.randrange(start, end - a_day)
            files = [utility.readings(draw.sample(meters, 7), range(first, first + a_day), number)]
        elif kind == "meter":
            meters = [*meters, f"MAC{len(meters):04}"]
            files = [utility.readings(meters[-1:], range(end - draw.randint(1, 9) * a_day, end))]
        elif kind == "past":
            files, start = [utility.readings(meters, range(start - a_day, start))], start - a_day
        elif kind == "table":
            tables = [utility.homes(meters[1:], f"survey{number}")]
        else:
            mapping = replace(mapping, leave_out=tuple(draw.sample(meters, draw.randint(0, 2))))
        for file in files * (kind in ("fix", "again")):
            copies = Mapping(copies=draw.choice(["last", "last", "first", "both"]))
            mapping = mapping.with_choices(FileScope(files=(file.name,)), copies)
        sent += files
        yield files, tables, mapping


def tree_of(dataset):
    tree = fit_tree(
        dataset.schema, dataset.shards, TreeSettings(leaves=5, folds=0, min_meters=1)
    ).tree
    return [node.split for node in tree.nodes.values()], pytest.approx(tree.explained)


@pytest.mark.parametrize("seed", SEEDS)
def test_additions_give_what_one_import_gives(seed, tmp_path, monkeypatch):
    utility = Utility(seed, tmp_path)
    monkeypatch.setattr(spill, "PARTITION_READINGS", utility.draw.choice([3000, 10**6]))
    (files, tables, mapping), *additions = changes(utility)
    version, incremental = import_dataset(files, tmp_path / "first", mapping, tables), []
    for number, (more, more_tables, chosen) in enumerate(additions, 1):
        try:
            newer = add_to_dataset(version, more, tmp_path / f"v{number}", chosen, more_tables)
        except OpenQuestion as asked:
            with pytest.raises(OpenQuestion, match=re.escape(str(asked))):
                import_dataset(files + more, tmp_path / "none", chosen, tables + more_tables)
        else:
            version, files, tables, mapping = newer, files + more, tables + more_tables, chosen
            incremental.append("rebuilt" not in version.origin)
        if number % 5 == 0:
            whole = import_dataset(files, tmp_path / f"whole{number}", mapping, tables)
            assert_alike(version, whole)
    assert tree_of(version) == tree_of(whole)
    # Making all curves again is always right, so it must not be what this test mostly sees.
    assert sum(incremental) > len(incremental) / 2
