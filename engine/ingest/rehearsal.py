"""Run the import on the sample, so that what would stop it shows before it starts."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from engine.backends import ThreadBackend
from engine.dataset import DatasetWriter
from engine.errors import InputError
from engine.formatting import count_of
from engine.ingest.attributes.join_keys import JoinKeys
from engine.ingest.attributes.joins import passed_over
from engine.ingest.building.whole import build_all
from engine.ingest.detection.contents import Contents
from engine.ingest.detection.sources import Paths
from engine.ingest.formats.containers import Unpacker
from engine.ingest.kept.history import History
from engine.ingest.mapping import Mapping
from engine.ingest.pipeline import import_dataset, publish_table
from engine.ingest.publishing import publish_curves
from engine.ingest.results import Summary
from engine.ingest.surveying import SurveyedReadings
from engine.progress import silent

# Files up to this size are imported whole, for at most so long, when the sample raises a doubt.
WHOLE_BYTES, WHOLE_SECONDS = 32 * 2**20, 10


@dataclass(frozen=True)
class Rehearsal:
    # What became of the attribute tables and of the readings that were not accepted.
    sentences: Sequence[str] = ()
    # How each attribute table was joined, by its name.
    keys: dict[str, JoinKeys] = field(default_factory=dict)
    # An error that the sample gave, and that the rest of the files might not.
    doubt: str = ""


class _TooSlow(Exception):
    pass


def rehearse(
    contents: Contents, surveyed: SurveyedReadings | None, folder: str, partial: bool
) -> Rehearsal:
    """Import the sample into `folder`. Without `surveyed` readings, it is a plain table."""
    backend, notes = ThreadBackend(), list[str]()
    with DatasetWriter(f"{folder}/dataset") as writer:
        if not surveyed:
            dataset = publish_table(contents, writer, folder, notes, backend, silent)
            return Rehearsal(list(_in_words(dataset.origin["summary"], partial)))
        built = build_all(surveyed, contents.attribute_tables, writer.staging, backend, silent)
        dataset = publish_curves(built, contents, History(), writer, backend, silent)
    keys = {name: found for table in built.maker.tables for name, found in table.files.items()}
    unjoined = [table.name for table, _ in contents.attribute_tables if table.name not in keys]
    return Rehearsal(
        [*_in_words(dataset.origin["summary"], partial), *map(passed_over, unjoined)], keys
    )


def rehearse_whole(
    files: Paths, attribute_files: Paths, mapping: Mapping, folder: str, error: InputError
) -> Rehearsal:
    """The sample gave `error`, perhaps only for lack of the rest. Small files can settle that."""
    deadline = time.monotonic() + WHOLE_SECONDS

    def check_time(stage: str, done: float) -> None:
        if time.monotonic() > deadline:
            raise _TooSlow

    listed = (Unpacker(folder).members(file) for file in (*files, *attribute_files))
    if sum(size for members in listed for _, size in members) > WHOLE_BYTES:
        return Rehearsal(doubt=str(error))
    try:
        dataset = import_dataset(files, f"{folder}/whole", mapping, attribute_files, check_time)
    except _TooSlow:
        return Rehearsal(doubt=str(error))
    return Rehearsal(list(_in_words(dataset.origin["summary"], partial=False)))


def _in_words(summary: Summary, partial: bool) -> Iterator[str]:
    where, noun = " in the first rows" * partial, "curve" if summary["points"] else "row"
    if not summary["points"]:
        yield f"A plain table of {count_of(summary['curves'], noun)}{' at its start' * partial}."
    for join in summary["joins"]:
        yield f"{join['file']} is joined on {' and '.join(map(repr, join['on']))}."
        if lacking := join["unmatched_curves"]:
            yield f"It lacks {lacking:,} of {count_of(summary['curves'], noun)}{where}."
    counts = [
        f"{outcome['label'].lower()} {outcome['readings']:,}"
        for outcome in summary["outcomes"]
        if outcome["readings"] and outcome["outcome"] != "accepted"
    ]
    if counts:
        yield f"Of {count_of(summary['readings'], 'reading')}{where}: {', '.join(counts)}."
