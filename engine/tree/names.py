"""Short names for segments. They are plain text: escape them where they are shown."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from math import inf

import numpy as np

from engine.dataset import Schema
from engine.dataset.habits import SHARE_OF, WINDOWS
from engine.dataset.schema import MINUTES_A_DAY, MONTHS, WEEKDAYS
from engine.jit import Array
from engine.tree import Node, Tree
from engine.tree.conditions import Condition, conditions
from engine.tree.model import ROOT
from engine.tree.rules import number, phrase, plain_phrase

SHORT = 36
LONGEST_WORD = 26
# A curve whose range is below this share of its level has no peak worth naming.
FLAT = 0.25
PARTS_OF_DAY = ((5, "night"), (11, "morning"), (14, "midday"), (17, "afternoon"), (22, "evening"))
YES, NO = {"yes", "true", "y"}, {"no", "false", "n"}
NAMED_SETS = {frozenset(WEEKDAYS[:5]): "weekdays", frozenset(WEEKDAYS[5:]): "weekends"}
# Levels that mean little without their attribute's name.
VAGUE = re.compile(
    r"(?i)[\W\d]*|.{1,2}|low|mid|medium|high|small|large|none|other|flat|(?=.*\d).{,14}"
)
# `(m²)`, but not `(max)`.
UNIT = re.compile(r"(?<=\S) *\((?![a-z ]{3,}\))[^()]{1,6}\)$")
WEATHER = re.compile(r"(?i)(?:air )?temp(?:erature)?(?: \(?(mean|min|max)\)?)?(?: [cf])?")


def segment_names(tree: Tree) -> dict[int, str]:
    """By id, for every node in all of the tree's nested sizes. A user's own name wins.

    No two default names are the same, and a node has the same one at every size.
    """
    tree = tree.unpruned
    by_customer = tree.settings.by_customer
    everything = "meters" if by_customer else f"{tree.schema.period}s"
    if not tree.schema.step_minutes:
        everything = "curves" if tree.schema.points else "rows"
    names = {ROOT: tree.root.name or f"All {everything}"}
    taken = {node.name.casefold() for node in tree.nodes.values()}
    for node in map(tree.nodes.__getitem__, sorted(tree.nodes.keys() - {ROOT})):
        free = (name for name in _candidates(tree, node.id) if name.casefold() not in taken)
        names[node.id] = node.name or next(free)
        taken.add(names[node.id].casefold())
    return names


def condition_parts(condition: Condition) -> tuple[str, str]:
    """A short condition without its verb: `("month", "Nov-Feb")`, `("occupants", "≤ 2")`."""
    name = condition.attribute.name
    test = plain_phrase(condition).removeprefix(f"{name} ").removeprefix("is ")
    if name in WINDOWS and test[-1].isdigit():
        return f"at {name.removeprefix(SHARE_OF)}", f"{test}% of energy"
    return name, test


def _candidates(tree: Tree, node_id: int) -> Iterator[str]:
    """As many of the last conditions as fit, which tell neighbours apart; then longer names."""
    words = {name: _word(condition) for name, condition in conditions(tree, node_id).items()}
    forks = [fork for fork, _ in reversed(tree.path(node_id))]
    telling = list(dict.fromkeys(fork.split.attribute for fork in forks if fork.split))

    def name(n_words: int, *more: str) -> str:
        text = ", ".join([*(words[key] for key in words if key in telling[:n_words]), *more])
        return text[:1].upper() + text[1:]

    fitting = max((n for n in range(1, min(3, len(words)) + 1) if len(name(n)) <= SHORT), default=1)

    def with_trait() -> str:
        if tree.predicts_classes:
            return name(fitting, *_class_trait(tree.settings.classes, tree.nodes[node_id].mean))
        return name(fitting, *_trait(tree, node_id))

    if fitting == 1 and len(with_trait()) <= SHORT:
        yield with_trait()
    yield name(fitting)
    yield with_trait()
    yield name(fitting + 1)
    yield from (f"{name(fitting)} ({copy})" for copy in count(2))


@lru_cache(maxsize=1024)
def _word(condition: Condition) -> str:
    if condition.attribute.name in WINDOWS:
        return phrase(condition)
    name, test = condition_parts(condition)
    name, levels = (_shortened(UNIT.sub("", name).replace("_", " ")), condition.holds.levels)
    if condition.holds.unknown in ("most", "all"):
        return f"{name} {'mostly ' if condition.holds.unknown == 'most' else ''}unknown"
    if condition.attribute.kind == "numeric":
        low, high = condition.above, condition.up_to
        if (low, high) == (-inf, inf):
            return f"{name} {test}"
        weather = WEATHER.fullmatch(name)
        if low != -inf and high != inf:
            span = f"{number(low)}{'–' if low >= 0 else ' to '}{number(high)}"
            # Of a count, `2–4` would seem to include the 2.
            if float(low).is_integer() and not weather:
                span = f"> {number(low)} to {number(high)}"
        else:
            span = f"≤ {number(high)}" if low == -inf else f"> {number(low)}"
        if weather:
            return f"{weather[1] or ''} {span}°".strip()
        return f"{name} {span}"
    if len(levels) == 1 and levels[0].casefold() in YES | NO:
        return name if levels[0].casefold() in YES else f"no {name}"
    if frozenset(levels) in NAMED_SETS:
        return NAMED_SETS[frozenset(levels)]
    test = test.removesuffix(" or unknown").removeprefix("unknown or ").replace("_", " ")
    if ", " in test and "“" not in test:
        # In a name, a comma starts the next condition.
        test = test.replace(", ", "/").replace(" or ", "/")
    if condition.attribute.levels in (MONTHS, WEEKDAYS) and levels:
        return test
    others = set(condition.attribute.levels) - set(condition.levels)
    if len(others) == 1 and len(levels) > 2 and condition.attribute.kind == "category":
        levels = tuple(others)
        test = f"not {levels[0]}".replace("_", " ")
    if len(test) > LONGEST_WORD and len(levels) > 1:
        some = f"{_shortened(levels[0], 21)} +{len(levels) - 1}"
        if VAGUE.fullmatch(levels[0]):
            return f"{name} {some}"
        if condition.holds.unknown == "some":
            return f"{some} or unknown"
        return f"{name} {some}" if len(name) + len(some) < LONGEST_WORD else some
    is_vague = test == "known" or any(map(VAGUE.fullmatch, levels))
    is_vague |= bool(condition.attribute.bands)
    return f"{name} {_shortened(test)}" if is_vague else _shortened(test)


def _shortened(text: str, length: int = LONGEST_WORD) -> str:
    """Cut between words, unless that would leave too little to know the text by."""
    if len(text) <= length:
        return text
    space = text.rfind(" ", length // 2, length)
    return text[: space if space > 0 else length - 1].rstrip(" ,") + "…"


def _class_trait(classes: tuple[str, ...], mix: Array) -> list[str]:
    """The class of most rows, unless it is a bare number or a yes, which would say nothing."""
    likeliest = classes[int(mix.argmax())]
    is_vague = likeliest.casefold() in YES | NO or re.search(r"\d|^.$", likeliest)
    return [] if is_vague or mix.max() <= 0.5 else [f"mostly {_shortened(likeliest)}"]


def _trait(tree: Tree, node_id: int) -> list[str]:
    """When the node's load peaks, unless a sibling has a sharper peak at that time of day."""
    siblings = tree.nodes[tree.parents[node_id]].children
    peaks = {sibling: _peak(tree.schema, tree.nodes[sibling]) for sibling in siblings}
    words, sharpness = peaks[node_id]
    is_outdone = any(other == words and sharper > sharpness for other, sharper in peaks.values())
    return [words] if words and not is_outdone else []


def _peak(schema: Schema, node: Node) -> tuple[str, float]:
    """The peak in words, and how marked it is. Words must hold for both the shape and the kW."""
    if schema.step_minutes is None or np.isnan(node.mean + node.mean_kw).all():
        return "", 0.0
    found = set()
    for curve in (node.mean_kw, node.mean):
        height, level = np.nanmax(curve) - np.nanmin(curve), np.nanmean(np.abs(curve))
        hour = np.nanargmax(curve) * schema.step_minutes % MINUTES_A_DAY / 60
        part = next((part for end, part in PARTS_OF_DAY if hour < end), "night")
        found.add("steady load" if height <= FLAT * level else f"{part} peak")
    if found == {"steady load"}:
        return found.pop(), 0.0
    return found.pop() if len(found) == 1 else "", float(height / level) if level else 0.0
