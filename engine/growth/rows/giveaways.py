"""Attributes that give a meter's class away just by being filled in.

A survey asks the age of the heat pump only where there is one. A tree on that answer scores well,
and says nothing about the meters that nobody asked.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.backends.base import MergingPass
from engine.dataset import Attribute, Schema, ShardSource
from engine.dataset.columns import MISSING
from engine.errors import InputError
from engine.growth.checks import check_settings
from engine.growth.compute import Runner
from engine.growth.rows.classes import find_classes
from engine.growth.rows.weights import class_codes, passes_filter
from engine.jit import Array
from engine.tree import FittedSettings, TreeSettings

# It is known for at least this share of one class, and this many times less often for another.
LEAST_KNOWN, TIMES_RARER = 0.25, 10
# Smaller classes are not judged.
FEWEST_METERS = 10


@dataclass(frozen=True, eq=False)
class KnownByClassPass(MergingPass):
    settings: FittedSettings
    attributes: list[Attribute]
    stage = "Looking for attributes that give the class away"

    def start(self) -> Array:
        """By class: its meters, and then those for which each attribute is known."""
        return np.zeros((len(self.settings.classes), 1 + len(self.attributes)))

    def add(self, counts: Array, source: ShardSource) -> None:
        shard = source.load()
        starts, kept = shard.meter_starts()[:-1], passes_filter(self.settings.rows, shard)
        classes = class_codes(self.settings, shard)[starts]
        columns = (shard.column(each)[starts] for each in self.attributes)
        known = [~np.isnan(c) if c.dtype.kind == "f" else c != MISSING for c in columns]
        counted = (classes >= 0) & np.logical_or.reduceat(kept, starts)
        np.add.at(counts, classes[counted], np.column_stack([counted, *known])[counted])


def find_giveaways(
    schema: Schema, shards: Sequence[ShardSource], asked: TreeSettings, runner: Runner
) -> tuple[str, ...]:
    """Only for a class of metered customers, and unless the attributes were chosen by name."""
    target = schema.by_name.get(asked.target)
    is_of_meters = schema.points and schema.has_meters and target and target.varies_by == "meter"
    if asked.use or not is_of_meters:
        return ()
    offered, settings = check_settings(schema, asked)
    suspects = [
        each
        for each in offered.attributes
        if each.varies_by == "meter" and each.has_missing and each.name in schema.by_name
    ]
    if not suspects:
        return ()
    shards = runner.reachable(shards)
    job = KnownByClassPass(find_classes(schema, shards, settings, runner), suspects)
    counts = runner.run(job, shards, 0.02)
    counts = counts[counts[:, 0] >= FEWEST_METERS]
    shares = counts[:, 1:] / counts[:, :1]
    most, least = shares.max(axis=0, initial=0), shares.min(axis=0, initial=1)
    gives_away = (most >= LEAST_KNOWN) & (least * TIMES_RARER <= most)
    names = tuple(each.name for each, found in zip(suspects, gives_away, strict=True) if found)
    if len(names) == len(offered.attributes):
        raise InputError(
            f"Just being filled in gives the class away for {', '.join(names)}, and there is no "
            "other attribute to split on. Tell the classes apart by habits."
        )
    return names
