"""From meter files to a dataset: describe, propose a mapping, ask what is open, convert.

propose(files, attribute_files=(), mapping=None) -> Proposal
import_dataset(files, out, mapping=None, attribute_files=(), progress=silent, backend=None)
split_files(files) -> (readings, attribute tables)
"""

from engine.ingest.mapping import CHOICES, Mapping, OpenQuestion, Question
from engine.ingest.results import REJECTED_FILE, FileDescription, Preview, Proposal, Summary

__all__ = [
    "CHOICES",
    "REJECTED_FILE",
    "FileDescription",
    "Mapping",
    "OpenQuestion",
    "Preview",
    "Proposal",
    "Question",
    "Summary",
]
