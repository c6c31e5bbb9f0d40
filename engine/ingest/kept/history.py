"""All that an import has learnt of its files, other than their readings."""

import gzip
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from engine.backends.base import merge
from engine.dataset import Dataset, files
from engine.dataset.slabs import BUCKETS, StoredFile, new_name
from engine.ingest.attributes.joins import AttributeTable
from engine.ingest.detection.cancellations import Cancellation
from engine.ingest.detection.contents import Contents
from engine.ingest.detection.head import Head
from engine.ingest.detection.plan import Plan
from engine.ingest.detection.sources import Opened
from engine.ingest.formats.containers import SourceFile
from engine.ingest.formats.header import stated_measure, stated_meter
from engine.ingest.formats.stamp_headers import unpivot
from engine.ingest.formats.table import SourceTable, open_table
from engine.ingest.kept.plain import read_back, written
from engine.ingest.ledger import Ledger
from engine.ingest.mapping import FILE_OPTIONS, Mapping
from engine.ingest.readings.evidence import FileEvidence
from engine.ingest.readings.survey import ReadingStats
from engine.ingest.results import Summary
from engine.ingest.summary import RowTexts
from engine.jit import Array

# Among a dataset's kept files: its history, and the values of the attributes that the date fixes.
HISTORY, DATES = "history", "dates"
# An addition subtracts from what earlier code has counted. Raise this whenever the same readings
# come to give other curves or counts: the next addition then starts from the kept readings.
RULES = 4
COMPARED_PLANS = 20


@dataclass
class Tally:
    """What became of readings, as figures that add up."""

    ledger: Ledger = field(default_factory=Ledger)
    # The numbers of accepted and estimated readings, and of incomplete curves.
    counts: Counter[str] = field(default_factory=Counter)
    channels_kwh: dict[str, float] = field(default_factory=dict)

    def merge(self, other: "Tally") -> None:
        self.ledger.merge(other.ledger)
        self.counts.update(other.counts)
        self.add_channels(other.channels_kwh)

    def add_channels(self, channels_kwh: dict[str, float], sign: int = 1) -> None:
        for name, kwh in channels_kwh.items():
            self.channels_kwh[name] = self.channels_kwh.get(name, 0.0) + sign * kwh

    def revise(self, before: "Tally", after: "Tally") -> None:
        """Count some readings as `after` does, where they had been counted as `before`."""
        self.ledger.revise(before.ledger, after.ledger)
        self.counts.update(after.counts)
        self.counts.subtract(before.counts)
        self.add_channels(after.channels_kwh)
        self.add_channels(before.channels_kwh, -1)


@dataclass(frozen=True)
class EarlierFile:
    name: str
    meter_id: str | None
    # Whether only its name can tell its meter.
    lacks_ids: bool
    # Its place among the history's plans, which files of one system share.
    plan: int
    seen: FileEvidence


@dataclass(frozen=True)
class TableMark:
    """Tells whether a table of attributes is as it was, but for rows that follow."""

    n_rows: int
    digest: str

    @classmethod
    def of(cls, table: AttributeTable, n_rows: int | None = None) -> "TableMark":
        rows = table.frame[:n_rows]
        content = repr((table.keys, rows.schema)).encode() + rows.hash_rows().to_numpy().tobytes()
        return cls(len(rows), hashlib.sha256(content).hexdigest())


@dataclass(frozen=True)
class Carried:
    """Of a dataset that kept no readings, what its curves do not tell. They are the first file."""

    files: list[str] = field(default_factory=list)
    # What is to be added to the summary's figures.
    readings: dict[str, int] = field(default_factory=dict)
    energy_kwh: dict[str, float] = field(default_factory=dict)
    channels_kwh: dict[str, float] = field(default_factory=dict)
    estimated: int = 0
    rejected: list[tuple[str, int, str, str]] = field(default_factory=list)
    # The meters that it has no curves of, since they were left out.
    left_out: list[str] = field(default_factory=list)

    def added_to(self, summary: Summary) -> Summary:
        if not self.files:
            return summary
        for outcome in summary["outcomes"]:
            outcome["readings"] += self.readings[outcome["outcome"]]
            outcome["energy_kwh"] += self.energy_kwh[outcome["outcome"]]
        summary["channels_kwh"] = merge(dict(self.channels_kwh), summary["channels_kwh"])
        summary["files"] = self.files + summary["files"][1:]
        summary["readings"] += sum(self.readings.values())
        summary["estimated_readings"] += self.estimated
        return summary


