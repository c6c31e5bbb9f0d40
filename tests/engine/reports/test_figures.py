import json
from dataclasses import replace

import numpy as np
import pytest

from engine.analysis.calendar import segment_calendar
from engine.analysis.drivers import find_drivers
from engine.analysis.meters import meter_days
from engine.analysis.metrics import load_metrics
from engine.analysis.profiles import profile_tree
from engine.dataset import Attribute
from engine.formatting import Unit, significant
from engine.growth.compute import Runner
from engine.reports import figures_calendar, figures_quality, figures_segments
from engine.reports.figures import INK, ChartStyle
from engine.tree import LevelSplit
from engine.tree.scores import scores_by_size
from tests.engine.analysis.tiny import FRIDAY, ROWS, tiny


def all_figures(data):
    style, runner = ChartStyle(data.tree), Runner()
    profiles, drivers = profile_tree(data.tree, data.shards, runner), find_drivers(data, runner)
    calendar, meter = segment_calendar(data, runner), meter_days(data, "b", runner)
    return [
        figures_segments.overlay(style),
        *figures_segments.small_multiples(style, profiles).values(),
        figures_segments.duration_curves(style, load_metrics(data, runner)["segments"]),
        figures_segments.meter_timeline(style, meter),
        figures_segments.meter_in_segment(style, profiles, meter["segments"][0]),
        *figures_calendar.year_grids(style, calendar).values(),
        figures_calendar.shares_by_date(style, calendar),
        figures_quality.drivers_stacked(style, drivers),
        figures_quality.drivers_grid(style, drivers),
        figures_quality.score_by_size(data.tree, scores_by_size(data.tree)),
        figures_quality.explained_by_hour(style, drivers),
    ]


def test_figures_are_plain_data_in_which_users_text_stays_text():
    data = tiny()
    named = {key: replace(node, name=f"<a>%{{y}}$x${key}") for key, node in data.tree.nodes.items()}
    text = json.dumps(
        all_figures(replace(data, tree=replace(data.tree, nodes=named))), allow_nan=False
    )
    assert "&lt;a&gt;%&#123;y}&#36;x" in text
    assert "<a>" not in text


def test_a_fork_may_have_three_children():
    kinds = Attribute("kind", "category", ("home", "shop", "farm"), "meter")
    data = tiny([*ROWS, ("e", "farm", FRIDAY, [9, 1, 1, 1])], attributes=(kinds,), leaves=3)
    leaves = data.tree.leaves
    split = LevelSplit("kind", (("home",), ("farm",), ("shop",)), 0, 0)
    root = replace(data.tree.root, split=split, children=tuple(leaf.id for leaf in leaves))
    tree = replace(data.tree, nodes={node.id: node for node in (root, *leaves)}, order=(0,))
    overlay, *_, by_size, _ = all_figures(replace(data, tree=tree))
    assert (len(overlay["data"]), by_size["data"][0]["x"]) == (3, [1, 3])


def test_a_date_has_its_own_square():
    data = tiny()
    grid = figures_calendar.year_grids(ChartStyle(data.tree), segment_calendar(data, Runner()), 2)[
        2024
    ]
    # The first of January 2024 was a Monday.
    assert [weekday[0] for weekday in grid["data"][0]["z"]] == [None] * 4 + [0.5, 0, None]


def test_a_band_leaves_gaps_empty():
    first, second = ChartStyle(tiny().tree).band([1, 1, np.nan, 1], [2, 3, 4, 5], INK)
    assert (first["y"], second["x"]) == ([2, 3, 1, 1], ["18:00", "18:00"])


@pytest.mark.parametrize(
    ("value", "text"), [(0.99996, "1.00"), (12345.6, "12,346"), (-0.0123, "−0.0123"), (0, "0")]
)
def test_numbers_keep_three_digits(value, text):
    assert significant(value) == text


def test_units_grow_with_the_load():
    assert [Unit.fitting(kw).label for kw in (9_999, 10_000, 2e7)] == ["kW", "MW", "GW"]


def test_segments_are_numbered_in_reading_order_at_each_size(tree):
    for sized in (tree, tree.resized(3)):
        style = ChartStyle(sized)
        expected = [f"{n}. {style.bare_names[leaf.id]}" for n, leaf in enumerate(sized.leaves, 1)]
        assert [style.names[leaf.id] for leaf in sized.leaves] == expected
        assert all(style.names[fork] == style.bare_names[fork] for fork in sized.order)
