"""Studies of a few meters whose answers can be worked out by hand."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from engine.dataset import Attribute, DatasetWriter, Schema, Shard
from engine.growth import fit_tree
from engine.reports.analyses.study import Study
from engine.tree import TreeSettings

MONDAY = "2024-01-01"


def study_of(dataset, **settings):
    settings = {"leaves": 1, "scale": "none", "min_meters": 1, "folds": 0} | settings
    tree = fit_tree(dataset.schema, dataset.shards, TreeSettings(**settings)).tree
    return Study(tree=tree, dataset=dataset)


def write(folder, kw, kinds=None, first=MONDAY, weights=None, energy=None, ids="m", **schema):
    """`kw` is by meter, date and slot. Every second meter starts a shard."""
    kw = np.array(kw, np.float32)
    meters, days, points = kw.shape
    kinds = np.array(["home"] * meters if kinds is None else kinds)
    kind = Attribute("kind", "category", tuple(sorted(set(kinds.tolist()) - {None})), "meter")
    step = 7 if schema.get("period") == "week" else 1
    shard = Shard(
        meters * days,
        pa.table({"kind": kinds.repeat(days)}),
        kw.reshape(-1, points),
        pa.array(
            [f"{ids}{number}" for number in np.arange(meters).repeat(days)]
        ).dictionary_encode(),
        np.tile(np.datetime64(first) + step * np.arange(days), meters),
        None if weights is None else np.array(weights, float).repeat(days),
        None if energy is None else np.array(energy, float).ravel(),
    )
    described = Schema((kind,), points, step * 1440 / points, has_meters=True, has_dates=True)
    with DatasetWriter(folder / "data") as writer:
        for piece in shard.cut(days * max(2, meters // 4)):
            writer.add(piece)
        return writer.publish(replace(described, has_weights=weights is not None, **schema))


def answer(study, kind, **parameters):
    analysis = kind.parse(parameters)
    analysis.check(study)
    assert analysis.blocks(study.result(analysis), study)
    return study.result(analysis)
