"""What a class tree predicts: an attribute, or a figure of the curve itself."""

import numpy as np

from engine.dataset.columns import band_codes
from engine.dataset.schema import Attribute, Schema
from engine.dataset.shard import Shard
from engine.jit import Array

# The figures of a curve that can be predicted, with units. An attribute of that name wins.
LOAD_TARGETS = {"energy": "kWh", "peak": "kW", "peak time": "h"}


def load_unit(schema: Schema, target: str) -> str:
    """The target's unit if it is a figure of the curve, and otherwise empty."""
    return "" if target in schema.by_name else LOAD_TARGETS.get(target, "")


def target_values(shard: Shard, target: Attribute) -> Array:
    """The target's values, encoded as `Shard.column` does. A curve with gaps has no energy."""
    if target.name in shard.attributes.schema.names or target.name not in LOAD_TARGETS:
        return shard.column(target)
    assert shard.curves is not None
    gaps = np.isnan(shard.curves)
    if target.name == "energy":
        assert shard.energy_kwh is not None
        # One missing hour in 24 is the spring clock change, or too little to matter.
        values = np.where(gaps.mean(axis=1) > 1 / 24, np.nan, shard.energy_kwh)
    else:
        values = np.fmax.reduce(shard.curves, axis=1).astype(np.float64)
        if target.name == "peak time":
            slots = (shard.curves == values[:, None]).argmax(axis=1)
            values = np.where(np.isnan(values), np.nan, slots * 24 / shard.curves.shape[1])
    return band_codes(values, target.bands) if target.bands else values
