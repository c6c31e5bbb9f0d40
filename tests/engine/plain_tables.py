"""A plain table whose class follows a region and an area that is only known roughly."""

import numpy as np
import pyarrow as pa

from engine.dataset import Attribute, DatasetWriter, Schema, Shard
from engine.settings import Uncertainty

CLASSES = ("gas", "heat pump", "<i>storage</i> heaters")
REGIONS = ("east", "north", "west")


def write_survey(folder, n_rows=400, seed=0):
    random = np.random.default_rng(seed)
    area, regions = random.uniform(30, 200, n_rows), random.choice(REGIONS, n_rows)
    heating = np.take(CLASSES, np.where(regions == "north", 2, area > 110))
    columns = {
        "area": area + random.normal(0, 20, n_rows),
        "region": regions,
        "age": random.uniform(0, 100, n_rows),
        "heating": np.where(random.random(n_rows) < 0.1, CLASSES[0], heating),
    }
    attributes = (
        Attribute("area", uncertainty=Uncertainty("gaussian", 20.0)),
        Attribute("region", "category", REGIONS),
        Attribute("age"),
        Attribute("heating", "category", CLASSES),
    )
    with DatasetWriter(folder) as writer:
        writer.add(Shard(n_rows, pa.table(columns)))
        return writer.publish(Schema(attributes, personal=False))
