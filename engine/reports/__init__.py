"""Figures and documents that show a tree.

`analyses/` turns results into the blocks of `document.py`, which the explorer's tabs show.
`sections/` makes a report of such blocks, `writers/` puts it into files, and `exporting.py` applies
the privacy rules first.
"""

from engine.analysis.privacy.policy import Privacy
from engine.reports.exporting import (
    FORMATS,
    WrittenFile,
    export_figure,
    export_segments,
    export_tree,
)
from engine.reports.new_customers import export_profiles
from engine.reports.writers.rows import ROW_FORMATS, file_name

__all__ = [
    "FORMATS",
    "ROW_FORMATS",
    "Privacy",
    "WrittenFile",
    "export_figure",
    "export_profiles",
    "export_segments",
    "export_tree",
    "file_name",
]
