"""The first half of an import: read the files, survey the readings, and settle what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.backends import Backend
from engine.dataset import Attribute, Schema
from engine.ingest.detection.plan import Plan
from engine.ingest.mapping import Mapping
from engine.ingest.readings import spill
from engine.ingest.readings.clocks import Clocks
from engine.ingest.readings.curves import CurveSettings
from engine.ingest.readings.evidence import FileEvidence
from engine.ingest.readings.inference import infer_clocks, infer_curve_settings
from engine.ingest.readings.read import Piece, Read, ReadPieces, in_batches
from engine.ingest.readings.survey import ReadingStats, SurveyPartitions
from engine.progress import Progress, part


@dataclass(frozen=True)
class ReadFiles:
    """Readings on disk. In an addition, there are plans for all files, and pieces of the new."""

    plans: Sequence[Plan]
    pieces: list[Piece]
    read: Read
    mapping: Mapping

    @property
    def seen(self) -> list[FileEvidence]:
        return [self.read.seen.get(at) or FileEvidence() for at in range(len(self.plans))]

    def survey_job(self) -> SurveyPartitions:
        clocks = infer_clocks(self.plans, self.seen, self.mapping)
        extras = tuple(dict.fromkeys(name for plan in self.plans for name in plan.extras))
        return SurveyPartitions(self.read.spills, self.mapping, clocks, extras)

    def survey_all(self, backend: Backend, progress: Progress) -> "SurveyedReadings":
        job, partitions = self.survey_job(), self.read.spills.partitions(spill.PARTITION_READINGS)
        survey = backend.run(job, partitions, progress) if partitions else job.start()
        return self.settled(job.clocks, survey)

    def settled(self, clocks: Clocks, survey: ReadingStats) -> "SurveyedReadings":
        recipe = infer_curve_settings(self.plans, self.seen, clocks, survey, self.mapping)
        return SurveyedReadings(self.plans, self.pieces, self.read, self.mapping, survey, recipe)


@dataclass(frozen=True)
class SurveyedReadings(ReadFiles):
    """With all that is needed to make curves of them."""

    survey: ReadingStats
    recipe: CurveSettings

    def partitions(self) -> list[spill.Partition]:
        # Slots finer than the readings take more memory a reading.
        finer = max(1, self.recipe.usual_step // self.recipe.step)
        return self.read.spills.partitions(spill.PARTITION_READINGS // finer)


def read_files(
    plans: Sequence[Plan],
    scratch: str,
    backend: Backend,
    progress: Progress,
    first_file: int = 0,
    first_piece: int = 0,
) -> tuple[list[Piece], Read]:
    pieces: list[Piece] = []
    for at, plan in enumerate(plans, first_file):
        # Each piece travels with its plan, and must not list all the others.
        bare, first = replace(plan, spans=()), first_piece + len(pieces)
        pieces += [Piece(n, at, bare, span) for n, span in enumerate(plan.spans, first)]
    if not pieces:
        return pieces, Read()
    return pieces, backend.run(ReadPieces(scratch), in_batches(pieces), progress)


def read_and_survey(
    plans: Sequence[Plan], mapping: Mapping, scratch: str, backend: Backend, progress: Progress
) -> SurveyedReadings:
    pieces, read = read_files(plans, scratch, backend, part(progress, 0.0, 0.75))
    return ReadFiles(plans, pieces, read, mapping).survey_all(backend, part(progress, 0.75, 1.0))


def schema_of(surveyed: SurveyedReadings, attributes: tuple[Attribute, ...] = ()) -> Schema:
    recipe, has_dates = surveyed.recipe, surveyed.plans[0].time is not None
    has_meters = has_dates or any(plan.has_meter_ids for plan in surveyed.plans)
    return Schema(
        attributes,
        points=recipe.points,
        step_minutes=recipe.step // 60,
        period=recipe.mapping.period,
        timezone=recipe.clocks.zone,
        has_meters=has_meters or bool(recipe.mapping.meter_per_file),
        has_dates=has_dates,
        has_weights=bool(recipe.mapping.weight),
        personal=recipe.mapping.personal,
        southern=recipe.clocks.southern,
    )
