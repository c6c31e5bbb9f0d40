"""What the privacy rules would do to a tree's files."""

from dataclasses import dataclass

from pydantic import FiniteFloat

from engine.analysis.privacy.policy import Privacy
from engine.analysis.seasons import has_seasons
from engine.reports.analyses.base import Analysis, option
from engine.reports.analyses.study import Study
from engine.reports.document import Block, Text


@dataclass(frozen=True)
class FileOutlook:
    customer_data: bool
    # Sentences on what is folded or hidden, first in files that show load and then in rules.
    notes: list[str]
    notes_on_rules: list[str]
    # The ids of the segments that are left, and of those among them that have curves by season.
    segments: list[int]
    with_seasons: list[int]


@dataclass(frozen=True)
class PrivacyCheck(Analysis[FileOutlook]):
    """What an export would fold or hide, under a floor and a cap."""

    name, title = "privacy", "What the privacy rules fold"
    passes = 2

    floor: int = option(1, "The fewest meters that a figure may rest on.")
    max_share: FiniteFloat | None = option(
        None, "The most of a group’s energy that one meter may have."
    )

    def run(self, study: Study) -> FileOutlook:
        privacy = Privacy(self.floor, self.max_share)
        found = rules = study.protected(privacy).protection
        if privacy.for_tree(study.tree, 1) != privacy.for_tree(study.tree):
            # Rules show no load, so they may keep a segment of one meter.
            rules = study.protected(privacy, with_curves=False).protection
        leaves = [leaf.id for leaf in found.tree.leaves]
        seasons = [leaf for leaf in leaves if not found.hidden_seasons[leaf].all()]
        seasons *= has_seasons(study.tree)
        return FileOutlook(
            found.customer_data, found.notes(), rules.notes_on_splits(), leaves, seasons
        )

    def cost(self, study: Study) -> float:
        return super().cost(study) * study.own_dataset.schema.personal

    def blocks(self, result: FileOutlook, study: Study) -> list[Block]:
        return [Text(note, "warning") for note in result.notes] or [Text("Nothing is folded.")]
