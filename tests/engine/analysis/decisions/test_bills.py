import json

import numpy as np
import polars as pl
import pytest

from engine.errors import InputError
from engine.reports.analyses.bills import CompareBills, read_tariff
from engine.tree import RowFilter
from tests.engine.analysis.decisions.studies import answer, study_of, write

FLAT = {"price": 1}
EVENING = {"name": "Peak", "from": "16:00", "to": "19:00", "days": "Mon-Fri", "price": 3}


def bills(study, tariff, against=FLAT):
    analysis = CompareBills.parse({"tariff": tariff, "against": against})
    return pl.concat(analysis.each_meter(study))["bill"].to_list()


def windowed(*windows, **more):
    return {"price": 1, "windows": list(windows), **more}


@pytest.fixture
def steady(tmp_path):
    """1 kW and 2 kW, from Wednesday 31 January to Saturday 3 February."""
    return study_of(write(tmp_path, np.ones((2, 4, 24)) * [[[1]], [[2]]], first="2024-01-31"))


@pytest.mark.parametrize(
    ("tariff", "bill"),
    [
        (windowed(EVENING), 96 + 3 * 3 * 2),
        (windowed(EVENING | {"to": "6:30 pm", "days": ["wednesday", "SAT"]}), 96 + 2 * 2.5 * 2),
        (windowed(EVENING | {"months": "Nov - Jan"}), 96 + 3 * 2),
        (windowed(EVENING | {"months": [1]}, EVENING | {"months": 2, "price": 0}), 96 + 6 - 6),
        (windowed({"From": "22:30", "To": "06:00", "Price": 0, "Days": "Fri"}), 96 - 7.5),
        ({"price": 0, "demand_charge": 10}, 10 * (1 / 31 + 3 / 29)),
    ],
)
def test_windows_and_charges_by_hand(steady, tariff, bill):
    assert bills(steady, tariff) == pytest.approx([bill, 2 * bill], abs=1e-5)


def test_equal_revenue_scales_every_charge(steady):
    tariff = {"price": 1, "standing_charge": 36}
    found = answer(steady, CompareBills, tariff=tariff, against=FLAT, revenue_neutral=True)
    assert (found["scale"], found["change"], found["over_5_percent"]) == (0.5, 0, 1)
    assert (found["p5"], found["p95"]) == pytest.approx((-0.125 + 0.375 / 20, 0.25 - 0.375 / 20))


def test_a_week_that_lies_in_two_months(tmp_path):
    study = study_of(write(tmp_path, np.ones((2, 1, 168)), first="2024-01-29", period="week"))
    tariff = windowed(EVENING | {"months": "Feb"}, standing_charge=1, demand_charge=31 * 29)
    assert bills(study, tariff)[0] == pytest.approx(168 + 12 + 7 + 3 * 29 + 4 * 31)


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 0), ("2024-10-27", 2)])
def test_days_on_which_the_clocks_change(tmp_path, day, hours):
    kw = np.ones((1, 1, 24))
    kw[0, 0, 1] = 1 if hours else np.nan
    study = study_of(write(tmp_path, kw, first=day, energy=[23 + hours], timezone="Europe/London"))
    one = {"from": "01:00", "to": "02:00", "price": 10}
    assert bills(study, windowed(one)) == [23 + 10 * hours]
    times = np.datetime64(day) + np.arange(-4, 52) * np.timedelta64(30, "m")
    rows = [f"{time}Z,{1000 + 9000 * (str(time)[11:13] < '02' and hours > 0)}" for time in times]
    (tmp_path / "utc.csv").write_text("\n".join(["start,EUR/MWh", *rows]))
    assert bills(study, {"table": str(tmp_path / "utc.csv")}) == [23 + 10 * hours]
    bare = [row.replace("Z", "") for row in rows]
    for top in (["Prices in EUR/MWh", "Times in UTC", "start,price"], ["UTC,price", ",EUR/MWh"]):
        (tmp_path / "titled.csv").write_text("\n".join([*top, *bare]))
        assert bills(study, {"table": str(tmp_path / "titled.csv")}) == [23 + 10 * hours]


def price_file(folder, header="time,price", row="{day} {hour:02}:00,{hour}", skip=None):
    rows = [
        row.format(day=day, hour=hour, end=hour + 1)
        for day in ("2024-01-31", "2024-02-01", "2024-02-02", "2024-02-03")
        for hour in range(24)
        if (day, hour) != skip
    ]
    (folder / "prices.csv").write_text("\n".join([header, *rows]))
    (folder / "tariff.json").write_text(json.dumps({"table": "prices.csv"}), "utf-8-sig")
    return read_tariff(folder / "tariff.json")


