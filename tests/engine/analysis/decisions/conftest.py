from dataclasses import replace

import numpy as np
import pytest

from benchmarks._real_data import import_real
from engine.dataset import DatasetWriter


@pytest.fixture(scope="session")
def uk(real_data, tmp_path_factory):
    return import_real("uk-buildings", tmp_path_factory.mktemp("uk") / "data")


@pytest.fixture(scope="session")
def swiss(real_data, tmp_path_factory):
    """The source has only weeks and weekdays. Week 44 is taken to start on 29 October 2018."""
    folder = tmp_path_factory.mktemp("swiss")
    undated = import_real("swiss-homes", folder / "undated")
    with DatasetWriter(folder / "dated") as writer:
        for shard in (source.load() for source in undated.shards):
            week, day = (shard.attributes[name].to_numpy() for name in ("week", "day_of_week"))
            days = (7 * (week - 44) + day - 1).astype(int)
            writer.add(replace(shard, dates=np.datetime64("2018-10-29") + days))
        return writer.publish(replace(undated.schema, has_dates=True))
