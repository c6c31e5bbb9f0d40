"""What a copy's folder holds, and the study that reads nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from django.http import Http404
from django.urls import reverse
from pydantic import TypeAdapter

from engine.analysis.tariffs import TariffWindow
from engine.errors import InputError
from engine.reports import file_name
from engine.reports.analyses import ANALYSES, PAGES
from engine.reports.analyses.base import Analysis, Result
from engine.reports.analyses.segments import SegmentCurves
from engine.reports.analyses.study import Display, ProtectedStudy
from engine.reports.document import Block
from engine.reports.exporting import write_tree
from engine.reports.writers.sql import SqlOptions
from engine.tree.storage import load_tree
from webapp.core import cache
from webapp.publishing.models import CONTENT_FOLDER, PublishedCopy
from webapp.trees.class_fields import target_name
from webapp.trees.studies import LiveStudy, PageStudy

TREE_FILE, SPARK_RULES = "tree.json", "rules-spark.sql"
# The files that readers can download, each with a title and a line about it.
FILES = {
    "report.html": ("Web page", "Interactive, in one file that works offline"),
    "report.pdf": ("PDF", "Findings first, ready to print"),
    "report.xlsx": ("Excel", "Real numbers and native charts"),
    "profiles.csv": ("Mean curves", "One for each segment, as CSV"),
    "tree.svg": ("The tree as SVG", "A picture for slides"),
    "rules.sql": ("Standard SQL", "A CASE expression for PostgreSQL, SQLite and others"),
    SPARK_RULES: ("Spark SQL", "The same rules, quoted for Spark"),
    TREE_FILE: ("Tree as JSON", "To apply to your own customers, from Python or the command line"),
}


@dataclass(frozen=True)
class DatasetFacts:
    """All that a copy's pages need to know of the dataset."""

    windows: tuple[TariffWindow, ...]
    # What a class tree predicts, in words.
    target: str


FACTS_FILE, FACTS = "facts.json", TypeAdapter(DatasetFacts)


def write_content(study: ProtectedStudy, source: LiveStudy, folder: Path) -> None:
    """Work out everything that readers will see. Slow analyses that nobody ran are left out."""
    target = target_name(source.view.data.schema, study.tree.settings.target)
    cache.write(folder / FACTS_FILE, FACTS, DatasetFacts(tuple(study.windows), target))
    wanted = [kind() for kind in ANALYSES.values() if kind.can_be_published()]
    wanted = [each for each in wanted if each.applies(study) and not each.obstacle(study)]
    # The Tree page needs this one even where it has no tab.
    for analysis in dict.fromkeys([SegmentCurves(), *wanted]):
        if not source.waits_for_button(analysis):
            cache.write(
                _result_file(folder, analysis), analysis.result_adapter(), study.result(analysis)
            )
    for name in FILES:
        sql = SqlOptions("spark" if name == SPARK_RULES else "standard")
        write_tree(
            study, folder / name, source.view.stored.name, sql=sql, revision=source.view.number
        )


def _result_file(folder: Path, analysis: Analysis[Any] | type[Analysis[Any]]) -> Path:
    return folder / "results" / f"{analysis.name}.json"


def file_of(copy: PublishedCopy, name: str) -> tuple[Path, str]:
    """One of FILES, and the name under which it is sent."""
    path = copy.folder / CONTENT_FOLDER / name
    if name not in FILES or not path.exists():
        raise Http404
    return path, file_name(f"{copy.name[:35]} {path.stem}", path.suffix[1:])


@dataclass(frozen=True, eq=False, kw_only=True)
class CopyStudy(PageStudy):
    """It has no dataset, so nothing that a reader asks for can reach one."""

    copy: PublishedCopy
    target: str

    @classmethod
    def of(cls, copy: PublishedCopy, display: Display) -> Self:
        folder = copy.folder / CONTENT_FOLDER
        facts, tree = _read(folder / FACTS_FILE, FACTS), load_tree(folder / TREE_FILE)
        return cls(
            tree=tree, windows=facts.windows, display=display, copy=copy, target=facts.target
        )

    def work_out(self, analysis: Analysis[Result]) -> Result:
        return _read(
            _result_file(self.copy.folder / CONTENT_FOLDER, analysis), analysis.result_adapter()
        )

    def offers(self, kind: type[Analysis[Any]]) -> bool:
        is_stored = _result_file(self.copy.folder / CONTENT_FOLDER, kind).exists()
        return is_stored and (kind is not SegmentCurves or bool(self.tree.schema.points))

    def blocks(self, analysis: Analysis[Any]) -> Sequence[Block]:
        return analysis.blocks(self.result(analysis), self)

    def link(self, page: str, **query: object) -> str:
        if page == "tree" or (page in PAGES and any(map(self.offers, PAGES[page].analyses))):
            return self.address(reverse(f"publishing:{page}", args=[self.copy.pk]), query)
        return ""


def _read(path: Path, adapter: TypeAdapter[Result]) -> Result:
    try:
        return cache.read(path, adapter)
    except cache.NotKept as error:
        raise InputError(
            "This copy’s files are damaged. Ask for it to be published again."
        ) from error
