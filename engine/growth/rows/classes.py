"""Find the classes of a class tree's target, before anything else looks at the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from engine.backends.base import MergingPass
from engine.dataset import Attribute, Schema, ShardSource
from engine.dataset.bands import banded, parse_bands
from engine.dataset.targets import load_unit, target_values
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.growth.rows.sample import HashSample, row_hashes
from engine.growth.rows.thresholds import candidate_thresholds
from engine.growth.rows.weights import passes_filter
from engine.jit import Array
from engine.settings import Band
from engine.tree import FittedSettings, RowFilter

MAX_CLASSES = 200
# A numeric target with no more values than this is a code; with more, it is cut into thirds.
FEW_VALUES = 20
SAMPLE = 16_384
PARTS_OF_THE_DAY = {"night": (0, 6), "morning": (6, 12), "afternoon": (12, 17), "evening": (17, 24)}


@dataclass
class TargetValues:
    sample: HashSample = field(default_factory=lambda: HashSample(SAMPLE))
    # The lowest distinct values, enough to tell whether there are too many classes.
    distinct: Array = field(default_factory=lambda: np.empty(0))

    def merge(self, other: "TargetValues") -> None:
        self.sample.merge(other.sample)
        self.add_distinct(other.distinct)

    def add_distinct(self, values: Array) -> None:
        self.distinct = np.union1d(self.distinct, np.unique(values))[: MAX_CLASSES + 1]


@dataclass(frozen=True)
class TargetPass(MergingPass):
    target: Attribute
    rows: RowFilter
    stage = "Finding the classes"

    def start(self) -> TargetValues:
        return TargetValues()

    def add(self, found: TargetValues, source: ShardSource) -> None:
        shard = source.load()
        values = target_values(shard, self.target)
        is_number = self.target.kind == "numeric"
        known = passes_filter(self.rows, shard) & (
            np.isfinite(values) if is_number else values >= 0
        )
        found.add_distinct(values[known])
        if is_number:
            found.sample.add(row_hashes(shard, [values]), np.ones(shard.n_rows), [values], known)


def find_classes(
    schema: Schema, shards: Sequence[ShardSource], settings: FittedSettings, runner: Runner
) -> FittedSettings:
    """The settings with the classes that occur, and the target's bands if it is a number."""
    name, rows = settings.target, settings.rows
    target = schema.by_name.get(name, Attribute(name))
    if target.kind == "numeric":
        unit = load_unit(schema, name)
        bands = settings.bands.get(name) or _default_bands(target, unit, shards, rows, runner)
        settings = replace(settings, bands={**settings.bands, name: bands})
        target = banded(target, bands)
    codes = runner.run(TargetPass(target, rows), shards, 0.02).distinct
    classes = tuple(target.levels[int(code)] for code in codes)
    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no known value"
        raise InputError(f"The target {name!r} has {found}. A class tree needs at least two.")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"The target {name!r} has more than {MAX_CLASSES} classes.")
    return replace(settings, classes=classes)


def _default_bands(
    target: Attribute, unit: str, shards: Sequence[ShardSource], rows: RowFilter, runner: Runner
) -> tuple[Band, ...]:
    if unit and target.name == "peak time":
        return parse_bands(target.name, PARTS_OF_THE_DAY)
    found = runner.run(TargetPass(target, rows), shards, 0.02)
    if len(found.distinct) <= FEW_VALUES:
        return parse_bands(
            target.name, [(value, value) for value in found.distinct] or [0, 1], unit
        )
    _, weights, values = found.sample.rows()
    edges = candidate_thresholds(values[0], weights, 3, centred=True)
    return parse_bands(target.name, [-np.inf, *edges, np.inf], unit)