@dataclass
class History:
    rules: int = RULES
    files: list[EarlierFile] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)
    # By piece, its file and its first line there.
    pieces: list[tuple[int, int]] = field(default_factory=list)
    # The readings in each bucket.
    counts: Array = field(default_factory=lambda: np.zeros(BUCKETS, np.int64))
    survey: ReadingStats = field(default_factory=ReadingStats)
    # Of the cells that gave no reading to keep, and of the readings that are kept.
    dropped: Ledger = field(default_factory=Ledger)
    tally: Tally = field(default_factory=Tally)
    # The rows that the ledgers list.
    texts: RowTexts = field(default_factory=dict)
    # What there was to say when the files were opened.
    notes: list[str] = field(default_factory=list)
    # The tables of attributes, each with its name among the dataset's kept files for a path.
    tables: list[SourceFile] = field(default_factory=list)
    marks: list[TableMark] = field(default_factory=list)
    # The name and the header's key of every table that holds no readings.
    others: list[tuple[str, str]] = field(default_factory=list)
    carried: Carried = field(default_factory=Carried)
    # A cancelled message may be added after its cancellation.
    cancellations: list[Cancellation] = field(default_factory=list)

    @classmethod
    def of(cls, dataset: Dataset) -> "History":
        content = gzip.decompress(dataset.storage.kept[HISTORY].content())
        history: History = read_back(cls, json.loads(content))
        return history

    def write(self, folder: str) -> StoredFile:
        content = gzip.compress(json.dumps(written(self)).encode(), 1)
        return StoredFile.write(new_name(folder, HISTORY, "json.gz"), content)

    def add_files(self, plans: Sequence[Plan], seen: Sequence[FileEvidence]) -> None:
        for plan, evidence in zip(plans, seen, strict=True):
            table = plan.table
            # Of the lines above the header, only the unit is needed again.
            preamble = tuple(row for row in table.preamble if stated_measure((row,)))
            bare = replace(
                plan,
                table=SourceTable(SourceFile("", "", table.source.form), table.columns, preamble),
                meter_id=None,
                spans=(),
                mapping=Mapping(**{name: getattr(plan.mapping, name) for name in FILE_OPTIONS}),
            )
            recent = range(len(self.plans))[::-1][:COMPARED_PLANS]
            number = next((at for at in recent if self.plans[at] == bare), len(self.plans))
            self.plans[number : number + 1] = [bare]
            has_ids = plan.meter or plan.layout == "meters" or stated_meter(table.preamble)
            self.files.append(EarlierFile(plan.name, plan.meter_id, not has_ids, number, evidence))

    def earlier_plans(self, mapping: Mapping) -> list[Plan]:
        """Each file's plan, with the options that it was read by, and otherwise the mapping's."""
        general = replace(mapping, by_file=())
        mappings = [
            replace(general, **{name: getattr(plan.mapping, name) for name in FILE_OPTIONS})
            for plan in self.plans
        ]
        found = []
        for file in self.files:
            plan, own = self.plans[file.plan], mappings[file.plan]
            table = replace(plan.table, source=replace(plan.table.source, name=file.name))
            found.append(replace(plan, table=table, meter_id=file.meter_id, mapping=own))
        return found

    def add_others(self, contents: Contents, folder: str) -> dict[str, StoredFile]:
        """Note the tables without readings. Returns copies of those that hold attributes."""
        others = (each.table for each in contents.tables if each.holds != "readings")
        self.others += [(table.name, table.header_key) for table in others]
        kept = {}
        for source in (table.source for table, _ in contents.attribute_tables):
            name = f"table {len(self.tables) + 1}"
            with files.open_file(source.path) as file:
                kept[name] = StoredFile.write(new_name(folder, "table", source.form), file.read())
            self.tables.append(replace(source, path=name))
        return kept

    def earlier_tables(self, kept: dict[str, StoredFile]) -> list[Opened]:
        opened = []
        for source in self.tables:
            # This checks it for damage.
            kept[source.path].content()
            table = unpivot(open_table(replace(source, path=kept[source.path].location)))
            opened.append((table, Head(table.name, table.head())))
        return opened
