from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter

from engine.analysis import bands
from engine.analysis.confidence import t_95
from engine.analysis.profiles import ProfilePass, Profiles, profile_tree
from engine.analysis.segmented import TreeData
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from engine.tree.routing import Router
from tests.engine.samples import homes

# Where a value has exactly 10% of the weight below it, rounding must not decide.
JUST_UNDER = np.array([0.1, 0.9]) - 1e-12


def profiled(sample, rows_a_shard=100, **settings):
    schema, shard = sample.rows()
    shards = shard.cut(rows_a_shard)
    tree = fit_tree(schema, shards, TreeSettings(leaves=5, folds=0, **settings)).tree
    return tree, shard, profile_tree(tree, shards, Runner())


def plain_margin(curves, weights, units):
    known = ~np.isnan(curves) * weights[:, None]
    mean = np.nansum(curves * known, axis=0) / known.sum(axis=0)
    residuals = np.nan_to_num(curves - mean) * known
    totals = np.array([residuals[units == unit].sum(axis=0) for unit in np.unique(units)])
    n = np.sum([known[units == unit].any(axis=0) for unit in np.unique(units)], axis=0)
    return t_95(n - 1) * np.sqrt((totals**2).sum(axis=0) * n / (n - 1)) / known.sum(axis=0)


def test_t_is_that_of_the_tables():
    degrees = np.array([1, 4, 5, 10, 30, 1000])
    np.testing.assert_allclose(
        t_95(degrees), [12.706, 2.776, 2.571, 2.228, 2.042, 1.962], atol=2e-3
    )


@pytest.mark.parametrize(("n_meters", "n_days", "unit"), [(40, 14, "meter"), (3, 140, "week")])
@pytest.mark.parametrize("weighted", [True, False])
def test_every_node_agrees_with_plain_numpy(n_meters, n_days, unit, weighted):
    sample = homes(1, n_meters, n_days)
    tree, shard, profiles = profiled(sample, scale="day", min_meters=2, use_weights=weighted)
    assert profiles.interval_by == unit
    units = sample.meters if unit == "meter" else (shard.dates.astype(int) + 3) // 7
    weights = shard.weights if weighted else np.ones(shard.n_rows)
    shapes = shard.curves / np.nanmean(np.abs(shard.curves), axis=1, keepdims=True)
    for node, rows in Router(tree.attributes, shard).rows_by_node(tree.nodes):
        profile = profiles.nodes[node]
        for spread, curves in ((profile.kw, shard.curves[rows]), (profile.shape, shapes[rows])):
            by_point = np.broadcast_to(weights[rows, None], curves.shape)
            band = np.nanquantile(
                curves, JUST_UNDER, axis=0, weights=by_point, method="inverted_cdf"
            )
            np.testing.assert_allclose([spread.p10, spread.p90], band, rtol=1e-5)
            expected = plain_margin(curves, weights[rows], units[rows])
            np.testing.assert_allclose(spread.margin, expected, rtol=1e-4)


def test_a_split_explains_only_the_hours_in_which_its_sides_differ():
    sample = homes(2, gaps=0).but(weights=None)
    curves = np.ones_like(sample.Y)
    curves[:, 2] += sample.X.weekday >= 5
    curves[:, 4] += sample.meters % 2 * 1e-3
    _, _, profiles = profiled(sample.but(Y=curves), scale="none", depth=1)
    np.testing.assert_allclose(profiles.nodes[0].split_explains, [0, 0, 1, 0, 0, 0], atol=1e-6)


def test_a_sampled_band_is_close_and_does_not_depend_on_shards(monkeypatch):
    sample = homes(3, n_meters=100, n_days=60)
    monkeypatch.setattr(bands, "SAMPLE_ROWS", 10**6)
    tree, shard, exact = profiled(sample)
    monkeypatch.setattr(bands, "SAMPLE_ROWS", 1000)
    one, other = (profile_tree(tree, shard.cut(size), Runner()).nodes[0].kw for size in (70, 4000))
    np.testing.assert_array_equal(one.p90, other.p90)
    assert (one.p90 != exact.nodes[0].kw.p90).any()
    np.testing.assert_allclose(one.p90, exact.nodes[0].kw.p90, atol=0.2)


def test_customers_are_shown_by_season_and_day_type(tmp_path):
    data = simulate_households(tmp_path / "homes", n_homes=30, n_days=70)
    settings = TreeSettings(leaves=3, folds=0, question="customers")
    tree = fit_tree(data.schema, data.shards, settings).tree
    as_json = TypeAdapter(Profiles)
    profiles = as_json.validate_json(as_json.dump_json(profile_tree(tree, data.shards, Runner())))
    curves = {(curve.season, curve.day_type): curve.kw for curve in profiles.nodes[0].seasons}
    assert len(curves) == 4
    shards = [source.load() for source in data.shards]
    dates, kw = (np.concatenate([getattr(s, name) for s in shards]) for name in ("dates", "curves"))
    chosen = (dates < np.datetime64("2025-03-01")) & ~np.is_busday(dates)
    np.testing.assert_allclose(curves["Winter", "Sat–Sun"], np.nanmean(kw[chosen], 0), rtol=1e-4)

    fewest = min(tree.nodes[child].meters for child in tree.root.children)
    strict = replace(tree, settings=replace(tree.settings, min_meters=fewest + 1))
    shown = profile_tree(strict, data.shards, Runner()).nodes
    with_seasons = {node for node, profile in shown.items() if profile.seasons}
    assert with_seasons == {node.id for node in tree.unpruned.walk() if node.meters > fewest}


def test_sums_by_week_do_not_grow_with_the_rows():
    def size(n_meters):
        schema, shard = homes(1, n_meters, 28).rows()
        schema, shard = replace(schema, has_meters=False), replace(shard, meters=None)
        tree = fit_tree(schema, [shard], TreeSettings(leaves=1, folds=0)).tree
        job = ProfilePass(TreeData(tree, schema, [shard]).segmenter)
        assert job.unit == "week"
        return Runner().run(job, shard.cut(100)).by_week.sums.size

    assert 0 < size(5) == size(50)
