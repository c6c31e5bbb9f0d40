"""Every analysis of a tree, and the page on which it is shown.

`base.py` says how one is declared. Its tab, report section, API route, command, cache and job all
follow from its place in PAGES.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Any

from engine.reports.analyses.backtest import ProfileBacktest
from engine.reports.analyses.base import Analysis
from engine.reports.analyses.bills import CompareBills
from engine.reports.analyses.calendar import DailySegments
from engine.reports.analyses.changes import ChangedMeters
from engine.reports.analyses.compare import CompareDatasets, CompareGroups
from engine.reports.analyses.drivers import ErrorByHour, WhatDrives
from engine.reports.analyses.effects import TrialEffect
from engine.reports.analyses.makeup import SegmentMakeup
from engine.reports.analyses.meters import OneMeter, SegmentMeters
from engine.reports.analyses.metrics import Metrics
from engine.reports.analyses.other_models import BothApproaches, Ensembles
from engine.reports.analyses.peaks import Peaks
from engine.reports.analyses.privacy import PrivacyCheck
from engine.reports.analyses.profiles import SegmentProfiles
from engine.reports.analyses.segments import ClassMixes, SegmentCurves
from engine.reports.analyses.splits import OtherSplits
from engine.reports.analyses.unlabelled import UnlabelledMeters
from engine.reports.analyses.validation import ChainScores, Scores, SplitStabilities


@dataclass(frozen=True)
class AnalysisPage:
    # The end of its address.
    path: str
    tab: str
    # Its name among the pages of its tab. A page without one is reached only by links.
    label: str
    analyses: tuple[type[Analysis[Any]], ...]


PAGES = {
    "segments": AnalysisPage("segments", "Segments", "Curves", (ClassMixes, SegmentCurves)),
    "metrics": AnalysisPage("segments/metrics", "Segments", "Load metrics", (Metrics,)),
    "calendar": AnalysisPage("calendar", "Segments", "Calendar", (DailySegments,)),
    "drivers": AnalysisPage("drivers", "Segments", "Drivers", (WhatDrives,)),
    "makeup": AnalysisPage("segments/makeup", "Segments", "Who is in each", (SegmentMakeup,)),
    "unlabelled": AnalysisPage(
        "segments/unlabelled", "Segments", "Without a class", (UnlabelledMeters,)
    ),
    "meters": AnalysisPage("meters", "Segments", "", (SegmentMeters,)),
    "meter": AnalysisPage("meter", "Segments", "", (OneMeter,)),
    "profiles": AnalysisPage("profiles", "Profiles", "Profiles", (SegmentProfiles,)),
    "validation": AnalysisPage(
        "validation",
        "Validation",
        "Validation",
        (
            Scores,
            ErrorByHour,
            ChainScores,
            ProfileBacktest,
            SplitStabilities,
            BothApproaches,
            Ensembles,
        ),
    ),
    "peaks": AnalysisPage("peaks", "Planning", "Peaks", (Peaks,)),
    "bills": AnalysisPage("bills", "Planning", "Bills", (CompareBills,)),
    "compare": AnalysisPage("compare", "Compare", "Groups of meters", (CompareGroups,)),
    "effect": AnalysisPage("compare/effect", "Compare", "Before and after", (TrialEffect,)),
    "changes": AnalysisPage("compare/changes", "Compare", "Changes", (ChangedMeters,)),
    "drift": AnalysisPage("compare/datasets", "Compare", "Another dataset", (CompareDatasets,)),
}
# These two are shown on the Tree page and on the Export page.
ELSEWHERE: tuple[type[Analysis[Any]], ...] = (OtherSplits, PrivacyCheck)
ANALYSES: dict[str, type[Analysis[Any]]] = {
    kind.name: kind for kind in chain(*(page.analyses for page in PAGES.values()), ELSEWHERE)
}
