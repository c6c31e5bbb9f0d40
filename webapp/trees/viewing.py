"""The tree that a page is looking at, and what is kept about it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

from django.http import Http404, QueryDict
from django.shortcuts import get_object_or_404
from django.urls import reverse
from pydantic_core import from_json, to_json

from engine.analysis.alternatives import nested_sizes
from engine.analysis.class_mix import accuracy_by_size
from engine.analysis.privacy.policy import Privacy
from engine.analysis.profiles import Profiles, profile_tree, profiles_from_dict, profiles_to_dict
from engine.analysis.segmented import TreeData
from engine.dataset import Dataset
from engine.dataset.files import published
from engine.errors import InputError
from engine.jit import Array
from engine.reports.colours import Colour, segment_colours
from engine.tree import FittedSettings, Tree
from engine.tree.names import segment_names
from engine.tree.storage import settings_from_dict, tree_from_dict
from webapp.core.ownership import Role
from webapp.datasets.models import StoredDataset
from webapp.jobs.models import Job
from webapp.trees.models import FITTED, Revision, StoredTree, figures_of
from webapp.trees.passes import runner_for

PROFILES_FILE = "profiles.json"
KEPT_PROFILES = 10
TABS = {
    "Tree": "trees:detail",
    "Segments": "insights:segments",
    "Calendar": "insights:calendar",
    "Drivers": "insights:drivers",
    "Validation": "insights:validation",
    "Compare": "insights:compare",
}


@dataclass(frozen=True, eq=False)
class TreeView:
    """Templates that extend `trees/explorer_base.html` need it in their context, as `view`."""

    stored: StoredTree
    # None for the tree as it was fitted.
    revision: Revision | None
    # At the size that was asked for. Its settings are whole, with the filter's meter ids.
    tree: Tree

    @classmethod
    def of(
        cls, stored: StoredTree, number: int | None = None, size: int | None = None
    ) -> "TreeView":
        """By default the latest revision, at the size at which it was saved."""
        number = stored.head if number is None else number
        revision = None if number == FITTED else get_object_or_404(stored.revisions, number=number)
        saved = stored.fitted if revision is None else tree_from_dict(revision.document)
        settings = replace(saved.settings, rows=settings_from_dict(stored.settings).rows)
        whole = replace(saved.unpruned, settings=settings)
        return cls(stored, revision, whole.resized(size or len(saved.leaves)))

    def resized(self, size: int) -> Self:
        return replace(self, tree=self.tree.resized(size))

    @property
    def policy(self) -> Privacy | None:
        """What every group that its reader is shown must meet. None if they may see everything."""
        return None

    @property
    def hidden(self) -> Array | None:
        """By node id and slot, where the reader is shown the parent's value."""
        return None

    @property
    def unfolded(self) -> "TreeView":
        """The tree as it is stored, for edits and exports."""
        return self

    @classmethod
    def of_job(cls, job: Job, role: Role = Role.VIEWER) -> "TreeView":
        """The job's arguments include a `reference`."""
        stored = StoredTree.visible_to(job.owner, role).filter(pk=job.arguments["tree"]).first()
        if stored is None:
            raise InputError("The tree was deleted, or is no longer shared with you.")
        return cls.of(stored, job.arguments["revision"], job.arguments["size"])

    @property
    def reference(self) -> dict[str, Any]:
        return {"tree": str(self.stored.pk), "revision": self.number, "size": self.unfolded.size}

    @property
    def number(self) -> int:
        return self.revision.number if self.revision else FITTED

    @property
    def size(self) -> int:
        return len(self.tree.leaves)

    @property
    def structure(self) -> str:
        return self.revision.structure if self.revision else ""

    @property
    def edited(self) -> bool:
        """Whether its splits differ from the fitted tree's. Names and notes do not count."""
        return bool(self.structure)

    @property
    def dataset(self) -> StoredDataset:
        return self.stored.dataset

    @property
    def data(self) -> Dataset:
        return self.dataset.data

    @property
    def settings(self) -> FittedSettings:
        return self.tree.settings

    @property
    def tree_data(self) -> TreeData:
        return TreeData(self.tree, self.data.schema, self.data.shards)

    @property
    def query(self) -> str:
        """What a link needs, after its `?`, to stay on this revision and size."""
        return f"rev={self.number}&size={self.size}"

    @property
    def cache(self) -> Path:
        """A folder for what follows from this revision's splits. It may be emptied at any time.

        All sizes share it, and so do revisions that differ only in names and notes.
        """
        return cache_folder(self.stored.folder, self.structure)

    @cached_property
    def figures(self) -> dict[str, float | None]:
        return figures_of(self.tree)

    @cached_property
    def names(self) -> dict[int, str]:
        return segment_names(self.tree)

    @cached_property
    def colours(self) -> dict[int, Colour]:
        return segment_colours(self.tree)

    @cached_property
    def profiles(self) -> Profiles:
        path = self.cache / PROFILES_FILE
        if not path.exists():
            with runner_for(self.data) as runner:
                save_profiles(self.cache, profile_tree(self.tree, self.data.shards, runner))
        return _read_profiles(path)

    @cached_property
    def redo(self) -> Revision | None:
        return self.stored.revisions.filter(parent=self.number).defer("document").first()

    def tabs(self) -> list[dict[str, str]]:
        return [
            {"label": label, "path": reverse(name, args=[self.stored.pk])}
            for label, name in TABS.items()
        ]

    def sizes(self) -> list[dict[str, Any]]:
        """Each nested size with its score: held out if there is one, else on the fitted rows."""
        whole = self.tree.unpruned
        if self.settings.predicts_classes:
            scores = accuracy_by_size(whole)
        elif whole.validation:
            scores = whole.validation.explained.tolist()
        else:
            gains = accumulate((whole.nodes[fork].gain for fork in whole.order), initial=0.0)
            scores = [min(1, gain / (whole.root.inertia or 1)) for gain in gains]
        sizes = zip(nested_sizes(whole), scores, strict=False)
        return [{"leaves": leaves, "score": score} for leaves, score in sizes]


def whole_number(query: QueryDict, name: str) -> int | None:
    text = query.get(name, "")
    if text and not (text.isdecimal() and len(text) < 10):
        raise Http404
    return int(text) if text else None


def cache_folder(tree_folder: Path, structure: str = "") -> Path:
    folder = tree_folder / "cache" / (structure or "fitted")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached_json(path: Path, make: Callable[[], Any]) -> Any:
    """Plain data from a file of the cache, which is made first if it is not there."""
    if not path.exists():
        made = make()
        with published(path) as aside:
            aside.write_bytes(to_json(made))
        return made
    return from_json(path.read_bytes())


def save_profiles(cache: Path, profiles: Profiles) -> None:
    cached_json(cache / PROFILES_FILE, lambda: profiles_to_dict(profiles))


def forget_old_profiles(tree_folder: Path) -> None:
    """Every edit leaves a file of them, which can be made again if its revision is ever opened."""
    fitted = cache_folder(tree_folder)
    folders = [path.parent for path in fitted.parent.glob(f"*/{PROFILES_FILE}")]
    for folder in sorted({*folders} - {fitted}, key=lambda f: -f.stat().st_mtime)[KEPT_PROFILES:]:
        (folder / PROFILES_FILE).unlink(missing_ok=True)


@lru_cache(maxsize=4)
def _read_profiles(path: Path) -> Profiles:
    return profiles_from_dict(from_json(path.read_bytes()))
