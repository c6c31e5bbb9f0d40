"""Make the next version from windows around the new readings, where that is sure to be right."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

from engine.backends import Backend
from engine.dataset import Dataset
from engine.dataset.compaction import compacted
from engine.dataset.restating import restated
from engine.dataset.slabs import BUCKETS, Layer, as_layer, size_of
from engine.dataset.storage import Storage
from engine.errors import InputError
from engine.ingest.additions.patching import BuildPatches, DescribeRows, Patched
from engine.ingest.additions.windows import Change, SurveyWindows, revised_survey
from engine.ingest.attributes.columns import DATE, AttributeColumn
from engine.ingest.attributes.variation import stored_variations
from engine.ingest.building.rows import RowAttributes
from engine.ingest.building.whole import BuiltCurves, attributes_of, own_columns
from engine.ingest.detection.sources import Opened
from engine.ingest.kept.history import DATES, RULES, History, TableMark
from engine.ingest.mapping import Mapping, OpenQuestion
from engine.ingest.output import ShardOutput
from engine.ingest.readings.clocks import Clocks
from engine.ingest.readings.curves import CurveSettings, Watcher
from engine.ingest.readings.read import Read
from engine.ingest.readings.spill import Partition
from engine.ingest.readings.survey import ReadingStats
from engine.ingest.surveying import ReadFiles, SurveyedReadings
from engine.jit import Array
from engine.progress import Progress, part

# The options that bear on every curve.
CURVE_OPTIONS = ("period", "step", "drop_estimated", "keep_implausible")
# A worker takes the meters of so many bytes of kept readings at a time. Less than the second
# number is not worth sharing out.
RANGE_BYTES, LITTLE_BYTES = 128 * 2**20, 2**20


class NeedsAllReadings(Exception):
    """Says why all curves must be made again."""


@dataclass(frozen=True)
class Increment:
    base: Dataset
    # As the dataset has it.
    history: History
    # The earlier files and the new ones together, and the readings of the new.
    read: ReadFiles
    added: Layer
    folder: str
    scratch: str
    backend: Backend
    check: Watcher | None

    def build(self, tables: Sequence[Opened], progress: Progress) -> BuiltCurves:
        history, read, storage = self.history, self.read, self.base.storage
        if history.rules != RULES:
            raise NeedsAllReadings("another release made the dataset")
        if not self.base.schema.has_dates:
            raise NeedsAllReadings("the curves have no dates")
        mapping = Mapping.from_dict(self.base.origin["mapping"])
        seen = Read(seen={at: file.seen for at, file in enumerate(history.files)})
        old = ReadFiles(history.earlier_plans(mapping), [], seen, mapping)
        before, after = old.survey_job(), read.survey_job()
        if before.extras != after.extras:
            raise NeedsAllReadings("the readings have a new column")
        earlier = _settled(old, before.clocks, history.survey).recipe

        toggled = tuple({*mapping.leave_out} ^ {*read.mapping.leave_out})
        change = Change(storage.readings, storage.meters, self.added, len(history.pieces), toggled)
        more = len(read.plans) - len(old.plans)
        ending = np.append(earlier.clocks.ending, earlier.clocks.ending[-1].repeat(more))
        likely = replace(
            earlier,
            clocks=replace(after.clocks, ending=ending),
            file_ranks=np.append(earlier.file_ranks, np.zeros(more, np.int64)),
        )
        ranges, job = self._ranges(), SurveyWindows(change, before, after, likely, self.scratch)
        windows = self.backend.run(job, ranges, part(progress, 0, 0.3))
        survey = revised_survey(after, deepcopy(history.survey), windows)
        surveyed = _settled(read, after.clocks, survey)
        _check_settings(earlier, surveyed.recipe)
        maker, attributes, notes = attributes_of(surveyed, tables)
        _check_columns(own_columns(history.survey, history.plans, mapping, []), maker.columns)

        names = [[each.name for each in own] for own in (attributes, self.base.schema.attributes)]
        is_restated = not self._keeps_attributes(maker, earlier) or names[0] != names[1]
        if is_restated:
            rest = part(progress, 0.3, 0.5)
            storage = restated(storage, maker.restated, self.folder, self.backend, rest)
        build = BuildPatches(change, windows.runs, earlier, maker, self.folder, self.check)
        patched = self.backend.run(build, ranges, part(progress, 0.5, 0.7))
        self._check_verdicts(patched, surveyed.recipe, part(progress, 0.7, 0.7))
        storage = self._with_patch(storage, patched)
        storage = compacted(storage, self.folder, self.backend, part(progress, 0.7, 0.85))

        if is_restated or patched.needs_describing or DATES not in storage.kept:
            rest = part(progress, 0.85, 1)
            output, dates = self.backend.run(DescribeRows(maker), storage.sources(), rest)
        else:
            output = self._described(maker)
            output.merge(patched.output)
            dates = patched.dates | {*filter(None, (self.base.first_date, self.base.last_date))}
        tally = deepcopy(history.tally)
        tally.revise(patched.before, patched.after)
        energy = self.base.energy_kwh + patched.energy_kwh
        return BuiltCurves(
            *(surveyed, maker, attributes, notes, storage),
            *(energy, dates, output, tally, patched.flagger),
        )

    def _ranges(self) -> list[Partition]:
        size = sum(map(size_of, (*self.base.storage.readings, self.added)))
        n_ranges = max(size // RANGE_BYTES + 1, self.backend.workers * (size > LITTLE_BYTES))
        edges = np.unique(np.linspace(0, BUCKETS, n_ranges + 1).astype(int)).tolist()
        return [Partition(number, *ends) for number, ends in enumerate(pairwise(edges))]

    def _keeps_attributes(self, maker: RowAttributes, earlier: CurveSettings) -> bool:
        """Whether the tables and the calendar give the dataset's rows what they have."""
        marks, joins = self.history.marks, self.base.origin["summary"]["joins"]
        if len(marks) != len(maker.tables) or earlier.holidays != maker.settings.holidays:
            return False
        for table, mark, join in zip(maker.tables, marks, joins, strict=True):
            more = table.frame[mark.n_rows :]
            is_later = DATE in table.keys and (more[DATE] > self.base.last_date).all()
            may_fill = len(more) and join["unmatched_curves"] and not is_later
            if may_fill or TableMark.of(table, mark.n_rows) != mark:
                return False
        return True

    def _check_verdicts(self, found: Patched, settings: CurveSettings, progress: Progress) -> None:
        if found.is_unsure:
            raise NeedsAllReadings("a meter's new readings cannot be judged without its history")
        if not found.rows.any():
            raise InputError("No curves would be left.")
        spikes, used = found.spikes, settings.median_peak_kw
        uses_median = not (settings.cumulative or settings.mapping.keep_implausible)
        if uses_median and not spikes.agree(used, *spikes.median_peaks()):
            true = self.read.survey_all(self.backend, progress).recipe.median_peak_kw
            if not spikes.agree(used, true):
                raise NeedsAllReadings("the meters' usual peaks, which tell spikes, have changed")

    def _described(self, maker: RowAttributes) -> ShardOutput:
        """What the dataset has recorded of its rows' attributes."""
        calendar = {each.name for each in maker.calendar.values()}
        others = (each for each in self.base.schema.attributes if each.name not in calendar)
        by_date = self.base.storage.kept[DATES].table()
        output = ShardOutput(variations=stored_variations(others, by_date))
        for number, join in enumerate(self.base.origin["summary"]["joins"]):
            output.add_unmatched(number, join["unmatched_curves"], join["examples"])
        return output

    def _with_patch(self, storage: Storage, patched: Patched) -> Storage:
        def count(by_bucket: Array, shard_at: int) -> int:
            slab = storage.shards[shard_at].slab
            return int(by_bucket[slab.first : slab.end].sum())

        return replace(
            storage,
            shards=tuple(
                replace(shard, n_rows=count(patched.rows, at), n_meters=count(patched.meters, at))
                for at, shard in enumerate(storage.shards)
            ),
            patches=tuple(filter(None, (*storage.patches, as_layer(patched.patch_slabs)))),
            readings=tuple(filter(None, (*storage.readings, self.added))),
            meters=(as_layer(patched.meter_slabs),),
        )


