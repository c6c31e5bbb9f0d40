"""Random curves that follow a planted tree: the workload for benchmarks and recovery tests."""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from engine.dataset import Attribute, Dataset, DatasetWriter, Schema, Shard, files
from engine.dataset.schema import MINUTES_A_DAY
from engine.dataset.storage import Storage
from engine.dataset.store import WrittenShard, rows_a_shard
from engine.errors import InputError
from engine.growth.checks import MAX_LEVELS
from engine.growth.compute import Compute, Runner
from engine.growth.node_stats import describe
from engine.growth.rows.weights import RowWeighter
from engine.jit import Array
from engine.progress import Progress, silent
from engine.settings import check_count
from engine.tree import FittedSettings, LevelSplit, Split, ThresholdSplit, Tree
from engine.tree.conditions import Condition
from engine.tree.model import ROOT, BareNode
from engine.tree.routing import Router, Routes
from engine.tree.storage import tree_to_dict

PLANTED_TREE = "planted.json"
BASE_KW = 2.0
NOISE_KW = 0.3
ROOT_EFFECT_KW = 0.3
# Each level of the tree has this share of the effect of the one above.
FADING = 0.8
HARMONICS = 4


@dataclass(frozen=True, eq=False)
class Plant:
    schema: Schema
    nodes: dict[int, BareNode]
    seed: int

    @classmethod
    def random(
        cls,
        points: int = 144,
        numeric: int = 10,
        categorical: int = 10,
        levels: int = 50,
        depth: int = 4,
        seed: int = 0,
    ) -> "Plant":
        check_count("The number of points", points, 1, MINUTES_A_DAY)
        check_count("The number of numeric attributes", numeric, 0, 1000)
        check_count("The number of categorical attributes", categorical, 0, 1000)
        check_count("The number of attributes", numeric + categorical, 1)
        check_count("The number of levels", levels, 2, MAX_LEVELS)
        check_count("The depth", depth, 0, 12)
        check_count("The seed", seed, 0)
        labels = tuple(f"L{level:0{len(str(levels))}}" for level in range(1, levels + 1))
        attributes = tuple(Attribute(f"number{n + 1}") for n in range(numeric)) + tuple(
            Attribute(f"category{n + 1}", "category", labels) for n in range(categorical)
        )
        schema = Schema(
            attributes, points, MINUTES_A_DAY / points, simulated=True, default_scale="none"
        )
        random = np.random.default_rng(seed)
        nodes = {ROOT: BareNode(BASE_KW + ROOT_EFFECT_KW * _wave(points, random))}
        anything = [replace(Condition.anything(a), above=0.0, up_to=1.0) for a in attributes]
        waiting = [(ROOT, 0, anything)]
        for node, level, conditions in waiting:
            open_ones = [
                c for c in conditions if c.attribute.kind == "numeric" or len(c.levels) > 1
            ]
            if level == depth or not open_ones:
                continue
            chosen = open_ones[random.integers(len(open_ones))]
            split, mean = _random_split(chosen, random), nodes[node].mean
            effect = ROOT_EFFECT_KW * FADING**level * _wave(points, random)
            children = (len(nodes), len(nodes) + 1)
            nodes[node] = BareNode(mean, split, children)
            for side, child in enumerate(children):
                nodes[child] = BareNode(mean + (effect if side else -effect))
                narrowed = [c.narrowed(split, side) if c is chosen else c for c in conditions]
                waiting.append((child, level + 1, narrowed))
        return cls(schema, nodes, seed)

    def rows(self, n_rows: int, stream: int = 0) -> Shard:
        """Random rows that follow the tree. Each `stream` gives different ones."""
        random = np.random.default_rng([self.seed, 1, stream])
        columns = {}
        for attribute in self.schema.attributes:
            if attribute.kind == "numeric":
                columns[attribute.name] = pa.array(random.random(n_rows))
            else:
                codes = random.integers(len(attribute.levels), size=n_rows, dtype=np.int16)
                columns[attribute.name] = pa.DictionaryArray.from_arrays(
                    codes, list(attribute.levels)
                )
        shard = Shard(n_rows, pa.table(columns))
        curves = random.standard_normal((n_rows, self.schema.points), np.float32)
        curves *= NOISE_KW
        curves += self.expected_curves(shard)
        return replace(shard, curves=curves, energy_kwh=curves.mean(axis=1, dtype=np.float64) * 24)

    def write_shard(self, folder: str, piece: tuple[int, range]) -> WrittenShard:
        number, rows = piece
        return WrittenShard.write(f"{folder}/{number:06}.arrow", self.rows(len(rows), number))

    def expected_curves(self, shard: Shard) -> Array:
        router = Router(self.schema.by_name, shard)
        means = np.array([self.nodes[node].mean for node in range(len(self.nodes))], np.float32)
        return means.take(router.leaf_of_rows(Routes(router.attributes, self.nodes)), axis=0)


def generate(
    out: str | Path,
    n_curves: int,
    plant: Plant,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Write a dataset shard by shard, with the planted tree in its folder."""
    if n_curves < 1:
        raise InputError(f"The number of curves must be at least 1, not {n_curves}.")
    schema, size = plant.schema, rows_a_shard(plant.schema.points, len(plant.schema.attributes))
    pieces = [range(n_curves)[start : start + size] for start in range(0, n_curves, size)]
    with Runner(compute, progress) as runner, DatasetWriter(out, runner.on_a_cluster) as writer:
        write = partial(plant.write_shard, writer.staging)
        written = runner.map("Generating curves", write, list(enumerate(pieces)), 0.8)
        for shard in written:
            writer.adopt(shard)
        settings = FittedSettings(scale="none", min_meters=1, folds=0)
        order = tuple(node for node in sorted(plant.nodes) if plant.nodes[node].children)
        shards = Storage(tuple(shard.stored for shard in written)).sources()
        near = plant.nodes[ROOT].mean
        described = describe(schema, shards, RowWeighter(settings), plant.nodes, near, runner)
        document = tree_to_dict(Tree(schema, settings, described.nodes, order))
        with files.create_file(f"{writer.staging}/{PLANTED_TREE}") as stream:
            stream.write(json.dumps(document).encode())
        return writer.publish(schema, {"generator": {"seed": plant.seed}})


def _wave(points: int, random: np.random.Generator) -> Array:
    """A smooth daily pattern with a root mean square of 1."""
    phases = np.outer(np.arange(HARMONICS), np.linspace(0, 2 * np.pi, points, endpoint=False))
    wave = random.normal(size=HARMONICS) @ np.cos(phases + random.uniform(0, 7, (HARMONICS, 1)))
    scaled: Array = wave / np.sqrt(np.mean(wave**2))
    return scaled


def _random_split(condition: Condition, random: np.random.Generator) -> Split:
    name = condition.attribute.name
    if condition.attribute.kind == "numeric":
        threshold = condition.above + random.uniform(0.3, 0.7) * (condition.up_to - condition.above)
        return ThresholdSplit(name, round(threshold, 8), 0)
    levels = random.permutation(condition.levels).tolist()
    half = len(levels) // 2
    return LevelSplit(name, (tuple(sorted(levels[:half])), tuple(sorted(levels[half:]))), 0, 0)
