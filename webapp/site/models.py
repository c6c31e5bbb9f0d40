from typing import get_args

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse

from engine.analysis.privacy.policy import DEFAULT_MAX_SHARE
from engine.analysis.tariffs import DAY_NAMES
from engine.backends import SparkProfile
from engine.dataset import files
from engine.errors import InputError
from engine.growth.compute import Schedule, parse_memory
from engine.settings import DEFAULT_MIN_METERS, MAX_LEAVES, SETTINGS, TreeSettings

AT_LEAST_ONE = MinValueValidator(1)
# The fit settings for which a site has a default of its own.
TREE_DEFAULTS = ("question", "scale", "leaves", "depth", "folds")


def titles_of(setting: str) -> dict[str, str]:
    return {value: title for value, (title, _) in SETTINGS[setting].choices.items()}


class SiteSettings(models.Model):
    """This table has at most one row. Read it through `webapp.site.policy`."""

    max_upload_mb = models.PositiveIntegerField(
        "Largest upload (MB)", default=20_000, validators=[AT_LEAST_ONE]
    )
    storage_mb = models.PositiveIntegerField(
        "Storage for each person (MB)",
        null=True,
        blank=True,
        help_text="Uploads, datasets and trees together. Empty for no limit.",
    )
    running_jobs = models.PositiveIntegerField(
        "Running jobs for each person",
        default=3,
        validators=[AT_LEAST_ONE],
        help_text="Keep it below the workers’ slots, so that one is always free for someone else.",
    )
    waiting_jobs = models.PositiveIntegerField(
        "Waiting jobs for each person", default=100, validators=[AT_LEAST_ONE]
    )

    min_meters = models.PositiveIntegerField(
        "Privacy floor (meters)",
        default=DEFAULT_MIN_METERS,
        validators=[AT_LEAST_ONE],
        help_text="The fewest meters in a segment of a new tree, and in any group that is shared.",
    )
    max_meter_percent = models.PositiveIntegerField(
        "One meter’s largest share of a group’s energy (%)",
        default=round(100 * DEFAULT_MAX_SHARE),
        null=True,
        blank=True,
        validators=[AT_LEAST_ONE, MaxValueValidator(100)],
        help_text="With a floor of 15, 15 here is the 15/15 rule. Empty for no cap.",
    )

    question = models.CharField(
        "Looking for",
        max_length=10,
        default="days",
        choices=titles_of("question"),
    )
    scale = models.CharField(
        "What is explained",
        max_length=10,
        blank=True,
        choices=titles_of("scale"),
        help_text="Empty for whichever suits the dataset.",
    )
    leaves = models.PositiveIntegerField(
        "Segments",
        null=True,
        blank=True,
        validators=[AT_LEAST_ONE, MaxValueValidator(MAX_LEAVES)],
        help_text="Left empty, validation chooses.",
    )
    depth = models.PositiveIntegerField(
        "Most conditions in a rule", null=True, blank=True, validators=[AT_LEAST_ONE]
    )
    folds = models.PositiveIntegerField(
        "Validation folds",
        default=5,
        validators=[MaxValueValidator(SETTINGS["folds"].most)],
        help_text="0 turns validation off.",
    )

    class Meta:
        verbose_name = verbose_name_plural = "site settings"

    def __str__(self) -> str:
        return "Site settings"

    def clean(self) -> None:
        try:
            self.tree_settings().check()
        except InputError as error:
            raise ValidationError(str(error)) from error

    def tree_settings(self) -> TreeSettings:
        """What a new tree starts with."""
        values = {name: getattr(self, name) for name in TREE_DEFAULTS}
        return TreeSettings().changed(values | {"scale": self.scale or None})

    @classmethod
    def current(cls) -> "SiteSettings":
        return cls._default_manager.first() or cls(pk=1)


class DefaultWindow(models.Model):
    site = models.ForeignKey(SiteSettings, models.CASCADE, related_name="windows")
    name = models.CharField(max_length=40, help_text="Windows of one name count as one.")
    start = models.TimeField()
    end = models.TimeField(help_text="At or before the start, it is on the next day.")
    days = models.CharField(max_length=10, default="all", choices=DAY_NAMES)

    class Meta:
        verbose_name = "default tariff window"
        ordering = ("pk",)

    def __str__(self) -> str:
        return self.name


class ComputeProfile(models.Model):
    """Where and how jobs compute. None of it changes a tree."""

    name = models.CharField(max_length=100, unique=True)
    enabled = models.BooleanField(default=True, help_text="Only enabled profiles get jobs.")
    master = models.CharField(
        "Master URL",
        max_length=500,
        blank=True,
        help_text="Such as spark://master:7077 or local[4]. Empty for the worker’s own threads.",
    )
    executor_cores = models.PositiveIntegerField(null=True, blank=True, validators=[AT_LEAST_ONE])
    executor_memory = models.CharField(max_length=20, blank=True, help_text="Such as 2g.")
    spark_settings = models.TextField(
        "Spark settings", blank=True, help_text="One a line, as in spark.cores.max=32."
    )
    automatic_from_mb = models.PositiveIntegerField(
        "Automatic picks it from (MB of curves)",
        null=True,
        blank=True,
        default=4000,
        help_text="A point takes 4 bytes. Left empty, only jobs that ask for Spark come here.",
    )
    memory = models.CharField(
        "Memory budget", max_length=20, default="1GB", help_text="For one fit’s sums."
    )
    schedule = models.CharField(
        max_length=10, default="hybrid", choices={name: name.title() for name in get_args(Schedule)}
    )
    scratch = models.CharField(
        "Scratch folder",
        max_length=500,
        blank=True,
        help_text="A path or URI that every executor can write to. Empty for the home folder.",
    )
    last_test = models.TextField(blank=True, editable=False)
    last_test_failed = models.BooleanField(default=False, editable=False)

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    def get_admin_url(self) -> str:
        return reverse("admin:operations_computeprofile_change", args=[self.pk])

    def spark_profile(self) -> SparkProfile:
        lines = (line.partition("=") for line in self.spark_settings.splitlines() if line.strip())
        return SparkProfile(
            self.master,
            self.executor_cores,
            self.executor_memory or None,
            {name.strip(): value.strip() for name, _, value in lines},
        )

    def clean(self) -> None:
        if any(line.strip() and "=" not in line for line in self.spark_settings.splitlines()):
            raise ValidationError({"spark_settings": "Write each setting as name=value."})
        if self.scratch and not (self.scratch.startswith("/") or files.is_remote(self.scratch)):
            raise ValidationError({"scratch": "Give a full path, or a URI."})
        others = ComputeProfile.objects.filter(enabled=True, master="").exclude(pk=self.pk)
        if self.enabled and not self.master and others.exists():
            raise ValidationError("Another enabled profile already describes the worker’s threads.")
        try:
            parse_memory(self.memory)
            if self.master:
                self.spark_profile()
        except ValueError as error:
            raise ValidationError(str(error)) from error
