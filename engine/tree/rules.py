"""Conditions in an analyst's words. The result is plain text: escape it where it is shown."""

from dataclasses import replace
from datetime import date
from itertools import groupby
from math import inf

import numpy as np

from engine.dataset import Attribute
from engine.dataset.habits import HABITS, WINDOWS
from engine.formatting import count_of
from engine.settings import RowFilter
from engine.tree.conditions import Condition, conditions
from engine.tree.model import ROOT, Tree
from engine.tree.scores import headline_score

LISTED_LEVELS = 4


def headline(tree: Tree) -> str:
    """The score to quote as a sentence, with a caution unless it is held out."""
    count, score = len(tree.leaves), headline_score(tree)
    subject, verb_end = ("1 segment", "s") if count == 1 else (f"{count} segments", "")
    fitted, guess = "in the fitted curves", ""
    if tree.predicts_classes:
        claim, fitted = f"get{verb_end} {score.share:.0%}", "of the fitted rows right"
        claim += " right" * bool(tree.validation)
        guess = f" (always guessing one class: {tree.root.mean.max():.0%})"
    else:
        what = "differences between customers" if score.measure == "customers" else "variation"
        claim = f"explain{verb_end} {score.share:z.0%} of the {what}"
    if tree.validation is None:
        return f"{subject} {claim} {fitted}{guess} (not validated)."
    unseen = tree.validation.held_out
    if score.basis == "flattered":
        caution = "The splits were chosen with them in view, which flatters this score."
        return f"{subject} {claim} on held-out {unseen}{guess}. {caution}"
    return f"{subject} {claim} on {unseen} that the tree has not seen{guess}."


def rule(tree: Tree, node_id: int, in_full: bool = False) -> str:
    """What puts a row in a node.

    The short form cuts long lists of levels, and speaks only of what the node holds.
    In full, it also says where missing values and all other levels go.
    """
    if node_id == ROOT:
        return "all curves" if tree.schema.points else "all rows"
    phrases = [phrase(condition, in_full) for condition in conditions(tree, node_id).values()]
    if len(phrases) > 1:
        phrases = [f"({text})" if " or " in text else text for text in phrases]
    return " and ".join(phrases)


def branch_label(tree: Tree, node_id: int, in_full: bool = False) -> str:
    """The condition on the branch that leads to a node, merged with earlier ones like it."""
    if node_id == ROOT:
        return "all curves" if tree.schema.points else "all rows"
    split = tree.nodes[tree.parents[node_id]].split
    assert split is not None
    return phrase(conditions(tree, node_id)[split.attribute], in_full)


def phrase(condition: Condition, in_full: bool = False) -> str:
    """One condition in words: what the node's rows hold or, `in_full`, all that would pass."""
    name, above, up_to = condition.attribute.name, condition.above, condition.up_to
    if condition.attribute != HABITS.get(name):
        return plain_phrase(condition, in_full)
    if name not in WINDOWS or (above, up_to) == (-inf, inf):
        # A meter that lacks one of the habits that all others have is in no segment.
        return plain_phrase(condition, in_full and condition.attribute.has_missing)
    ends = [f"over {number(above)}"] * (above > -inf) + [f"up to {number(up_to)}"] * (up_to < inf)
    return "% ".join(ends) + name


def plain_phrase(condition: Condition, in_full: bool = False) -> str:
    """The same, always as the attribute's name followed by a test."""
    name, numeric = condition.attribute.name, condition.attribute.kind == "numeric"
    if in_full:
        passing = replace(condition, held=None).holds
        unknown = "some" if condition.missing and passing.unknown == "none" else passing.unknown
    else:
        unknown = condition.holds.unknown
    if unknown == "all":
        new = " or a new level" if in_full and not numeric and condition.unseen else ""
        return f"{name} is unknown{new}"
    test = _range(condition) if numeric else _membership(condition, in_full)
    if unknown == "none":
        return f"{name} {test}"
    # Unknown comes first where it is the usual case, and where it might seem to be negated.
    if (unknown == "most" and not numeric) or test.startswith(("is not ", "is none of ")):
        return f"{name} is unknown or {test.removeprefix('is ')}"
    return f"{name} {test} or unknown"


def filter_in_words(rows: RowFilter) -> str:
    """Which rows a tree is about, without any meter's id. Empty if it is about all of them."""

    def day(when: date) -> str:
        return f"{when.day} {when:%b %Y}"

    parts = [f"{name} is {_listed(list(kept), True)}" for name, kept in rows.levels.items()]
    ends = {"from": rows.first_date, "until": rows.last_date}
    parts += [" ".join(f"{word} {day(when)}" for word, when in ends.items() if when)]
    lists = {"only": rows.meters, "without": rows.excluded_meters}
    parts += [f"{word} {count_of(len(ids), 'listed meter')}" for word, ids in lists.items() if ids]
    parts += ["a selection of meters"] * rows.meters_withheld
    return "; ".join(filter(None, parts))


def number(value: float) -> str:
    """Exactly the value, with no exponent unless it is extreme."""
    if value and not 1e-6 <= abs(value) < 1e15:
        return repr(value)
    return np.format_float_positional(value + 0.0, trim="-")


def _range(condition: Condition) -> str:
    above, up_to = condition.above, condition.up_to
    if above == -inf:
        return "is known" if up_to == inf else f"≤ {number(up_to)}"
    if up_to == inf:
        return f"> {number(above)}"
    return f"is over {number(above)} up to {number(up_to)}"


def _membership(condition: Condition, in_full: bool) -> str:
    attribute, passing = condition.attribute, set(condition.levels)
    named = condition.levels if in_full else condition.holds.levels
    others = [level for level in attribute.levels if level not in passing]
    if not others and len(named) > (0 if in_full else 1):
        return "is known"
    if attribute.kind != "category":
        names = _runs(attribute, set(named))
    elif in_full:
        if condition.unseen and len(named) > max(2, len(others)):
            return _negated(others)
        names = list(named)
    elif len(named) <= LISTED_LEVELS + 1:
        names = list(filter(set(named).__contains__, attribute.levels))
    elif len(others) < LISTED_LEVELS:
        return _negated(others)
    else:
        # The list will be cut short, so it starts with the commonest.
        names = list(named)
    return (
        f"is {_listed([*names, 'a new level'] if in_full and condition.unseen else names, in_full)}"
    )


def _negated(levels: list[str]) -> str:
    return f"is {'none of' if levels[1:] else 'not'} {_listed(levels, True)}"


def _runs(attribute: Attribute, passing: set[str]) -> list[str]:
    """Neighbouring levels as `Nov-Feb`, round the end where the attribute is cyclic."""
    levels = attribute.levels
    if attribute.kind == "cyclic" and levels[0] in passing and levels[-1] in passing:
        start = max(index for index, level in enumerate(levels) if level not in passing) + 1
        levels = levels[start:] + levels[:start]
    runs = [list(run) for passes, run in groupby(levels, passing.__contains__) if passes]
    # A dash between labels such as `10-20` would be misread.
    dash = "-" if all(level.isalnum() for level in levels) else " to "
    return [run[0] if len(run) == 1 else f"{run[0]}{dash}{run[-1]}" for run in runs]


def _listed(names: list[str], in_full: bool) -> str:
    names = [f"“{name}”" if ", " in name or " or " in name else name for name in names]
    if not in_full and len(names) > LISTED_LEVELS + 1:
        names = [*names[: LISTED_LEVELS - 1], f"{len(names) - LISTED_LEVELS + 1} others"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} or {names[-1]}"
