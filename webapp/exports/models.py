from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from django.db import models
from django.db.models import Q
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.urls import reverse
from django.utils import timezone
from pydantic import TypeAdapter

from engine.ingest import Mapping
from engine.reports.analyses import ANALYSES
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.study import Display
from engine.reports.load_summary import LoadSummary
from engine.reports.writers.sql import Dialect
from webapp.accounts.models import User
from webapp.core.ownership import OwnedFolder, Role
from webapp.datasets.models import StoredDataset
from webapp.jobs.models import Job, State, sweeping
from webapp.trees.models import Revision, StoredTree

KEPT_FOR = timedelta(days=7)
SUMMARY_FILE, SUMMARY = "summary.json", TypeAdapter(LoadSummary)


@dataclass(frozen=True)
class ExportRequest:
    """What is asked of a tree."""

    # The tree itself, as a report, a chart or rules; each row's segment; new customers' load; or
    # the result or a chart of one analysis.
    kind: Literal["tree", "segments", "profiles", "analysis"]
    format: str
    dialect: Dialect = "standard"
    date_column: str | None = None
    chart: str = "tree"
    table: str = "curves"
    year: int | None = None
    # The first and the last date in ISO 8601, in place of a year.
    first_date: str | None = None
    last_date: str | None = None
    warmer: float = 0.0
    same_pattern: bool = False
    energy: str | None = None
    each: bool = False
    per_meter: bool = False
    numbers: bool = False
    # The options of `engine.ingest.Mapping` with which the tables are read.
    mapping: dict[str, Any] = field(default_factory=dict)
    analysis: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    display: Display = field(default_factory=Display)

    @property
    def table_mapping(self) -> Mapping:
        return Mapping.from_dict(self.mapping)

    @property
    def wanted_analysis(self) -> Analysis[Any] | None:
        return ANALYSES[self.analysis].parse(self.parameters) if self.analysis else None

    @property
    def topic(self) -> str:
        """What the file holds, for its name."""
        if self.kind == "analysis":
            return (
                f"{self.analysis} {self.chart}" if self.format in ("svg", "png") else self.analysis
            )
        if self.kind == "segments":
            return f"segment of each {'meter' if self.per_meter else 'row'}"
        if self.kind == "profiles":
            return "profile of each customer" if self.each else "portfolio profile"
        chart = f"chart {self.chart}"
        table = "profiles" if self.table == "curves" else f"profiles {self.table}"
        topics = {"csv": table, "json": "tree", "sql": f"rules {self.dialect}"}
        return (topics | {"svg": chart, "png": chart}).get(self.format, "report")


class Export(OwnedFolder):
    """One file, named `name`. Until it is made, the folder holds the tables that it needs."""

    tree = models.ForeignKey(StoredTree, models.CASCADE, related_name="+")
    revision = models.PositiveIntegerField()
    size = models.PositiveIntegerField()
    # The dataset whose rows get their segments, or that a report compares with.
    dataset = models.ForeignKey(StoredDataset, models.CASCADE, null=True, related_name="+")
    asked = models.JSONField()
    # The tables' names within the folder: the rows or customers first, and then any weather.
    tables = models.JSONField(default=list)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")

    ready = models.BooleanField(default=False)
    customer_data = models.BooleanField(default=False)
    notes = models.JSONField(default=list)
    # The privacy rules that it was made under.
    floor = models.PositiveIntegerField(default=1)
    max_share = models.FloatField(null=True)

    def get_absolute_url(self) -> str:
        return reverse("exports:detail", args=[self.pk])

    @classmethod
    def reach(cls, user: User, role: Role) -> Q:
        """A file closes with the tree and the dataset that it came from."""
        has_dataset = Q(dataset=None) | Q(dataset__in=StoredDataset.visible_to(user))
        return Q(owner=user, tree__in=StoredTree.visible_to(user)) & has_dataset

    @property
    def request(self) -> ExportRequest:
        return ExportRequest(**self.asked | {"display": Display(**self.asked.get("display", {}))})

    @property
    def trees_dataset(self) -> StoredDataset:
        return self.tree.dataset_at(self.revision)

    @property
    def datasets(self) -> list[StoredDataset]:
        return list(dict.fromkeys(filter(None, (self.trees_dataset, self.dataset))))

    @property
    def path(self) -> Path:
        return self.folder / f"export.{self.request.format}"

    @property
    def state(self) -> str:
        return State.DONE if self.ready else self.job.state if self.job else State.FAILED

    @property
    def source(self) -> StoredDataset | None:
        """The dataset whose customers it may describe. None if they came in a table."""
        if self.tables:
            return None
        return self.dataset if self.request.kind == "segments" else self.trees_dataset


@receiver(post_delete, sender=Revision)
def end_with_the_revision(instance: Revision, **_: object) -> None:
    Export.objects.filter(tree=instance.tree_id, revision=instance.number).delete()


@receiver(sweeping)
def remove_expired(**_: object) -> None:
    Export.objects.filter(created__lt=timezone.now() - KEPT_FOR).delete()


class Download(models.Model):
    """A line of the export log. It holds names, not links, so that it outlives what they name."""

    time = models.DateTimeField(auto_now_add=True, db_index=True)
    user = models.CharField(max_length=150)
    through = models.CharField(max_length=220)
    file = models.CharField(max_length=200)
    size = models.PositiveBigIntegerField("bytes")
    customer_data = models.BooleanField()
    dataset = models.TextField()
    tree = models.TextField(blank=True)
    notes = models.TextField(blank=True)

    class Meta:
        ordering = ("-time",)
        verbose_name = "logged export"
        verbose_name_plural = "export log"

    def __str__(self) -> str:
        return self.file
