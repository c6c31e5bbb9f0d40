"""The rules for what is worked out from a protected tree's rows, on screen and in reports alike."""

from dataclasses import replace

import numpy as np

from engine.analysis.metrics import LoadMetrics, load_metrics
from engine.analysis.privacy.groups import MomentGroups
from engine.analysis.privacy.policy import Privacy, Protected
from engine.analysis.privacy.slots import SlotPass, hidden_slots
from engine.analysis.profiles import Profile, Profiles, Spread
from engine.analysis.segmented import TreeData
from engine.growth.compute import Runner
from engine.jit import Array
from engine.tree import Node

WITHHELD = (
    "For privacy, a peak or a tariff window that rests on too few meters is withheld, and base "
    "loads and duration curves leave out such times."
)


def protected_profiles(protected: Protected, profiles: Profiles, season_floor: int) -> Profiles:
    """`season_floor` is the `min_meters` that the profiles were made with."""
    if (policy := protected.policy) is None:
        return profiles
    # Seasons are checked against a floor where they are made, but not against the cap.
    has_seasons = season_floor >= policy.floor and not policy.max_share

    def shown(node: Node, profile: Profile) -> Profile:
        hidden, banded = protected.hidden[node.id], protected.banded[node.id]

        def spread(own: Spread, mean: Array) -> Spread:
            p10, p90 = (np.where(banded, edge, np.nan) for edge in (own.p10, own.p90))
            return Spread(mean, p10, p90, np.where(hidden, np.nan, own.margin))

        shape = node.mean_kw if protected.tree.predicts_classes else node.mean
        below = protected.hidden[list(node.children)].any(axis=0)
        return Profile(
            spread(profile.shape, shape),
            spread(profile.kw, node.mean_kw),
            profile.split_explains * ~below * bool(node.children),
            profile.seasons if has_seasons else (),
        )

    nodes = protected.tree.unpruned.nodes
    found = {at: shown(nodes[at], profile) for at, profile in profiles.nodes.items() if at in nodes}
    return replace(profiles, nodes=found)


def protected_loads(data: TreeData, runner: Runner, policy: Privacy | None) -> LoadMetrics:
    """Of these metrics, only the groups' loads are protected."""
    data = replace(data, shards=runner.reachable(data.shards))
    metrics = load_metrics(data, runner, policy.floor if policy else 1)
    if policy:
        _withhold_peaks(metrics, data, policy, runner)
    return metrics


def protected_metrics(data: TreeData, runner: Runner, policy: Privacy | None) -> LoadMetrics:
    data = replace(data, shards=runner.reachable(data.shards))
    metrics = protected_loads(data, runner, policy)
    if policy is None:
        return metrics
    metrics["unavailable"].append(WITHHELD)
    # Windows are set by the hour, for weekdays or for weekends.
    segmenter, hidden = data.segmenter, set[int]()
    for weekends in (False, True) if data.schema.has_dates else (None,):
        job = SlotPass(segmenter.tree, segmenter.weighter, policy.floor, weekends)
        slots = hidden_slots(segmenter.tree, runner.run(job, data.shards), policy.floor)
        hidden.update(np.flatnonzero(slots.any(axis=1)).tolist())
    for row in (*metrics["segments"], metrics["overall"]):
        if row["node"] in hidden:
            row["slot_kwh"] = row["temperature"] = None
    return metrics


def _withhold_peaks(metrics: LoadMetrics, data: TreeData, policy: Privacy, runner: Runner) -> None:
    """A segment of many meters may hold only one on a given date."""
    rows, overall = [*metrics["segments"], metrics["overall"]], metrics["overall"]["load"]
    places: list[int | None] = [*range(len(rows) - 1), None]
    loads = [(row, row["load"], at) for row, at in zip(rows, places, strict=True) if row["load"]]
    allowed = [False] * 2 * len(loads)
    if overall and data.schema.step_minutes is not None:
        moments = [
            (place, np.datetime64(peaked["peak_at"]))
            for _, load, place in loads
            for peaked in (load, overall)
        ]
        groups = runner.run(MomentGroups(data.segmenter, moments), data.shards)
        allowed = [policy.allows(groups, n) or not groups.meters[n] for n in range(len(moments))]
    for (row, load, _), shows_peak in zip(loads, allowed[::2], strict=True):
        # The segments' loads at the overall peak add up to it, so they are shown all or none.
        if not all(allowed[1::2]):
            load["at_overall_peak_kw"] = None
        if not shows_peak:
            row["load"] = None