def _settled(read: ReadFiles, clocks: Clocks, survey: ReadingStats) -> SurveyedReadings:
    try:
        return read.settled(clocks, survey)
    except InputError as error:
        if isinstance(error, OpenQuestion) and error.question.field == "copies":
            raise
        # A few days may look like a register, say, where the whole series does not.
        raise NeedsAllReadings("the new days alone left something open") from error


def _check_settings(old: CurveSettings, new: CurveSettings) -> None:
    """The earlier files' readings must become curves just as they did."""
    pairs = [(getattr(old.mapping, name), getattr(new.mapping, name)) for name in CURVE_OPTIONS]
    for before, after in ((old, new), (old.clocks, new.clocks)):
        names = {each.name for each in fields(before)} - {"mapping", "clocks"}
        pairs += [(getattr(before, name), getattr(after, name)) for name in names]
    for was, now in pairs:
        if not np.array_equal(was, now[: len(was)] if isinstance(was, np.ndarray) else now):
            raise NeedsAllReadings("the step, the clock or an option is not what it was")


def _check_columns(old: Sequence[AttributeColumn], new: Sequence[AttributeColumn]) -> None:
    """The cells that the earlier files have must give the attributes that they gave."""

    def form(column: AttributeColumn) -> object:
        attribute, made = column.attribute, [each.name for each in column.summaries()]
        kind = attribute.uncertainty and attribute.uncertainty.kind
        shares = attribute.levels if kind == "probabilities" else kind == "samples"
        written = column.decimal, attribute.unit, attribute.stand_ins
        return made, attribute.kind == "numeric", written, shares

    is_alike = [*map(form, old)] == [*map(form, new)]
    if not is_alike or any(
        a.levels.items() - b.levels.items() for a, b in zip(old, new, strict=True)
    ):
        raise NeedsAllReadings("a column of the readings now gives other attributes")
