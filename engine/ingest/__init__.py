"""From meter files to a dataset: describe, propose a mapping, ask what is open, convert."""

from engine.ingest.added_files import bind_choices, split_files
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
    "OpenQuestion",
    "Preview",
    "Proposal",
    "Question",
    "Summary",
    "bind_choices",
    "examine",
    "import_dataset",
    "propose",
    "split_files",
]
