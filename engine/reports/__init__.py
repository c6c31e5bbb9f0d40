"""Figures and documents that show a tree.

An export goes `findings` (gather, under privacy), `contents` (one `document.Report`), and then to
a writer: `webpage`, `pdf`, `workbook` or `svg_chart`. Rules for other systems come from `sql`.
"""

from engine.analysis.privacy.policy import Privacy
from engine.reports.exporting import (
    FORMATS,
    Export,
    export_figure,
    export_profiles,
    export_segments,
    export_tree,
)
from engine.reports.writers.rows import ROW_FORMATS, file_name

__all__ = [
    "FORMATS",
    "ROW_FORMATS",
    "Export",
    "Privacy",
    "export_figure",
    "export_profiles",
    "export_segments",
    "export_tree",
    "file_name",
]
