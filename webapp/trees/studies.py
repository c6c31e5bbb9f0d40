"""A stored tree's analyses: kept in its folder, and worked out at once or by a job."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

from django.db import transaction
from django.http import Http404, QueryDict
from django.urls import reverse

from engine.analysis.classification import guessing
from engine.analysis.editing import Editor
from engine.analysis.privacy.identifiers import id_attributes
from engine.dataset import Dataset
from engine.errors import InputError
from engine.growth.compute import Runner
from engine.reports.analyses import ANALYSES, PAGES
from engine.reports.analyses.base import Analysis, Result
from engine.reports.analyses.study import Display, Study
from engine.tree import Tree
from engine.tree.rules import filter_in_words
from engine.tree.scores import Score, headline_score
from webapp.accounts.models import User
from webapp.core import cache
from webapp.core.ownership import Role
from webapp.datasets.access import may_see_customer_data
from webapp.datasets.models import StoredDataset
from webapp.datasets.tariffs import tariff_windows
from webapp.jobs.compute import compute_for
from webapp.jobs.inline import inline, is_quick
from webapp.jobs.models import Job
from webapp.jobs.tasks import Attempt, Publish
from webapp.site.policy import with_privacy_floor
from webapp.trees.editors import kept_editor
from webapp.trees.models import FITTED, StoredTree
from webapp.trees.price_tables import price_tables
from webapp.trees.queries import as_query
from webapp.trees.tree_view import TreeView, TreeViewTask, whole_number

CACHE_FOLDER = "cache"
# Each edit and each size has results of its own, so only the latest of each analysis are kept.
KEPT_RESULTS = 40


@dataclass
class Pending(Exception):
    """The result is not there yet. `trees/pending.html` shows how it stands."""

    analysis: Analysis[Any]
    # The job that is on it, or this user's latest if that was stopped. None until it is asked for.
    job: Job | None


def display_of(query: QueryDict) -> Display:
    unit, scale = query.get("unit") == "kw", query.get("scale") == "own"
    return Display(
        "kw" if unit else "shape", "own" if scale else "one", whole_number(query, "segment")
    )


def page_of(analysis: Analysis[Any]) -> str:
    return next((slug for slug, page in PAGES.items() if type(analysis) in page.analyses), "tree")


def result_path(folder: Path, analysis: Analysis[Any], study: Study) -> Path:
    digest = hashlib.sha256(repr((analysis, analysis.depends_on(study))).encode()).hexdigest()
    return folder / CACHE_FOLDER / f"{analysis.name}-v{analysis.version}-{digest[:24]}.json"


def forget_oldest(folder: Path, analysis: Analysis[Any]) -> None:
    paths = (folder / CACHE_FOLDER).glob(f"{analysis.name}-v*.json")
    # Another request may be removing the same files.
    with suppress(FileNotFoundError):
        for path in sorted(paths, key=lambda path: -path.stat().st_mtime)[KEPT_RESULTS:]:
            path.unlink()


@dataclass(frozen=True, eq=False, kw_only=True)
class PageStudy(Study):
    """What the explorer's pages need of a study, whether it is live or a published copy."""

    def offers(self, kind: type[Analysis[Any]]) -> bool:
        return kind().applies(self)

    def may_save(self, analysis: Analysis[Any]) -> bool:
        """Whether the user may take its charts away as files."""
        return True

    def address(self, path: str, query: Mapping[str, object]) -> str:
        """The unit stays the same from tab to tab."""
        query = {"unit": "kw", **query} if self.display.unit == "kw" else query
        return f"{path}?{urlencode(query, doseq=True)}".removesuffix("?")

    @property
    def score(self) -> Score:
        return headline_score(self.tree)

    @property
    def guessing(self) -> float:
        return guessing(self.tree)

    @property
    def row_filter(self) -> str:
        return filter_in_words(self.tree.settings.rows)

    @property
    def dates(self) -> tuple[date, ...]:
        """The first and the last date of the tree's rows, as far as they are known."""
        if self.tree.dates or not (self.dataset and self.dataset.first_date):
            return self.tree.dates
        # A tree of format 1 lacks them. Its rows lie within both the filter and the dataset.
        rows = self.tree.settings.rows
        first = max(filter(None, (rows.first_date, self.dataset.first_date)))
        return first, min(filter(None, (rows.last_date, self.dataset.last_date)))

    def tabs(self) -> dict[str, str]:
        """The address of each tab, which is that of its first page."""
        tabs = {"Tree": self.link("tree")}
        for slug, page in PAGES.items():
            if page.tab not in tabs and (link := self.link(slug)):
                tabs[page.tab] = link
        return tabs


