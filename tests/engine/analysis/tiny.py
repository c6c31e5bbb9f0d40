"""Datasets small enough to work out by hand."""

import numpy as np
import pyarrow as pa

from engine.analysis.segmented import TreeData
from engine.dataset import Attribute, Schema, Shard
from engine.growth import fit_tree
from engine.tree import TreeSettings

KIND = Attribute("kind", "category", ("home", "shop"), "meter")
FRIDAY, SATURDAY = "2024-01-05", "2024-01-06"
# Meter, kind, date, and kW from 00:00, 06:00, 12:00 and 18:00.
ROWS = [
    ("a", "home", FRIDAY, [1, 2, 1, 4]),
    ("a", "home", SATURDAY, [1, 1, 3, 2]),
    ("b", "home", FRIDAY, [2, 1, 1, 2]),
    ("b", "home", SATURDAY, [1, 5, 1, np.nan]),
    ("c", "shop", FRIDAY, [2, 10, 20, 4]),
    ("d", "shop", FRIDAY, [2, 12, 10, 4]),
]


def tiny(table=ROWS, dated=True, columns=None, attributes=(KIND,), zone=None, energy=None, **more):
    meters, kinds, dates, curves = zip(*table, strict=True)
    points = len(curves[0])
    schema = Schema(attributes, points, 1440 / points, "day", zone, True, dated)
    shard = Shard(
        len(table),
        pa.table({"kind": kinds, **(columns or {})}),
        np.array(curves, np.float32),
        pa.array(meters).dictionary_encode(),
        np.array(dates, "datetime64[D]") if dated else None,
        energy_kwh=energy,
    )
    settings = {"leaves": 2, "scale": "none", "min_meters": 1, "folds": 0, "use": ("kind",)} | more
    shards = shard.cut(max(2, len(table) // 5))
    return TreeData(fit_tree(schema, shards, TreeSettings(**settings)).tree, schema, shards)
