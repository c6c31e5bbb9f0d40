"""Get a dataset ready for growing trees on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.dataset import Schema, Shard, ShardFile, ShardSource, files
from engine.growth.checks import check_settings
from engine.growth.compute import Runner, curve_bytes
from engine.growth.histogram.binned import BYTES_A_ROW_BESIDE_CODES, BinnedSource, BinPass
from engine.growth.histogram.layout import Layout
from engine.growth.rows.classes import settle_classes
from engine.growth.rows.folds import Folds
from engine.growth.rows.scan import Survey, SurveyPass, check_survey
from engine.growth.rows.weights import CountLoadLevels, Weighing
from engine.tree import TreeSettings

FEW_METERS = 10


@dataclass(frozen=True, eq=False)
class Prepared:
    """Usable until its runner is closed."""

    runner: Runner
    # With only the attributes to split on.
    schema: Schema
    weighing: Weighing
    layout: Layout
    folds: Folds | None
    shards: Sequence[ShardSource]
    # One for each of `shards`, in the same order.
    binned: Sequence[BinnedSource]
    # Whether `binned` are arrays, not scratch files.
    in_memory: bool
    survey: Survey


def prepare(
    schema: Schema, shards: Sequence[ShardSource], settings: TreeSettings, runner: Runner
) -> Prepared:
    whole_schema, (schema, settings) = schema, check_settings(schema, settings)
    shares_memory = runner.compute.backend.shares_memory
    shards = runner.reachable(shards)
    n_rows, n_bytes = sum(shard.n_rows for shard in shards), curve_bytes(schema, shards)

    if settings.predicts_classes and not settings.classes:
        settings = settle_classes(whole_schema, shards, settings, runner)
    weighing = Weighing(settings)
    if settings.scale != "none":
        levels = runner.run(CountLoadLevels(weighing), shards, 0.04, n_bytes)
        weighing = weighing.with_typical_load(levels)
    survey = runner.run(SurveyPass(schema, weighing), shards, 0.06, n_bytes)
    check_survey(survey, settings.rows)
    weighing = replace(weighing, has_blanks=survey.has_blanks)
    layout, folds = Layout.of(schema, weighing, survey), Folds.plan(schema, settings, survey)

    size = n_rows * (layout.first_bytes[-1] + BYTES_A_ROW_BESIDE_CODES)
    size += n_rows * 4 * (layout.n_masses + len(settings.classes))
    # Local curves are mapped, not held.
    if isinstance(shards[0], ShardFile) and files.is_remote(shards[0].location):
        size += n_bytes
    in_memory = shares_memory and (isinstance(shards[0], Shard) or size <= runner.compute.memory)
    folder = None if in_memory else runner.scratch()
    job = BinPass(layout, weighing, folds, survey.n_meters < FEW_METERS, folder)
    binned = dict(runner.run(job, list(enumerate(shards)), 0.08, n_bytes))
    return Prepared(
        runner,
        schema,
        weighing,
        layout,
        folds,
        shards,
        [binned[index] for index in range(len(shards))],
        in_memory,
        survey,
    )
