"""One fit for the tests of clusters, and what they compare of it."""

import numpy as np

from engine.backends import SparkBackend, SparkProfile
from engine.growth import Compute, fit_tree
from engine.progress import silent
from engine.simulate.households import simulate_households
from engine.tree import TreeSettings
from tests.engine.backends.passes import Stalling


def simulate(location):
    return simulate_households(location, n_homes=400, n_days=30)


def fit(homes, backend, **options):
    settings = TreeSettings(leaves=8, folds=3)
    return fit_tree(homes.schema, homes.shards, settings, Compute(backend, **options)).tree


def assert_same_tree(tree, expected):
    assert tree.order == expected.order
    assert len(tree.order) == 7
    assert tree.nodes.keys() == expected.nodes.keys()
    for node in expected.nodes.values():
        found = tree.nodes[node.id]
        assert (found.split, found.curves, found.meters) == (node.split, node.curves, node.meters)
        np.testing.assert_allclose(found.mean_kw, node.mean_kw, rtol=1e-12)
    np.testing.assert_allclose(
        tree.validation.fold_inertia, expected.validation.fold_inertia, rtol=1e-9
    )


class StallsInMidFit(SparkBackend):
    """A task of the fourth pass stalls, which gives a test the time to break its executor."""

    def __init__(self, profile: SparkProfile, marker):
        super().__init__(profile)
        self.marker, self.passes = marker, 0

    def run(self, job, shards, progress=silent):
        self.passes += 1
        stalling = Stalling(job, self.marker)
        return super().run(stalling if self.passes == 4 else job, shards, progress)
