"""Load metrics of a simulated roll-out, beside plain NumPy and the load that was really drawn."""

import numpy as np
import pytest

from engine.analysis.metrics import load_metrics
from engine.dataset import Attribute
from engine.growth.compute import Runner
from engine.reports.analyses.metrics import Metrics
from engine.reports.analyses.study import Study
from engine.reports.document import Table
from engine.tree import RowFilter
from tests.engine.analysis.tiny import FRIDAY, KIND, tiny

N_METERS, N_DAYS, POINTS = 60, 100, 8
DATES = np.datetime64(FRIDAY) + np.arange(N_DAYS)
random = np.random.default_rng(0)
IS_SHOP = np.arange(N_METERS) % 2 == 1
SHAPES = np.array([[1, 1, 2, 2, 2, 3, 4, 2], [1, 1, 3, 6, 6, 5, 2, 1]])[IS_SHOP.astype(int)]
DRAWN = random.lognormal(0, 0.8, (N_METERS, 1, 1)) * SHAPES[:, None]
DRAWN = (DRAWN * random.uniform(0.8, 1.2, (N_METERS, N_DAYS, POINTS))).astype(np.float32)
# Meters are installed over the first 70 days, and lose 2% of their readings.
INSTALLED = np.arange(N_DAYS) >= random.integers(-5, 70, (N_METERS, 1))
READ = np.where(INSTALLED[..., None] & (random.random(DRAWN.shape) > 0.02), DRAWN, np.nan)


def roll_out(read=READ, installed=INSTALLED, **more):
    rows = [
        (f"m{meter:02}", KIND.levels[int(IS_SHOP[meter])], DATES[day], read[meter, day])
        for meter, day in np.argwhere(installed)
    ]
    return tiny(rows, **more)


def figures(metrics):
    return [row["load"] for row in (*metrics["segments"], metrics["overall"])]


@pytest.mark.parametrize("floor", [1, 5])
def test_metrics_equal_a_plain_calculation(floor):
    groups = (~IS_SHOP, IS_SHOP, slice(None))
    for found, group in zip(
        figures(load_metrics(roll_out(), Runner(), floor)), groups, strict=True
    ):
        read = READ[group].astype(float)
        present, metered = ~np.isnan(read), np.nansum(read, axis=0)
        # Under the privacy rules, no meter's own size may enter the allowance for it.
        sizes = np.nanmean(read, axis=(1, 2)) if floor == 1 else np.ones(len(read))
        share = np.einsum("m,mdp->dp", sizes, present) / sizes.sum()
        used = (share >= share.max() / 2) & (present.sum(axis=0) >= floor)
        full, has_load = metered[used] / share[used], present.any(axis=0)
        assert found["peak_kw"] == pytest.approx(metered.max())
        assert found["base_kw"] == pytest.approx(np.percentile(full, 5))
        assert found["duration_kw"][0] == pytest.approx(full.max())
        assert found["load_factor"] == pytest.approx(metered.sum() / share.sum() / full.max())
        assert found["coverage"] == pytest.approx(
            {
                "mean": present.mean(axis=0)[has_load].mean(),
                "at_peak": present.mean(axis=0).flat[metered.argmax()],
                "time_used": used.sum() / has_load.sum(),
            }
        )


def test_a_roll_out_gives_the_figures_of_the_load_that_was_drawn():
    found, drawn = load_metrics(roll_out(), Runner())["overall"]["load"], DRAWN.sum(axis=0)
    assert found["base_kw"] == pytest.approx(np.percentile(drawn, 5), rel=0.02)
    assert found["load_factor"] == pytest.approx(drawn.mean() / drawn.max(), rel=0.03)
    assert np.percentile(np.nansum(READ, axis=0), 5) < 0.4 * np.percentile(drawn, 5)


@pytest.mark.parametrize("rows", [RowFilter(), RowFilter(levels={"weather": ("cold",)})])
def test_a_meter_in_another_segment_or_filtered_out_is_not_absent(rows):
    is_cold = np.random.default_rng(1).random((N_METERS, N_DAYS)) < 0.5
    drawn = DRAWN * np.where(is_cold, 3, 1)[..., None]
    data = roll_out(
        drawn,
        np.ones_like(INSTALLED),
        columns={"weather": np.where(is_cold, "cold", "mild").ravel()},
        attributes=(KIND, Attribute("weather", "category", ("cold", "mild"))),
        use=("weather",),
        rows=rows,
    )
    cold = max(figures(load_metrics(data, Runner()))[:-1], key=lambda load: load["peak_kw"])
    assert cold["coverage"] == {"mean": 1, "at_peak": 1, "time_used": 1}
    expected = np.percentile((drawn * is_cold[..., None]).sum(axis=0), 5)
    assert cold["base_kw"] == pytest.approx(expected)


def test_the_table_shows_the_coverage_and_a_stored_result_may_lack_it():
    def columns(result):
        shown = Metrics().blocks(result, Study(tree=data.tree))
        table = next(block for block in shown if isinstance(block, Table))
        return {column.title: column.cells[-1].value for column in table.columns}

    data, adapter = roll_out(), Metrics.result_adapter()
    result = load_metrics(data, Runner())
    assert columns(result)["Coverage"] == pytest.approx(np.mean(~np.isnan(READ)))
    for load in figures(result):
        del load["coverage"]
    assert "Coverage" not in columns(adapter.validate_json(adapter.dump_json(result)))
