from dataclasses import replace

from engine.analysis.calendar import segment_calendar
from engine.analysis.compare import GroupChoice, compare_groups
from engine.analysis.drift import find_drift
from engine.analysis.drivers import find_drivers
from engine.analysis.meters import list_meters, meter_days
from engine.analysis.metrics import load_metrics
from engine.analysis.stability import find_stability
from engine.backends import open_backend
from engine.growth.compute import Compute, Runner
from tests.engine.analysis.tiny import tiny


def everything(data, backend):
    with Runner(Compute(backend)) as runner:
        data = replace(data, shards=runner.reachable(data.shards))
        return [
            load_metrics(data, runner),
            segment_calendar(data, runner),
            [row["attribute"] for row in find_drivers(data, runner)["attributes"]],
            list_meters(data, 0, runner),
            meter_days(data, "b", runner),
            compare_groups(data, GroupChoice("kind", ("shop",)), runner),
            find_drift(data, data.schema, data.shards, runner)["curves"],
            find_stability(data, runner, resamples=5),
        ]


def test_spark_gives_what_threads_give():
    assert everything(tiny(), open_backend("spark", "local[2]")) == everything(
        tiny(), open_backend()
    )
