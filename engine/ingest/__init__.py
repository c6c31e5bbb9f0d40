"""From meter files to a dataset: describe, propose a mapping, ask what is open, convert."""

from engine.ingest.added_files import bind_choices, split_files
from engine.ingest.additions.adding import add_to_dataset
from engine.ingest.additions.choices import NeedsFiles, choices_of
from engine.ingest.formats.containers import NamedFile
from engine.ingest.mapping import CHOICES, FileScope, Mapping, OpenQuestion, Question
from engine.ingest.pipeline import import_dataset
from engine.ingest.proposal import examine, propose
from engine.ingest.results import REJECTED_FILE, FileDescription, Preview, Proposal, Summary

__all__ = [
    "CHOICES",
    "REJECTED_FILE",
    "FileDescription",
    "FileScope",
    "Mapping",
    "NamedFile",
    "NeedsFiles",
    "OpenQuestion",
    "Preview",
    "Proposal",
    "Question",
    "Summary",
    "add_to_dataset",
    "bind_choices",
    "choices_of",
    "examine",
    "import_dataset",
    "propose",
    "split_files",
]
