"""The profiles as tables for other programs: their coefficients, and their curves by month."""

import numpy as np

from engine.analysis.profile_days import DAY_TYPES
from engine.dataset.documents import from_plain
from engine.dataset.schema import MONTHS
from engine.errors import InputError
from engine.reports.analyses.profiles import SegmentProfiles
from engine.reports.analyses.study import ProtectedStudy
from engine.reports.document import Column, Table
from engine.tree.profile_curves import terms_of
from engine.tree.profile_terms import NodeProfile


def handover_tables(study: ProtectedStudy) -> list[Table]:
    """Those that the tree and its dataset can give."""
    if study.tree.predicts_classes or not study.profiled.has_profiles:
        return []
    return [coefficients_table(study), *([months_table(study)] if study.dataset else [])]


def coefficients_table(study: ProtectedStudy) -> Table:
    """A slot's load is the sum of each term times its coefficient, times a meter's mean kW."""
    tree, slots = study.profiled, study.style.slots
    terms, profiles = terms_of(tree), [tree.profile_of(leaf.id) for leaf in tree.leaves]
    coefficients = np.hstack([profile.coefficients for profile in profiles])
    columns = [
        *_segments(study, [leaf.id for leaf in tree.leaves for _ in slots]),
        Column("time", slots * len(profiles)),
        Column("meter_kw", [profile.meter_kw for profile in profiles for _ in slots], "number"),
        *(Column(*term, "number") for term in zip(terms.names, coefficients.tolist(), strict=True)),
    ]
    return Table("Coefficients", columns)


def months_table(study: ProtectedStudy) -> Table:
    """The kW of each segment's mean meter, for the months and day types that the segment has."""
    if not study.dataset:
        raise InputError("The curves by month need the dataset that the tree was fitted to.")
    SegmentProfiles().check(study)
    nodes, months, day_types, curves = [], [], [], []
    for segment in study.result(SegmentProfiles())["segments"][-len(study.tree.leaves) :]:
        profile = from_plain(NodeProfile, segment["profile"])
        for kind in segment["kinds"]:
            nodes.append(segment["node"])
            months.append(MONTHS[kind["month"]])
            is_week = study.tree.schema.period == "week"
            day_types.append("Week" if is_week else DAY_TYPES[kind["day_type"]])
            curves.append(profile.meter_kw * np.array(kind["usual"]) @ profile.coefficients)
    by_slot = zip(study.style.slots, np.transpose(curves).tolist(), strict=True)
    columns = [*_segments(study, nodes), Column("month", months), Column("day_type", day_types)]
    return Table("By month", columns + [Column(*slot, "number") for slot in by_slot])


def _segments(study: ProtectedStudy, nodes: list[int]) -> list[Column]:
    numbers = [study.tree.numbers[node] for node in nodes]
    return [Column("segment", nodes, "id"), Column("number", numbers, "id")]
