import numpy as np
import pandas as pd
import pytest

from engine import CurveTree
from engine.dataset.schema import MONTHS, WEEKDAYS
from engine.tree.rules import branch_label, headline, rule


def fit(values, levels, leaves=2, **settings):
    """A tree on one attribute, whose values each have the given flat load."""
    X = pd.DataFrame({"x": values})
    return CurveTree(leaves, min_meters=1, **settings).fit(X, np.array(levels, float))


def rules(estimator, in_full=False):
    return [rule(estimator.tree_, leaf.id, in_full) for leaf in estimator.tree_.leaves]


def test_arcs_run_round_the_end():
    months = fit(MONTHS, [1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1], cyclic={"x": 12})
    assert rules(months) == ["x is Nov-Feb", "x is Mar-Oct"]
    days = fit(WEEKDAYS, [1, 0, 0, 0, 1, 1, 1], cyclic={"x": 7})
    assert rules(days) == ["x is Fri-Mon", "x is Tue-Thu"]


def test_a_month_that_was_never_seen_inside_an_arc_belongs_to_it():
    tree = fit([1, 2, 3, 4, 5, 6, 7, 11], [1, 1, 0, 0, 0, 0, 0, 1], cyclic={"x": 12})
    assert rules(tree) == ["x is 1-2 or 11", "x is 3-7"]
    assert rules(tree, in_full=True) == ["x is 11-2", "x is 3-10 or a new level or unknown"]
    assert tree.predict(pd.DataFrame({"x": [12, 9]})).tolist() == [[1], [0]]


def test_repeated_conditions_merge_into_a_range():
    tree = fit([10, 20, 30], [0, 5, 20], leaves=3)
    assert rules(tree) == ["x ≤ 10", "x is over 10 up to 20", "x > 20"]
    assert branch_label(tree.tree_, tree.tree_.leaves[1].id) == "x is over 10 up to 20"


def test_ordered_levels_are_cut_in_their_order():
    sizes = ["small", "medium", "large", "huge"]
    tree = fit(pd.Categorical(sizes, sizes, ordered=True), [0, 4, 1, 9])
    assert rules(tree) == ["x is small-large", "x is huge"]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([0, 1, 0], ["x ≤ 1 or unknown", "x > 1"]),
        ([0, 1, 1], ["x ≤ 1", "x > 1 or unknown"]),
        ([0, 0, 1], ["x is known", "x is unknown"]),
    ],
)
def test_missing_values_go_to_either_side_or_alone(levels, expected):
    assert rules(fit([1, 2, np.nan], levels)) == expected


def test_values_never_seen_follow_the_heavier_child_and_the_full_rule_says_so():
    tree = fit(["gas", "oil", "oil"], [0, 1, 1])
    assert rules(tree) == ["x is gas", "x is oil"]
    assert rules(tree, in_full=True) == ["x is gas", "x is oil or a new level or unknown"]
    assert tree.predict(pd.DataFrame({"x": ["wood", None]})).tolist() == [[1], [1]]


def test_long_lists_are_shortened():
    letters = list("abcdefghijkl")
    assert rules(fit(letters, [1] + [0] * 11)) == ["x is a", "x is not a"]
    halves = fit(letters, [1] * 6 + [0] * 6)
    assert rules(halves)[1] == "x is g, h, i or 3 others"
    assert rules(halves, in_full=True)[1] == "x is g, h, i, j, k or l"


def test_a_figure_that_is_not_held_out_says_so():
    assert headline(fit([1, 2], [0, 1]).tree_).endswith("(not validated).")


def test_a_level_that_reads_like_a_list_is_quoted():
    tree = fit(["City, County", "Gas or oil", "State"], [0, 0, 1])
    assert rules(tree)[0] == "x is “City, County” or “Gas or oil”"
