"""Units and gaps in the tables that `apply` and `profiles` read."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from engine.dataset import Attribute
from engine.errors import InputError, MissingOption
from engine.reports import export_profiles, export_segments
from engine.tree import LevelSplit, ThresholdSplit
from tests.engine.trees_by_hand import tree_of

DAYS = np.arange("2025-01-01", "2026-01-01", dtype="datetime64[D]")
HOMES = "id,kind,annual kWh\na,home,8000\nb,shop,2000\n"


@pytest.fixture
def tree():
    splits = [LevelSplit("kind", (("home",), ("shop",)), 0, 0), ThresholdSplit("degrees", 5, 1)]
    tree = tree_of(splits, (Attribute("kind", "category", ("home", "shop")), Attribute("degrees")))
    nodes = {n: replace(node, mean_kw=np.ones(24)) for n, node in tree.nodes.items()}
    schema = replace(tree.schema, points=24, step_minutes=60, personal=False)
    return replace(tree, nodes=nodes, schema=schema)


def weather(blank_days):
    return [f"{day},{'' if at < blank_days else at % 20}" for at, day in enumerate(DAYS)]


@pytest.fixture
def profiles(tree, tmp_path):
    def profiles(customers, blank_days=0):
        new, days = tmp_path / "new.csv", tmp_path / "weather.csv"
        new.write_text(customers)
        days.write_text("\n".join(["date,degrees", *weather(blank_days)]))
        result = export_profiles(tree, new, tmp_path / "out.csv", weather=[days], same_pattern=True)
        return pl.read_csv(result.path)["kwh"].sum(), result.notes

    return profiles


@pytest.fixture
def apply(tree, tmp_path):
    def apply(lines):
        (tmp_path / "new.csv").write_text("\n".join(lines))
        result = export_segments(tree, tmp_path / "new.csv", tmp_path / "out.csv")
        return pl.read_csv(result.path)["segment"].to_list(), result.notes

    return apply


@pytest.mark.parametrize(
    "customers",
    [
        "id,kind,annual_k_wh\na,home,8000\nb,shop,2000\n",
        "id,kind,Annual gas kWh,kWh\na,home,15000,8000\nb,shop,0,2000\n",
        "id,kind,annual export kWh,annual kWh,annual peak kW\na,home,1,8000,4\nb,shop,0,2000,3\n",
        "id,kind,annual kWh\na,home,8000 kWh\nb,shop,2 000 kWh\n",
        "id;kind;annual energy\na;home;7,5 MWh\nb;shop;2,5 MWh\n",
        "All figures in MWh\n\nid,kind,annual energy\na,home,8\nb,shop,2\n",
        "id,kind,kWh/year\na,home,8000\nb,shop,2000\n",
        "id,kind,annual energy\n,,MWh\na,home,8\nb,shop,2\n",
        "id,kind,annual energy\n-,-,[kWh]\na,home,8000\nb,shop,2000\n",
    ],
)
def test_the_annual_energy_is_found_with_its_unit(profiles, customers):
    assert profiles(customers)[0] == pytest.approx(10_000)


def test_two_energies_are_a_question_and_two_units_an_error(profiles):
    with pytest.raises(MissingOption, match="one column of annual energy"):
        profiles("id,kind,annual heat kWh,kWh\na,home,15000,8000\n")
    with pytest.raises(InputError, match="line 3: '2 MWh' in 'annual kWh' is not a number"):
        profiles("id,kind,annual kWh\na,home,8000\nb,shop,2 MWh\n")


@pytest.mark.parametrize("header", ["annual ('000 kWh)", "annual kWh/m2"])
def test_a_multiple_or_a_rate_is_no_annual_energy(profiles, header):
    with pytest.raises(InputError, match="a multiple or a rate"):
        profiles(f"id,kind,{header}\na,home,8\n")


def test_a_row_of_units_is_no_customer(apply):
    assert apply(["id,kind,degrees", ",,°C", "a,shop,1", "b,shop,9"]) == ([3, 4], [])


def test_an_empty_split_column_stops_both(apply, profiles, tmp_path):
    with pytest.raises(InputError, match="has no value of 'kind'"):
        apply(["id,kind,degrees", "a,,1", "b,N/A,9"])
    with pytest.raises(InputError, match="has no value of 'kind'"):
        profiles("id,kind,annual kWh\na,,8000\nb,,2000\n")
    assert not (tmp_path / "out.csv").exists()


def test_months_without_weather_stop_both(apply, profiles):
    with pytest.raises(InputError, match=r"lacks 'degrees'.* on 83% of the days"):
        profiles(HOMES, blank_days=304)
    with pytest.raises(InputError, match=r"lacks 'degrees'.* on 83% of the days"):
        apply(["kind,date,degrees", *(f"shop,{row}" for row in weather(304))])


def test_lesser_gaps_are_counted(apply, profiles):
    assert profiles(HOMES + "c,,500\n", blank_days=10)[1][-2:] == [
        "Rows without a value of 'kind': 1 of 3.",
        "Rows without a value of 'degrees': 30 of 1,095.",
    ]
    notes = apply(["id,kind,degrees", "a,shop,", "b,shop,9"])[1]
    assert notes == ["Rows without a value of 'degrees': 1 of 2."]