def test_a_table_of_prices_as_people_save_it(steady, tmp_path):
    assert bills(steady, price_file(tmp_path))[0] == 4 * 276
    saved = price_file(tmp_path, "Prices\n\nDate;Time;Preis", "{day};{end:02}:00;{hour},5")
    assert bills(steady, saved)[0] == 4 * 288
    with pytest.raises(InputError, match="no price for 2024-02-01 05:00"):
        bills(steady, price_file(tmp_path, skip=("2024-02-01", 5)))
    tariff, path = price_file(tmp_path), tmp_path / "prices.csv"
    path.write_text(path.read_text().replace(",5\n", ",\n").replace(",7\n", ",n/a\n"))
    with pytest.raises(InputError, match="no price for 2024-01-31 05:00"):
        bills(steady, tariff)
    with pytest.raises(InputError, match="several prices for 2024-01-31T00:00"):
        bills(steady, price_file(tmp_path, row="{day} {hour:02}:00,1\n{day} {hour:02}:00,2"))
    with pytest.raises(InputError, match="one column of prices, but has 'north', 'south'"):
        bills(steady, price_file(tmp_path, "time,north,south", "{day} {hour:02}:00,1.5,2.5"))


def test_prices_are_on_the_clock_that_their_header_names(tmp_path):
    kw = np.zeros((1, 1, 24))
    kw[0, 0, 17] = 1
    study = study_of(write(tmp_path, kw, first="2024-02-01", timezone="Europe/London"))
    assert bills(study, price_file(tmp_path, "time (GMT/BST),price")) == [17]
    assert bills(study, price_file(tmp_path, "MTU (CET/CEST),price")) == [18]
    with pytest.raises(InputError, match="says EST, which is not always the time in Europe/London"):
        bills(study, price_file(tmp_path, "time (EST),price"))


def test_weights_and_a_filter_that_empties_a_shard(tmp_path):
    dataset = write(tmp_path, [[[1, 0]], [[0, 1]], [[5, 5]], [[5, 5]]], weights=[3, 1, 1, 1])
    study = study_of(dataset, rows=RowFilter(meters=("m0", "m1")))
    tariff = windowed({"from": "00:00", "to": "12:00", "price": 2})
    found = answer(study, CompareBills, tariff=tariff, against=FLAT)
    assert (found["change"], found["share_over_5_percent"], found["meters"]) == (0.75, 0.75, 2)
    assert bills(study, tariff) == [24, 12]


@pytest.mark.parametrize(
    ("tariff", "cause"),
    [
        (windowed(EVENING, EVENING | {"name": "Late", "from": "18:00"}), "on Monday at 18:00"),
        (windowed(EVENING | {"to": "25:00"}), "Cannot read '25:00' as a time"),
        (windowed(EVENING | {"days": "Mon-Fry"}), "Cannot read 'Mon-Fry' as days"),
        (windowed(EVENING | {"price": "x"}), "windows, 1, price: it should be a valid number"),
        ({"windows": [EVENING]}, "needs a price for the hours that are in no window"),
        ({"price": 1, "standing": 2}, "standing: there is no such key"),
        ({"price": 1, "table": "prices.csv"}, "cannot have a price or windows too"),
    ],
)
def test_bad_input_gets_its_cause(steady, tariff, cause):
    with pytest.raises(InputError, match=cause):
        bills(steady, tariff)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("swiss", [-0.0932, 0.0014, 0.0898, 531, 68]), ("uk", [-0.0225, 0.011, 0.0767, 142, 25])],
)
def test_three_times_the_price_in_the_evening(request, name, expected):
    # The buildings' P5 is -2.25498%. It would round to -2.26% without autumn's repeated hour.
    study = study_of(request.getfixturevalue(name), leaves=3)
    found = answer(
        study, CompareBills, tariff=windowed(EVENING), against=FLAT, revenue_neutral=True
    )
    assert [
        round(found[key], 4) for key in ("p5", "p50", "p95", "compared", "over_5_percent")
    ] == expected
    assert sum(bills(study, FLAT)) == pytest.approx(study.dataset.energy_kwh, abs=0.01)
