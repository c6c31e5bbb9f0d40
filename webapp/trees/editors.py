"""Editors that are kept for a while, so that a run of edits bins its dataset only once."""

import threading
import weakref
from pathlib import Path

from engine.analysis.editing import Editor
from engine.dataset import Dataset
from engine.growth.compute import Compute, Runner
from engine.tree import TreeSettings

KEPT = 3
KEPT_SECONDS = 15 * 60
# Each editor's budget for an edit's sums and for its binned rows, which go to files beyond it.
MEMORY = 256 * 2**20


class KeptEditor:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.editor: Editor | None = None
        self.min_meters: int | None = None
        self.timer: threading.Timer | None = None


# The keys are scratch folders, and the least recently used comes first.
_kept: dict[Path, KeptEditor] = {}
_kept_lock = threading.Lock()


def kept_editor(scratch: Path, data: Dataset, settings: TreeSettings) -> Editor:
    """All revisions of a tree have the same rows and settings, and so share one editor."""
    kept = _take(scratch)
    with kept.lock:
        if kept.editor is None or kept.min_meters != settings.min_meters:
            runner = Runner(Compute(memory=MEMORY, scratch=scratch))
            kept.editor = Editor(data.schema, data.shards, settings, runner)
            kept.min_meters = settings.min_meters
            # Scratch files go when the last request that uses them has ended.
            weakref.finalize(kept.editor, runner.__exit__)
        return kept.editor


def _take(scratch: Path) -> KeptEditor:
    with _kept_lock:
        kept = _kept[scratch] = _kept.pop(scratch, KeptEditor())
        if kept.timer:
            kept.timer.cancel()
        kept.timer = threading.Timer(KEPT_SECONDS, _forget, [scratch])
        kept.timer.daemon = True
        kept.timer.start()
        if len(_kept) > KEPT:
            del _kept[next(iter(_kept))]
        return kept


def _forget(scratch: Path) -> None:
    with _kept_lock:
        _kept.pop(scratch, None)
