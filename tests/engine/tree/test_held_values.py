"""Rules and names mention only what a segment's rows hold, whatever was filtered or edited."""

import re

import numpy as np
import pandas as pd
import pytest

from engine import CurveTree
from engine.analysis.editing import Editor
from engine.dataset.schema import MONTHS, WEEKDAYS
from engine.errors import InputError
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.settings import RowFilter
from engine.tree import LevelSplit
from engine.tree.conditions import conditions
from engine.tree.edits import collapse
from engine.tree.names import segment_names
from engine.tree.routing import Router
from engine.tree.rules import phrase, rule

LEVELS = {
    "month": MONTHS,
    "weekday": WEEKDAYS,
    "heating": ("gas", "oil", "wood", "geothermal"),
    "trade": tuple(f"trade{letter}" for letter in "ABCDEFGHIJKLMNO"),
}


def random_tree(random):
    X = pd.DataFrame({name: random.choice(levels, 1500) for name, levels in LEVELS.items()})
    X["area"] = random.random(len(X))
    for name in ("heating", "trade", "area"):
        X.loc[random.random(len(X)) < random.choice([0, 0.1, 0.8]), name] = None
    X.loc[X["heating"].isna() & (random.random(len(X)) < 0.95), "area"] = None
    effects = (
        random.normal(size=len(X) + 1)[
            pd.factorize(X[name].round(1) if name == "area" else X[name])[0]
        ]
        for name in X
    )
    kept = {
        name: tuple(random.choice(levels, random.integers(2, len(levels)), replace=False).tolist())
        for name, levels in LEVELS.items()
        if random.random() < 0.3 and set(levels) <= set(X[name])
    }
    estimator = CurveTree(12, min_meters=2, cyclic={"month": 12, "weekday": 7})
    given = estimator.set_params(rows=RowFilter(levels=kept)).training(X, sum(effects))
    tree = fit_tree(given.schema, given.shards, given.settings).tree
    with Runner() as runner:
        editor = Editor(given.schema, given.shards, tree.settings, runner)
        by_hand = LevelSplit("month", (MONTHS[:7], MONTHS[7:]), 0, 0)
        try:
            tree = editor.split(collapse(tree, tree.order[-1]), random.choice(tree.order), by_hand)
            tree = editor.grow(tree, 0, 2)
        except InputError:
            pass
    passes = np.all([np.ones(len(X), bool), *(X[name].isin(kept[name]) for name in kept)], axis=0)
    rows = Router(tree.attributes, given.shards[0]).rows_by_node(tree.nodes, np.flatnonzero(passes))
    return tree, {node: X.iloc[own] for node, own in rows}


def mentioned(text, levels):
    """The levels that a text names, with those inside a range such as Nov-Feb."""
    found = {word for word in re.findall(r"\w+", text.lower()) if word in map(str.lower, levels)}
    for first, last in re.findall(r"(\w+)-(\w+)", text):
        if first in levels:
            onwards = levels[levels.index(first) :] + levels
            found |= set(map(str.lower, onwards[: onwards.index(last)]))
    return found


@pytest.mark.parametrize("seed", range(25))
def test_every_value_that_is_mentioned_occurs_and_a_lone_level_is_true_of_most(seed):
    tree, rows = random_tree(np.random.default_rng(seed))
    for node, name in segment_names(tree).items():
        for attribute, condition in conditions(tree, node).items():
            values, text = rows[node][attribute], phrase(condition)
            assert text in rule(tree, node)
            assert ("unknown" in text) == values.isna().any()
            if attribute == "area":
                continue
            held = set(values.dropna().str.lower())
            for words in (text, *name.split(", ")):
                named = mentioned(words, LEVELS[attribute])
                is_negated = re.search(r"(?i)\b(not|none of) ", words)
                assert not named & held if is_negated else named <= held, words
                if len(named) == 1 and words != text and not is_negated and "+" not in words:
                    assert values.str.lower().isin(named).mean() > 0.5, name


def test_a_filtered_arc_names_only_its_own_months_but_in_full_says_where_others_go():
    X = pd.DataFrame({"month": MONTHS * 5})
    summer = RowFilter(levels={"month": ("Jun", "Jul", "Aug")})
    tree = CurveTree(2, cyclic={"month": 12}, rows=summer).fit(X, X["month"] != "Aug").tree_
    assert [rule(tree, leaf.id) for leaf in tree.leaves] == ["month is Jun-Jul", "month is Aug"]
    assert rule(tree, tree.leaves[0].id, in_full=True).startswith("month is Sep-Jul")
