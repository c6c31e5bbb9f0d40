"""The rules for what is worked out from a protected tree's rows: bands, seasons and peaks."""

from dataclasses import replace

import numpy as np

from engine.analysis.metrics import LoadMetrics, load_metrics
from engine.analysis.privacy.census import Census, thin_slots
from engine.analysis.privacy.hiding import with_siblings
from engine.analysis.privacy.policy import Privacy
from engine.analysis.privacy.protection import Protected
from engine.analysis.profiles import CurveBand, Profile, Profiles
from engine.analysis.segmented import TreeData
from engine.dataset.schema import WEEKDAYS
from engine.growth.compute import Runner
from engine.jit import Array
from engine.tree import Node

WITHHELD = (
    "For privacy, a peak or a tariff window that rests on too few meters is withheld. Base "
    "loads, full peaks and duration curves leave out such times, and take an absent meter for an "
    "average one."
)


def protected_profiles(protected: Protected, profiles: Profiles) -> Profiles:
    """Those of the protected tree's nodes, at its present size."""

    def shown(node: Node) -> Profile:
        profile, no_seasons = profiles.nodes[node.id], protected.hidden_seasons[node.id]

        def band(own: CurveBand, mean: Array) -> CurveBand:
            p10, p90 = np.where(protected.hidden_bands[node.id], np.nan, [own.p10, own.p90])
            return CurveBand(
                mean, p10, p90, np.where(protected.hidden[node.id], np.nan, own.margin)
            )

        seasons = tuple(
            replace(curve, shape=shape, kw=kw)
            for curve in (() if no_seasons.all() else profile.seasons)
            for shape, kw in [np.where(no_seasons, np.nan, [curve.shape, curve.kw])]
        )
        shape = node.mean_kw if protected.tree.predicts_classes else node.mean
        hidden_below = protected.hidden[list(node.children)].any(axis=0)
        explains = profile.split_explains * ~hidden_below * bool(node.children)
        return Profile(
            band(profile.shape, shape), band(profile.kw, node.mean_kw), explains, seasons
        )

    known = (node for node in protected.tree.walk() if node.id in profiles.nodes)
    return replace(profiles, nodes={node.id: shown(node) for node in known})


def protected_metrics(protected: Protected, data: TreeData, runner: Runner) -> LoadMetrics:
    """`data` holds the protected tree."""
    if (policy := protected.policy) is None:
        return load_metrics(data, runner)
    census, tree = Census.of(data, runner), data.tree
    # This tree can tell which meters are near-empty, whatever its scale.
    sized = replace(tree, typical_kw=census.segmenter.weighter.typical_kw)
    data = TreeData(sized, data.schema, census.shards)
    metrics = load_metrics(data, runner, policy.floor, protected.hidden)
    metrics["unavailable"].append(WITHHELD)
    _withhold_peaks(metrics, census, policy)
    # The energy for tariff windows is kept by day of the week and slot.
    thin = thin_slots(census.slot_meters(policy.floor, len(WEEKDAYS)), policy.floor)
    hidden = with_siblings(tree, thin)
    for row in (*metrics["segments"], metrics["overall"]):
        if hidden[row["node"]].any():
            row["slot_kwh"] = row["temperature"] = None
    return metrics


def _withhold_peaks(metrics: LoadMetrics, census: Census, policy: Privacy) -> None:
    """A segment of many meters may hold only one on a given date."""
    rows, overall = [*metrics["segments"], metrics["overall"]], metrics["overall"]["load"]
    loads = [(row, row["load"]) for row in rows if row["load"]]
    failing = np.ones((len(loads), 2), bool)
    if overall and census.segmenter.tree.schema.step_minutes is not None:
        moments = [
            (None if load is overall else row["node"], np.datetime64(peaked["peak_at"]))
            for row, load in loads
            for peaked in (load, overall)
        ]
        failing = census.at_moments(moments).failing(policy).reshape(-1, 2)
    moment_of_all = overall and overall["peak_at"]
    for (row, load), (own_peak_fails, _) in zip(loads, failing, strict=True):
        # The segments' loads at the overall peak add up to it, so they are shown all or none.
        if failing[:, 1].any():
            load["at_overall_peak_kw"] = None
            # A segment's own peak would be such a load if it fell at the same moment.
            own_peak_fails |= load is not overall and load["peak_at"] == moment_of_all
        if own_peak_fails:
            row["load"] = None
