"""New customers' load from profiles that follow the calendar and the weather."""

from datetime import date

import numpy as np
import openpyxl
import polars as pl
import pytest

from engine.dataset import DatasetWriter
from engine.errors import InputError
from engine.growth import fit_tree
from engine.reports import export_profiles, export_tree
from engine.tree import RowFilter, TreeSettings
from engine.tree.storage import load_tree
from tests.engine.heated_homes import HEATING, heated_homes

DATES = np.arange("2025-01-01", "2026-01-01", dtype="datetime64[D]")
DEGREES = np.where(np.arange(365) < 100, 4.0, 18.0)


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    schema, rows = heated_homes()
    with DatasetWriter(tmp_path_factory.mktemp("homes") / "data") as writer:
        writer.add(rows)
        return writer.publish(schema)


def fit(homes, **settings):
    settings = {"question": "customers", "leaves": 2, "folds": 0} | settings
    return fit_tree(homes.schema, homes.shards, TreeSettings(**settings)).tree


@pytest.fixture(scope="module")
def tree(homes):
    return fit(homes)


@pytest.fixture
def load(tree, tmp_path):
    def load(kind="home", degrees=DEGREES, column="temperature", tree=tree, **options):
        (tmp_path / "new.csv").write_text(f"id,kind,annual kWh\na,{kind},8000\n")
        if degrees is not None:
            pl.DataFrame({"date": DATES, column: degrees}).write_csv(tmp_path / "weather.csv")
            options["weather"] = [tmp_path / "weather.csv"]
        result = export_profiles(tree, tmp_path / "new.csv", tmp_path / "out.csv", **options)
        rows = pl.read_csv(result.path)
        by_date = rows.group_by(pl.col("start").str.slice(0, 10)).agg(pl.sum("kwh"))
        return dict(by_date.rows()), result

    return load


def test_a_year_follows_the_weather_and_the_week_and_adds_up(load):
    home, result = load()
    assert sum(home.values()) == pytest.approx(8000) == result.summary.total_kwh
    assert home["2025-02-12"] / home["2025-07-16"] == pytest.approx((0.65 + 0.5) / 0.65, rel=0.05)
    shop, _ = load("shop")
    assert shop["2025-02-12"] / shop["2025-02-16"] == pytest.approx(1.55 / 0.5, rel=0.08)
    assert load(each=True)[0] == pytest.approx(home)
    assert load(column="Air temp (°C)")[0] == home


def test_a_colder_year_uses_more_than_its_annual_energy(load):
    per_kw = 8000 / (365 * 0.65 + 100 * 10 * HEATING)
    added = sum(load(warmer=-3)[0].values()) - 8000
    assert added == pytest.approx(per_kw * 100 * 3 * HEATING, rel=0.15)
    assert "On 100 dates the temperature is outside" in load(warmer=-20)[1].notes[0]


def test_without_weather_the_normal_for_the_time_of_year_is_used(load):
    home, result = load(degrees=None, year=2025)
    assert home["2025-01-15"] > 1.5 * home["2025-07-16"]
    assert "No table gives 'temperature'" in result.notes[0]
    assert sum(load(degrees=None, year=2025, warmer=-3)[0].values()) > 8500


@pytest.mark.parametrize("question", ["customers", "days"])
def test_a_month_gets_its_share_of_a_year(load, homes, question):
    tree, normal = fit(homes, question=question, leaves=4), {"first_date": date(2025, 1, 1)}
    weather = homes.shards[0].load().attributes["temperature"].to_numpy()[:365]
    year, _ = load(tree=tree, degrees=weather)
    january, _ = load(tree=tree, degrees=weather, last_date=date(2025, 1, 31), **normal)
    assert len(january) == 31
    assert sum(january.values()) == pytest.approx(sum(year[day] for day in january), rel=0.05)


def test_what_would_be_wrong_is_refused_with_its_cause(load, homes, tree, tmp_path):
    winter = fit(homes, rows=RowFilter(last_date=date(2024, 2, 29)))
    with pytest.raises(InputError, match=r"2025-04-02 .* does not know those seasons"):
        load(tree=winter)
    with pytest.raises(InputError, match=r"around 64\.4, .* same unit"):
        load(degrees=DEGREES * 1.8 + 32)
    with pytest.raises(InputError, match="lacks 'temperature', which the tree uses, on 73%"):
        load(degrees=np.where(DEGREES < 10, DEGREES, np.nan))
    with pytest.raises(InputError, match="both the first and the last"):
        load(first_date=date(2025, 1, 1))
    with pytest.raises(InputError, match="holds no profiles"):
        load(tree=tree.with_profiles(None, {}))
    assert not (tmp_path / "out.csv").exists()
    assert sum(load(tree=winter, same_pattern=True)[0].values()) == pytest.approx(8000)
    assert load(tree=tree.with_profiles(None, {}), dataset=homes)[0] == pytest.approx(load()[0])


def test_the_size_of_each_customers_file_is_known_before_it_is_written(load, tmp_path):
    def check_room(n_bytes):
        assert not (tmp_path / "out.csv").exists()
        told.append(n_bytes)

    told = []
    _, result = load(each=True, check_room=check_room)
    assert told == [pytest.approx(result.path.stat().st_size, rel=0.15)]


def test_the_tables_and_the_file_hand_the_profiles_over(homes, tree, tmp_path):
    def table(name):
        return pl.read_csv(export_tree(tree, tmp_path / "t.csv", homes, table=name).path)

    home, rows = max(tree.leaves, key=lambda leaf: leaf.meters), homes.shards[0].load()
    evening = table("coefficients").row(
        by_predicate=(pl.col("segment") == home.id) & (pl.col("time") == "18:00"), named=True
    )
    assert [evening[name] for name in tree.profile_terms.names] == home.profile.coefficients[
        :, 3
    ].tolist()
    march = table("months").filter(segment=home.id, month="Mar", day_type="Working day")
    days = (rows.dates.astype("datetime64[M]") == np.datetime64("2024-03")) & np.is_busday(
        rows.dates
    )
    expected = rows.curves[days & (rows.meter_numbers() < 12)].mean(axis=0)
    assert march.row(0)[-4:] == pytest.approx(expected, rel=0.04)
    book = openpyxl.load_workbook(export_tree(tree, tmp_path / "r.xlsx", homes).path)
    assert [book[name].max_row for name in ("Coefficients", "By month")] == [1 + 2 * 4, 1 + 2 * 36]
    saved = export_tree(tree.with_profiles(None, {}), tmp_path / "t.json", homes).path
    assert load_tree(saved).has_profiles
