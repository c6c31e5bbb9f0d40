"""What was found, in the three to five sentences that open a report.

They are made of figures that the report's tables also give, so they tell nothing that the privacy
rules withhold.
"""

from collections.abc import Iterator
from datetime import datetime

import numpy as np

from engine.analysis.classification import class_base
from engine.analysis.drivers import gain_shares
from engine.formatting import Unit, count_of, day_in_words, percent, significant
from engine.reports.analyses.drivers import WhatDrives
from engine.reports.sections.facts import NodeFacts
from engine.tree import Node
from engine.tree.rules import headline

NAMED_DRIVERS = 3


def findings(facts: NodeFacts) -> list[str]:
    writer = _Findings(facts)
    about = writer.classes() if facts.tree.predicts_classes else writer.load()
    return [*filter(None, about), headline(facts.tree)]


class _Findings:
    """Each sentence is empty where the tree or its data cannot support it."""

    def __init__(self, facts: NodeFacts) -> None:
        self._facts, self._study, self._tree = facts, facts.study, facts.tree
        self._is_split = bool(facts.tree.order)
        self._named = set[int]()

    def load(self) -> Iterator[str]:
        shape = "Load" if self._study.style.in_kw else "The shape of the load"
        yield self._size()
        yield self._drivers(shape)
        yield self._overall_peak()
        yield self._typical_peak()

    def classes(self) -> Iterator[str]:
        tree, mix = self._tree, self._tree.root.mean
        classes, target = tree.settings.classes, f"“{tree.settings.target}”"
        yield (
            f"The commonest class of {target} is “{classes[int(mix.argmax())]}”, with "
            f"{_share(mix.max())} {self._base(tree.root)}."
        )
        yield self._drivers("The class")
        if not self._is_split:
            return
        # The largest term of the information gain: a class that is much commoner in a segment than
        # overall, in more than a handful of rows.
        mixes = np.array([leaf.mean for leaf in tree.leaves])
        weights = np.array([[leaf.weight] for leaf in tree.leaves])
        lifts = np.divide(mixes, mix, out=np.ones_like(mixes), where=mixes * mix > 0)
        row, column = divmod(int(np.argmax(weights * mixes * np.log(lifts))), len(classes))
        leaf = tree.leaves[row]
        yield (
            f"In {self._segment(leaf)}, {_share(leaf.mean[column])} {self._base(leaf)} "
            f"are “{classes[column]}”, against {_share(mix[column])} overall."
        )

    def _base(self, node: Node) -> str:
        tree = self._tree
        base = class_base(tree, node) or f"of the {count_of(node.curves, self._study.noun)}"
        return base + " (by weight)" * (tree.schema.has_weights and tree.settings.use_weights)

    def _segment(self, leaf: Node) -> str:
        """With its name, the first time that it is mentioned."""
        name = f" (“{self._study.style.bare_names[leaf.id]}”)" * (leaf.id not in self._named)
        self._named.add(leaf.id)
        return f"segment {self._tree.numbers[leaf.id]}{name}"

    def _size(self) -> str:
        facts, tree, root = self._facts, self._tree, self._tree.root
        if not self._is_split:
            energy = _amount(root.energy_kwh, facts.energy_unit)
            return f"The curves add up to {energy}." * facts.has_energy
        # Where a segment feeds in more than it draws, shares of the net energy would mislead.
        if root.energy_kwh <= 0 or min(leaf.energy_kwh for leaf in tree.leaves) < 0:
            leaf = max(tree.leaves, key=lambda leaf: leaf.curves)
            share = _share(leaf.curves / root.curves)
            return f"With {share} of the curves, {self._segment(leaf)} is the largest."
        leaf = max(tree.leaves, key=lambda leaf: leaf.energy_kwh)
        energy = _share(leaf.energy_kwh / root.energy_kwh)
        if tree.settings.by_customer and facts.has_meters:
            size = f"{leaf.meters:,} of the {count_of(root.meters, 'meter')}"
        else:
            size = f"{_share(leaf.curves / root.curves)} of the curves"
        return f"With {size}, {self._segment(leaf)} uses the most energy: {energy} of it."

    def _drivers(self, subject: str) -> str:
        if not self._is_split:
            rows = count_of(self._tree.root.curves, self._study.noun)
            return f"The tree has no split, so one segment holds all {rows}."
        shares = gain_shares(self._tree)
        if self._study.dataset:
            drivers = self._study.result(WhatDrives())["attributes"]
            shares = {row["attribute"]: row["gain_share"] for row in drivers}
        (first, share), *others = list(shares.items())[:NAMED_DRIVERS]
        if not others:
            return f"The segments are told apart by {first} alone."
        then = " and ".join(f"{name} ({_share(part)})" for name, part in others)
        return (
            f"{subject} differs most by {first} ({_share(share)} of what the tree explains), "
            f"then by {then}."
        )

    def _overall_peak(self) -> str:
        facts, tree = self._facts, self._tree
        if (load := facts.group_loads.get(tree.root.id)) is None:
            return ""
        moment = datetime.fromisoformat(load["peak_at"])
        text = (
            f"{'All meters together' if facts.has_meters else 'The load'} peaked at "
            f"{_amount(load['peak_kw'], facts.group_unit)} on {day_in_words(moment.date())} at "
            f"{moment:%H:%M}"
        )
        shares = {leaf: s for leaf in tree.leaves if (s := facts.peak_share(leaf)) is not None}
        if not (self._is_split and shares) or min(shares.values()) < 0:
            return f"{text}."
        leaf = max(shares, key=shares.__getitem__)
        if np.isclose(shares[leaf], 1):
            return f"{text},{' all of it' * facts.has_meters} in {self._segment(leaf)}."
        return f"{text}, and {self._segment(leaf)} made {_share(shares[leaf])} of that peak."

    def _typical_peak(self) -> str:
        facts, tree = self._facts, self._tree
        peaks = {node: peak for node in tree.leaves if (peak := facts.typical_peak(node))}
        if not (peaks and (overall := facts.typical_peak(tree.root))):
            return ""

        def written(kw: float, slot: str) -> str:
            at = "at" if tree.schema.step_minutes else "at point"
            return f"{_amount(kw, facts.meter_unit)}{' a meter' * facts.has_meters} {at} {slot}"

        if not self._is_split:
            return f"The mean load peaks at {written(*overall)}."
        leaf = max(peaks, key=lambda leaf: peaks[leaf][0])
        return (
            f"The mean load peaks highest in {self._segment(leaf)}: {written(*peaks[leaf])}, "
            f"against {written(*overall)} for all curves."
        )


def _share(share: float) -> str:
    """In whole percent, unless that would make a part seem to be all or nothing."""
    return percent(share, int(0 < share < 0.01 or 0.99 < share < 0.9995))


def _amount(value: float, unit: Unit) -> str:
    return f"{significant(value / unit.divisor)}\xa0{unit.label}"
