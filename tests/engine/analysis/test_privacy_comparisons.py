import numpy as np
import pyarrow as pa
import pytest

from engine.analysis.compare import Groups
from engine.analysis.privacy.comparisons import open_levels, protected_comparison
from engine.analysis.privacy.policy import Privacy
from engine.analysis.segmented import TreeData
from engine.dataset import Attribute, Schema, Shard
from engine.errors import InputError
from engine.growth import fit_tree
from engine.growth.compute import Runner
from engine.tree import TreeSettings

SITE = Attribute("site", "category", tuple("abcde"), "meter", has_missing=True)
POLICY = Privacy(5)


def sites(counts, unknown=0):
    """Each meter draws 1 kW."""
    column = [*np.repeat(SITE.levels, counts).tolist(), *[None] * unknown]
    ids = pa.array(list(map(str, range(len(column))))).dictionary_encode()
    shards = [Shard(len(ids), pa.table({"site": column}), np.ones((len(ids), 2), np.float32), ids)]
    schema = Schema((SITE,), 2, has_meters=True)
    return TreeData(fit_tree(schema, shards, TreeSettings(1, folds=0)).tree, schema, shards)


@pytest.mark.parametrize(
    ("counts", "unknown", "policy", "shown"),
    [
        ([9, 8, 7, 6, 5], 0, POLICY, "abcde"),
        ([9, 8, 7, 3, 2], 0, POLICY, "abc"),
        ([9, 7, 8, 1, 0], 0, POLICY, "ac"),
        ([9, 8, 7, 6, 5], 1, POLICY, "abcd"),
        ([9, 8, 7, 6, 5], 0, Privacy(5, 0.15), "abc"),
    ],
)
def test_levels_are_open_if_they_and_the_rest_meet_the_policy(counts, unknown, policy, shown):
    assert open_levels(sites(counts, unknown), Runner(), SITE, policy) == list(shown)


def test_a_small_level_cannot_be_slipped_into_a_large_group():
    def compare(first, second):
        groups = Groups("site", tuple(first), tuple(second))
        return protected_comparison(sites([9, 7, 8, 1, 0]), groups, Runner(), (), POLICY)

    assert compare("a", "c")["meters"] == [9, 8]
    for first, second in (("ad", "c"), ("a", ""), ("a", "bc")):
        with pytest.raises(InputError, match="withheld"):
            compare(first, second)