@dataclass(frozen=True, eq=False, kw_only=True)
class LiveStudy(PageStudy):
    """An analyst's study. Asking it for a result that is left to a job raises `Pending`."""

    view: TreeView
    user: User
    # Set once the work has its place, in a job or in the web server. Results are then made at once.
    is_working: bool = False
    in_job: bool = False

    @classmethod
    def of(cls, view: TreeView, user: User, display: Display | None = None) -> Self:
        windows, shown = tariff_windows(view.dataset), display or Display()
        return cls(
            tree=view.tree, dataset=view.data, windows=windows, display=shown, view=view, user=user
        )

    @contextmanager
    def working(self, attempt: Attempt | None = None) -> Iterator[Self]:
        """The same study with a runner: a job's, or else one of the web server's own threads."""
        with (
            Runner(compute_for(attempt, self.view.data), attempt.progress)
            if attempt
            else Runner() as runner
        ):
            yield replace(self, runner=runner, is_working=True, in_job=bool(attempt))

    def work_out(self, analysis: Analysis[Result]) -> Result:
        # The cost comes first, since finding it checks the access to any other dataset.
        if not (cost := analysis.cost(self)):
            return analysis.run(self)
        with suppress(cache.NotKept):
            return self.kept(analysis)
        if self.is_working:
            forget_oldest(self.view.folder, analysis)
            return cache.make_once(
                self._path(analysis), analysis.result_adapter(), lambda: analysis.run(self)
            )
        with inline(cost) as at_once:
            if at_once:
                with self.working() as study:
                    return study.result(analysis)
        raise Pending(analysis, self.job_for(analysis, start=False))

    def kept(self, analysis: Analysis[Result]) -> Result:
        """The result from the cache. Raises `NotKept` if it is not there."""
        return cache.read(self._path(analysis), analysis.result_adapter())

    def keep(self, analysis: Analysis[Result], result: Result) -> None:
        forget_oldest(self.view.folder, analysis)
        cache.write(self._path(analysis), analysis.result_adapter(), result)

    def waits_for_button(self, analysis: Analysis[Any]) -> bool:
        is_slow = bool(analysis.button) and not is_quick(analysis.cost(self))
        return is_slow and not self._path(analysis).exists()

    @transaction.atomic
    def job_for(self, analysis: Analysis[Any], start: bool) -> Job | None:
        """Anybody's job that is on it, or else a new one.

        Unless told to `start`, it leaves alone what waits for a button or was stopped.
        """
        stored, key = self.view.stored, self._path(analysis).stem
        # Of several people who ask at the same moment, only the first starts a job.
        StoredTree.objects.select_for_update().filter(pk=stored.pk).exists()
        jobs = Job.objects.filter(kind=RunAnalysis.kind, subject_id=stored.pk, arguments__key=key)
        if job := jobs.filter(state__in=Job.ACTIVE, cancel_requested=False).first():
            return job
        own = jobs.filter(owner=self.user).first()
        if not start and own and (own.can_retry or own.is_active):
            return own
        if not start and self.waits_for_button(analysis):
            return None
        task = RunAnalysis.on(
            self.view,
            analysis=analysis.name,
            parameters=asdict(analysis),
            display=self.display,
            key=key,
        )
        return task.submit(self.user, f"{stored.name[:130]}: {analysis.title}", stored.pk)

    def _path(self, analysis: Analysis[Any]) -> Path:
        return result_path(self.view.folder, analysis, self)

    @property
    def fitted(self) -> Tree:
        return TreeView.of(self.view.stored, FITTED).tree

    @property
    def min_meters(self) -> int | None:
        """The administrator may have raised the floor since the tree was fitted."""
        return with_privacy_floor(self.tree.settings, self.view.data.schema).min_meters

    def editor(self) -> Editor:
        if self.in_job:
            return super().editor()
        settings = replace(self.tree.settings, min_meters=self.min_meters)
        return kept_editor(self.view.folder / CACHE_FOLDER, self.view.data, settings)

    def other_dataset(self, reference: str) -> Dataset:
        return StoredDataset.find(self.user, reference).data

    def other_datasets(self) -> dict[str, str]:
        others = StoredDataset.visible_to(self.user).exclude(pk=self.view.dataset.pk)
        return {str(dataset.pk): dataset.name_and_version for dataset in others}

    def price_table(self, reference: str) -> Path:
        if (path := price_tables(self.view.stored).get(reference)) is None:
            raise InputError(f"No table of prices named {reference!r} was added to this tree.")
        return path

    def price_tables(self) -> list[str]:
        return list(price_tables(self.view.stored))

    def link_to_file(self, analysis: Analysis[Any], file: str) -> str:
        query = as_query(asdict(analysis)) | {"save": f"{analysis.name}.{file}"}
        return self.link(page_of(analysis), **query) if self.may_save(analysis) else ""

    @cached_property
    def sees_meters(self) -> bool:
        return may_see_customer_data(self.user, self.view.dataset)

    @property
    def row_filter(self) -> str:
        """The levels of an attribute that tells meters apart are ids too."""
        rows, data = self.tree.settings.rows, self.view.data
        if not rows.levels or self.sees_meters:
            return filter_in_words(rows)
        ids = id_attributes(data.schema, data.n_meters)
        levels = {name: kept for name, kept in rows.levels.items() if name not in ids}
        return filter_in_words(replace(rows, levels=levels, meters_withheld=levels != rows.levels))

    def may_save(self, analysis: Analysis[Any]) -> bool:
        return analysis.can_be_protected() or self.sees_meters or not self.view.dataset.personal

    def link(self, page: str, **query: object) -> str:
        if page == "dataset changes":
            path = reverse("changes:list", args=[self.view.dataset.pk])
            return f"{path}?{urlencode(query)}" if self.sees_meters else ""
        if page == "tariffs":
            is_open = self.view.dataset.allows(self.user, Role.EDITOR)
        elif page == "prices":
            is_open = self.view.stored.allows(self.user, Role.EDITOR)
        else:
            lists_meters = page in PAGES and any(kind.names_meters for kind in PAGES[page].analyses)
            has_meters = self.tree.schema.points and self.tree.schema.has_meters
            is_open = not lists_meters or bool(has_meters and self.sees_meters)
        if not is_open or (page in PAGES and not any(map(self.offers, PAGES[page].analyses))):
            return ""
        path = reverse(
            "trees:detail" if page == "tree" else f"insights:{page}", args=[self.view.stored.pk]
        )
        return self.address(path, {"rev": self.view.number, "size": self.view.size, **query})


class RunAnalysis(TreeViewTask):
    kind = "analysis"

    analysis: str
    parameters: dict[str, Any]
    display: Display
    # Names the result, so that whoever else wants it can find this job.
    key: str

    def run(self, attempt: Attempt) -> Publish:
        user, analysis = attempt.job.owner, ANALYSES[self.analysis].parse(self.parameters)
        with LiveStudy.of(self.view(user), user, self.display).working(attempt) as study:
            try:
                study.result(analysis)
            except Http404 as error:
                raise InputError(
                    "A dataset was deleted, or is no longer shared with you."
                ) from error
        return lambda: study.link(page_of(analysis), **as_query(self.parameters))
