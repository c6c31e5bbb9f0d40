import numpy as np
import polars as pl
import pytest

from engine.errors import Cancelled, InputError
from engine.simulate.households import simulate_households

NIGHT, MORNING, NOON, EVENING = slice(1, 6), slice(12, 15), slice(22, 28), slice(36, 42)


def curves_of(dataset):
    return np.concatenate([shard.load().curves for shard in dataset.shards])


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return simulate_households(tmp_path_factory.mktemp("town") / "homes", n_homes=200)


@pytest.fixture(scope="module")
def mean_kw(town):
    curves = curves_of(town)
    rows = pl.concat(pl.from_arrow(shard.load().attributes) for shard in town.shards)
    return lambda slots, condition: np.nanmean(
        curves[rows.select(condition).to_series().to_numpy(), slots]
    )


def test_it_is_a_labelled_year_of_half_hours_with_gaps(town):
    curves = curves_of(town)
    assert town.schema.simulated
    assert town.schema.slot_labels()[:2] == ["00:00", "00:30"]
    assert (town.last_date - town.first_date).days == 364
    assert town.n_meters == 200
    assert 0.95 < town.n_curves / (200 * 365) < 1
    assert 0 < np.isnan(curves).mean() < 0.02
    assert np.nanmin(curves) >= 0
    assert town.energy_kwh == pytest.approx(np.nansum(curves, dtype=np.float64) / 2)
    assert 3000 < town.energy_kwh / town.n_meters < 7000


def test_the_schema_describes_the_rows(town):
    shards = [shard.load() for shard in town.shards]
    keys = {
        "meter": np.concatenate([shard.meter_keys() for shard in shards]),
        "date": np.concatenate([shard.dates for shard in shards]),
    }
    for attribute in town.schema.attributes:
        values = np.concatenate([shard.column(attribute) for shard in shards])
        missing = np.isnan(values) if attribute.kind == "numeric" else values < 0
        assert missing.any() == attribute.has_missing, attribute.name
        pairs = pl.DataFrame({"key": keys[attribute.varies_by], "value": values})
        assert pairs.n_unique() == pairs["key"].n_unique(), attribute.name


def test_attributes_shape_the_load(mean_kw):
    gas, car = pl.col("heating") == "gas", pl.col("electric car") == "yes"
    storage, cold = pl.col("heating") == "storage heaters", pl.col("temperature (°C)") < 6
    night_rate, solar = pl.col("tariff") == "night rate", pl.col("solar panels") == "yes"
    weekend = pl.col("weekday").is_in(["Sat", "Sun"])
    warm = pl.col("temperature (°C)") > 15
    assert mean_kw(NIGHT, storage & cold) > 2 * mean_kw(NIGHT, storage & warm)
    assert mean_kw(NIGHT, gas & car & night_rate) > 4 * mean_kw(NIGHT, gas & car & ~night_rate)
    assert mean_kw(EVENING, gas & car & ~night_rate) > 2 * mean_kw(EVENING, gas & ~car)
    assert mean_kw(NOON, solar) < 0.5 * mean_kw(NOON, ~solar)
    assert mean_kw(MORNING, gas & weekend) < 0.7 * mean_kw(MORNING, gas & ~weekend)


def test_the_seed_alone_decides_the_curves(tmp_path, monkeypatch):
    def simulate(name, seed):
        return simulate_households(tmp_path / name, seed, n_homes=6, n_days=20)

    first, other = simulate("first", 1), simulate("other", 2)
    monkeypatch.setenv("LOADTREE_SHARD_BYTES", "1")
    again = simulate("again", 1)
    assert len(again.shards) == 6
    np.testing.assert_array_equal(curves_of(first), curves_of(again))
    assert first.energy_kwh != other.energy_kwh


def test_cancelling_leaves_nothing(tmp_path):
    def cancel_halfway(stage, done):
        if done:
            raise Cancelled

    with pytest.raises(Cancelled):
        simulate_households(tmp_path / "homes", progress=cancel_halfway, n_homes=60, n_days=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("sizes", [{"n_homes": 0}, {"n_days": 0}, {"seed": -1}])
def test_impossible_sizes_are_refused(tmp_path, sizes):
    with pytest.raises(InputError, match="at least one"):
        simulate_households(tmp_path / "homes", **sizes)
