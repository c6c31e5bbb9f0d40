"""New customers' years, from datasets small enough to work out by hand."""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest

from engine.apply.intervals import ClockIntervals
from engine.apply.same_pattern import unit_profiles
from engine.dataset import Attribute, Schema
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.reports import export_profiles
from engine.tree import LevelSplit, ThresholdSplit
from tests.engine.analysis.tiny import FRIDAY, KIND, SATURDAY, tiny
from tests.engine.trees_by_hand import tree_of

CUSTOMERS = "customer;kind;site;Annual consumption (MWh)\n=a;Home;north;3,5\nb;shop;south;20\n"
CUSTOMERS += "Total;;;23,5\n"
HOURS = np.arange("2025-01-01", "2026-01-01", dtype="datetime64[h]").astype("datetime64[ms]")


@pytest.fixture
def tree():
    """Homes draw 1 to 24 kW by the hour. Shops draw 3 kW when it is cold, and else 1 kW."""
    splits = [
        LevelSplit("kind", (("home",), ("shop",)), 0, 0),
        ThresholdSplit("temperature (mean)", 5, 1),
    ]
    tree = tree_of(splits, (KIND, Attribute("temperature (mean)")))
    kw = {1: np.arange(1.0, 25), 3: np.full(24, 3.0), 4: np.ones(24)}
    nodes = {n: replace(node, mean_kw=kw.get(n, kw[4])) for n, node in tree.nodes.items()}
    schema = replace(
        tree.schema, points=24, step_minutes=60, timezone="Europe/Paris", personal=False
    )
    return replace(tree, nodes=nodes, schema=schema)


@pytest.fixture
def profiles(tree, tmp_path):
    def profiles(customers=CUSTOMERS, hours=HOURS, **options):
        (tmp_path / "new.csv").write_text(customers)
        cold_january = (
            np.where(hours < np.datetime64("2025-02-01"), 0, 10) + np.arange(len(hours)) % 2
        )
        sites = {"North": cold_january * 0, "South": cold_january}
        pl.concat(
            pl.DataFrame({"site": site, "time": hours, "Temperature": degrees})
            for site, degrees in sites.items()
        ).write_csv(tmp_path / "weather.csv")
        options = {"weather": [tmp_path / "weather.csv"], "same_pattern": True, **options}
        result = export_profiles(tree, tmp_path / "new.csv", tmp_path / "out.csv", **options)
        return pl.read_csv(result.path)

    return profiles


def test_each_year_adds_up_to_its_energy_and_the_portfolio_to_their_sum(profiles):
    each, total = profiles(each=True), profiles()
    home, shop = each.partition_by("customer")
    assert (home["customer"][0], len(home)) == ("'=a", 8760)
    assert [home["kwh"].sum(), shop["kwh"].sum()] == pytest.approx([3500, 20000], rel=1e-12)
    np.testing.assert_allclose(total["kw"], home["kw"] + shop["kw"])
    np.testing.assert_allclose(shop["kw"][[0, -1]], np.array([3, 1]) * 20000 / 24 / (31 * 3 + 334))

    hour = home["kw"] / home["kw"][0]
    spring, autumn = (home["start"].str.starts_with(day) for day in ("2025-03-30", "2025-10-26"))
    assert hour.filter(spring).round().to_list() == [1, 2, *range(4, 25)]
    assert hour.filter(autumn).round().to_list() == [1, 2, 3, *range(3, 25)]
    assert home["start"].filter(autumn).str.slice(11)[2:4].to_list() == [
        "02:00+02:00",
        "02:00+01:00",
    ]


@pytest.mark.parametrize(
    ("step", "period", "zone"),
    [(360, "day", "Europe/London"), (30, "week", "Australia/Lord_Howe"), (60, "day", None)],
)
def test_a_year_has_all_of_its_hours_whatever_the_step(step, period, zone):
    points = (7 if period == "week" else 1) * 1440 // step
    year = ClockIntervals.of_year(2024, Schema((), points, step, period, zone))
    assert year.hours.sum() == 366 * 24
    assert year.starts.is_unique().all()
    assert (year.starts[0][:16], year.slots[0], year.slots.max()) == (
        "2024-01-01T00:00",
        0,
        points - 1,
    )


def test_profiles_are_weighted_by_energy_and_do_not_grow_with_the_neighbours():
    weekday = Attribute("weekday", "category", ("Fri", "Sat"))
    rows = [
        ("small", "home", FRIDAY, [1, 1, 0, 2]),
        ("small", "home", SATURDAY, [1, 1, 1, 1]),
        ("large", "home", FRIDAY, [0, 18, 9, 9]),
    ]
    columns = {"weekday": ["Fri", "Sat", "Fri"]}
    data = tiny(rows, columns=columns, attributes=(weekday,), use=("weekday",), scale="meter")
    for rows_too in (data, None):
        found = sorted(unit_profiles(data.tree, rows_too, Runner()).tolist())
        np.testing.assert_allclose(found, [[0.1, 1.9, 0.9, 1.1], [1, 1, 1, 1]], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weather": [], "year": 2025}, r"lacks columns .* 'temperature \(mean\)'"),
        ({"hours": HOURS[:-24]}, "no row for north and 2025-12-31"),
        ({"customers": CUSTOMERS.replace(";20", ";")}, "line 3: 'Annual .*' has no value"),
        ({"customers": CUSTOMERS.replace(";20", ";-20")}, "'b' cannot be scaled to -20000 kWh"),
        ({"customers": CUSTOMERS.replace("=a", "b")}, "'b' twice"),
        ({"customers": CUSTOMERS.replace("Annual", "Monthly")}, "one column of annual energy"),
    ],
)
def test_a_year_that_would_be_wrong_is_refused(profiles, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        profiles(**options)
    assert {path.name for path in tmp_path.iterdir()} == {"new.csv", "weather.csv"}


@pytest.mark.parametrize("areas", [["50", "49", "51", "", "90"], ["40|60|70", "40|45", "40|45"]])
def test_customers_who_are_alike_add_up_as_they_do_one_by_one(tree, tmp_path, areas):
    by_area = ThresholdSplit("area", 50, 0)
    nodes = {n: replace(node, split=by_area) if n == 2 else node for n, node in tree.nodes.items()}
    schema = replace(tree.schema, attributes=(KIND, Attribute("area")))
    tree = replace(
        tree, nodes=nodes | {3: replace(nodes[3], mean_kw=np.arange(24.0))}, schema=schema
    )
    rows = product(["home", "shop", "farm"], areas, [0, 1000, 2500])
    lines = [f"c{n},{kind},{area},{kwh}" for n, (kind, area, kwh) in enumerate(rows)]
    (table := tmp_path / "new.csv").write_text("\n".join(["id,kind,area,annual kWh", *lines]))
    each, total = (
        export_profiles(
            tree, table, tmp_path / f"{each}.parquet", year=2025, each=each, same_pattern=True
        )
        for each in (True, False)
    )
    sums = pl.read_parquet(each.path).group_by("start", maintain_order=True).agg(pl.sum("kw"))
    np.testing.assert_allclose(pl.read_parquet(total.path)["kw"], sums["kw"])
    assert total.notes == each.notes
    assert f"has not seen: {3 * len(areas)} ('farm')" in total.notes[0]
