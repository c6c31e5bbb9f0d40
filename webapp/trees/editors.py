"""Editors that are kept for a while, so that a run of edits bins its dataset only once.

They work on the web process's own threads, so an edit never waits in the queue of jobs.
"""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.analysis.editing import Editor
from engine.growth.compute import Compute, Runner
from engine.tree import TreeSettings
from webapp.site.policy import with_privacy_floor
from webapp.trees.passes import is_large, runner_for
from webapp.trees.viewing import TreeView, cache_folder

KEPT = 3
KEPT_SECONDS = 15 * 60
# For each editor's binned rows, which go to scratch files beyond it, and for an edit's sums.
MEMORY = 256 * 2**20


class Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.editor: Editor | None = None
        self.floor: int | None = None
        self.timer: threading.Timer | None = None


# By the tree's folder, least recently used first.
_slots: dict[Path, Slot] = {}
_slots_lock = threading.Lock()


@contextmanager
def editor_for(view: TreeView) -> Iterator[Editor]:
    """A large dataset's editor lasts only as long as its job."""
    # The administrator may have raised the floor since the tree was fitted.
    settings = with_privacy_floor(view.settings, view.data.schema)
    if is_large(view.data):
        with runner_for(view.data) as runner:
            yield Editor(view.data.schema, view.data.shards, settings, runner)
    else:
        yield _kept_editor(view, settings)


def _kept_editor(view: TreeView, settings: TreeSettings) -> Editor:
    """All revisions of a tree have the same rows and settings, and so one editor."""
    folder = view.stored.folder
    slot = _take_slot(folder)
    with slot.lock:
        if slot.editor is None or slot.floor != settings.min_meters:
            runner = Runner(Compute(memory=MEMORY, scratch=cache_folder(folder)))
            slot.editor = Editor(view.data.schema, view.data.shards, settings, runner)
            slot.floor = settings.min_meters
            # Scratch files go when the last request that uses them has ended.
            weakref.finalize(slot.editor, runner.__exit__)
        return slot.editor


def _take_slot(folder: Path) -> Slot:
    with _slots_lock:
        slot = _slots[folder] = _slots.pop(folder, Slot())
        if slot.timer:
            slot.timer.cancel()
        slot.timer = threading.Timer(KEPT_SECONDS, _forget, [folder])
        slot.timer.daemon = True
        slot.timer.start()
        if len(_slots) > KEPT:
            del _slots[next(iter(_slots))]
        return slot


def _forget(folder: Path) -> None:
    with _slots_lock:
        _slots.pop(folder, None)
