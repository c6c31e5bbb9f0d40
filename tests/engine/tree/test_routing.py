import numpy as np
import pytest

from engine.growth import fit_tree
from engine.tree import TreeSettings
from engine.tree.routing import NO_NODE, Router, Routes
from tests.engine.samples import homes


@pytest.mark.parametrize("seed", range(3))
def test_flat_routes_lead_where_the_splits_do_from_any_node(seed):
    schema, shard = homes(seed).rows()
    tree = fit_tree(schema, [shard], TreeSettings(leaves=20, folds=0)).tree
    router, some = Router(tree.attributes, shard), np.arange(seed, shard.n_rows, 3)
    expected = dict(router.rows_by_node(tree.nodes, some))
    for top in tree.nodes:
        routes = Routes(tree.attributes, tree.nodes, top)
        by_leaf, leaves = router.rows_by_leaf(routes, some), router.leaf_of_rows(routes, some)
        assert by_leaf.keys() == {node.id for node in tree.walk(top) if not node.children}
        assert np.flatnonzero(leaves != NO_NODE).tolist() == expected[top].tolist()
        for leaf, rows in by_leaf.items():
            assert rows.tolist() == expected[leaf].tolist()
            assert (leaves[rows] == leaf).all()
