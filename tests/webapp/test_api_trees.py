import pytest

from tests.webapp.helpers import api_of, grow


@pytest.mark.parametrize(
    ("target", "folds", "has_accuracy"), [("energy", 3, True), ("energy", 0, False), ("", 3, False)]
)
def test_only_a_validated_class_tree_has_a_held_out_accuracy(
    target, folds, has_accuracy, owner, dataset, work
):
    tree = grow(owner, dataset, work, target=target, folds=folds)
    accuracy = api_of(owner).get(f"/api/v1/trees/{tree.pk}").json()["accuracy_heldout"]
    assert accuracy == tree.fitted.accuracy_heldout
    assert (accuracy is not None) == has_accuracy
